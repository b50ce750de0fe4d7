"""The `tilewright` command."""

import os
import signal
import sys

from tilewright import _native
from tilewright._tune import own_command


def main() -> int:
    # Python's handlers only set a flag for the interpreter, which does not run again until the command has ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return _native.run_command([os.fsencode(argument) for argument in sys.argv[1:]], own_command())


if __name__ == "__main__":
    sys.exit(main())
