"""The peers: builds of polybench.c."""

import ctypes
import platform
import shutil
import subprocess
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ..problem import Array
from ..results import BenchmarkError
from .cases import SOURCE, Case

_NATIVE = "-mcpu=native" if platform.machine() == "aarch64" else "-march=native"
_COMMON = ("-O3", _NATIVE, "-shared", "-fPIC")
_POLLY = ("-fno-crash-diagnostics", "-ffp-contract=fast", "-mllvm", "-polly", "-mllvm", "-polly-vectorizer=stripmine")
_POLLY_PARALLEL = (*_POLLY, "-mllvm", "-polly-parallel", "-lgomp")
_CLANG = "clang-19" if shutil.which("clang-19") else "clang"


@dataclass(frozen=True)
class Compiler:
    name: str
    program: str
    flags: tuple[str, ...]

    def _compile(self, *arguments: str | Path) -> str | None:
        """Why it failed, if it did."""
        command = [self.program, *_COMMON, *arguments, *self.flags, "-lm"]
        try:
            result = subprocess.run(command, input="", capture_output=True, text=True, check=False)
        except OSError as error:
            return f"cannot run {self.program} ({error.strerror})"
        complaints = [line for line in result.stderr.splitlines() if "error:" in line]
        return [*complaints, f"status {result.returncode}"][0] if result.returncode else None

    def why_absent(self, folder: Path) -> str | None:
        return self._compile("-x", "c", "-", "-o", folder / "probe.so")

    def version(self) -> str:
        return subprocess.check_output([self.program, "-dumpversion"], text=True).strip()

    def build(self, case: Case, values: Iterable[Array], folder: Path) -> Callable[[], object]:
        """A call of the case's kernel on these arguments, which must outlive it."""
        library = folder / f"{case.kernel} {self.name}.so"
        constants = [f"-D{name}={value}" for name, value in case.sizes.items()]
        if failure := self._compile(f"-DKERNEL_{case.kernel}", *constants, SOURCE.with_suffix(".c"), "-o", library):
            raise BenchmarkError(f"{self.name} did not compile it: {failure}")
        return partial(ctypes.CDLL(str(library)).kernel, *map(_as_argument, values))


def _as_argument(value: Array) -> object:
    if value.ndim == 0:
        return np.ctypeslib.as_ctypes_type(value.dtype)(value.item())
    return ctypes.c_void_p(value.ctypes.data)


# The first that is present gives the results against which all others are checked.
COMPILERS = [
    Compiler("gcc", "gcc", ()),
    Compiler("gcc OpenMP", "gcc", ("-fopenmp",)),
    Compiler("Polly", _CLANG, _POLLY),
    Compiler("Polly parallel", _CLANG, _POLLY_PARALLEL),
]
