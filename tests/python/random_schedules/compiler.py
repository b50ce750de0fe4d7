"""The command's `emit`, in this process: starting another would take longer than the work."""

import json
import os

import tilewright as tw
from tilewright import _native


class Compiler:
    """After a crash, `folder` holds the schedule that caused it and what the compiler last wrote."""

    def __init__(self, folder, *options):
        self.folder = folder
        self.options = options

    def emit(self, stage, steps=None):
        """Without `steps` the schedule is the automatic one."""
        arguments = ["emit", *self.options, "--stage", stage, "--json"]
        if steps is not None:
            (self.folder / "steps").write_text("\n".join(steps))
            arguments += ["--schedule", self.folder / "steps"]
        report = json.loads(self._output_of([os.fsencode(argument) for argument in arguments]))
        if error := report.get("error"):
            raise tw.Error(*map(error.get, ("code", "message", "line", "column", "hint")))
        return report["text"]

    def verbs(self):
        try:
            self.emit("loops", ["?"])
        except tw.Error as error:
            return [verb for verb in error.hint.removeprefix("choose from ").split(", ") if verb != "choose"]
        raise AssertionError("'?' was taken for a step")

    def _output_of(self, arguments):
        saved = {stream: os.dup(stream) for stream in (1, 2)}
        try:
            for stream, name in ((1, "stdout"), (2, "stderr")):
                with open(self.folder / name, "wb") as file:
                    os.dup2(file.fileno(), stream)
            _native.run_command(arguments)
        finally:
            for stream, original in saved.items():
                os.dup2(original, stream)
                os.close(original)
        return (self.folder / "stdout").read_bytes()


def compiler_for(program, target, folder):
    (folder / "kernel.tw").write_text(program.source)
    extents = sorted({extent for argument in program.arguments for extent in argument.values.shape})
    sizes = ["--size", ",".join(f"N{extent}={extent}" for extent in extents)] if extents else []
    return Compiler(folder, folder / "kernel.tw", *sizes, "--target", target)
