"""The command's `emit`, in this process: starting another would take longer than the work."""

import json
import os

import tilewright as tw
from tilewright import _native
from tilewright._tune import own_command


class Compiler:
    """After a crash, `folder` holds the schedule that caused it and the compiler's diagnostics."""

    def __init__(self, folder, *options):
        self.folder = folder
        self.options = options

    def emit(self, stage, steps=None):
        """Without `steps` the schedule is the automatic one."""
        arguments = ["emit", *self.options, "--stage", stage, "--json"]
        if steps is not None:
            overwrite(self.folder / "steps", "\n".join(steps))
            arguments += ["--schedule", self.folder / "steps"]
        report = json.loads(self._output_of([os.fsencode(argument) for argument in arguments]))
        if error := report.get("error"):
            raise tw.Error(**{key: error.get(key) for key in ("code", "message", "line", "column", "hint")})
        return report["text"]

    def verbs(self):
        try:
            self.emit("loops", ["?"])
        except tw.Error as error:
            return [verb for verb in error.hint.removeprefix("choose from ").split(", ") if verb != "choose"]
        raise AssertionError("'?' was taken for a step")

    def _output_of(self, arguments):
        saved = {stream: os.dup(stream) for stream in (1, 2)}
        with open(os.memfd_create("stdout"), "rb") as output, open(self.folder / "stderr", "ab") as errors:
            try:
                os.dup2(output.fileno(), 1)
                os.dup2(errors.fileno(), 2)
                _native.run_command(arguments, own_command())
            finally:
                for stream, original in saved.items():
                    os.dup2(original, stream)
                    os.close(original)
            output.seek(0)
            return output.read()


def overwrite(path, text):
    """Emptying the file first would make some file systems wait for the disk."""
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
        file.truncate(file.write(text.encode() + b"\n"))


def compiler_for(program, target, folder):
    overwrite(folder / "kernel.tw", program.source)
    extents = sorted({extent for argument in program.arguments for extent in argument.values.shape})
    sizes = ["--size", ",".join(f"N{extent}={extent}" for extent in extents)] if extents else []
    return Compiler(folder, folder / "kernel.tw", *sizes, "--target", target)
