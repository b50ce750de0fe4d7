"""Measures the tuner: what a short search gains, `guided` beside `random`, and TVM's tuner beside ours."""

import argparse
import os
import sys
import tempfile

from harness.options import count, duration
from harness.results import BenchmarkError
from harness.tuning.beside_tvm import compare_with_tvm
from harness.tuning.gains import measure_gains
from harness.tuning.strategies import compare_strategies


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", choices=["gains", "strategies", "tvm"], help="one part")
    add("--budget", type=duration, default=10.0, metavar="S", help="of each search in `gains`; default: 10")
    add("--seeds", type=count, default=5, metavar="N", help="for each strategy and kernel; default: 5")
    add("--tvm-trials", type=count, default=128, metavar="N", help="default: 128")
    options = parser.parse_args()
    parts = {
        "gains": lambda: measure_gains(options.budget),
        "strategies": lambda: compare_strategies(options.seeds),
        "tvm": lambda: compare_with_tvm(options.tvm_trials),
    }
    try:
        with tempfile.TemporaryDirectory(prefix="tilewright-benchmark-") as folder:
            os.environ["TILEWRIGHT_HOME"] = tempfile.tempdir = folder
            for name in [options.only] if options.only else parts:
                print(f"\n== {name}", flush=True)
                parts[name]()
    except (BenchmarkError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
