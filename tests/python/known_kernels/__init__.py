"""Calls of the benchmarks' kernels and their relatives at any size, with NumPy's answers."""

import ctypes
import mmap
import re
from pathlib import Path

import ml_dtypes
import numpy as np
from random_programs.arguments import dtype_of

import tilewright as tw
from known_kernels.references import EXACT, ROUNDED

BENCHMARKS = Path(__file__).parents[3] / "benchmarks"
FILES = (Path(__file__).with_name("kernels.tw"), BENCHMARKS / "variants.tw", BENCHMARKS / "workloads.tw")
DECLARATIONS = {
    name: (path, parameters)
    for path in FILES
    for name, parameters in re.findall(r"^kernel (\w+)(?:<T>)?\((.*)\)", path.read_text(), re.MULTILINE)
}


def fenced(array, at_end):
    """A copy that ends or starts at a page which faults. No sanitizer sees what generated code touches."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for fence in (0, page + room):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + fence), ctypes.c_size_t(page), 0) == 0
    start = page + (room - array.nbytes if at_end else 0)
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


class Problem:
    """A kernel with sizes and perhaps a type, from text such as `matmul M=5,K=3,N=7 f16`."""

    def __init__(self, text, seed=0):
        self.kernel, self.size_option, self.type = [*text.split(), "f32"][:3]
        self.path, self.parameters = DECLARATIONS[self.kernel]
        self.sizes = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", self.size_option)}
        self.size_arguments = {name: self.sizes[name] for name in re.findall(r"(\w+): size", self.parameters)}
        self.seed = seed

    @property
    def options(self):
        """What names this call to the command."""
        types = ("--type", f"T={self.type}") if ": T[" in self.parameters else ()
        return (self.path, "--kernel", self.kernel, "--size", self.size_option, *types)

    def arguments(self, fractions=False):
        """Floats are small whole numbers for an exact kernel, unless `fractions`. An `i64` is a subscript below N."""
        generator = np.random.default_rng(self.seed)
        arrays = []
        for type_, dimensions in re.findall(r": (\w+)\[(.*?)\]", self.parameters):
            dtype = dtype_of(self.type if type_ == "T" else type_)
            shape = [self.sizes[name] for name in dimensions.split(", ")]
            if type_ == "i64":
                values = generator.integers(self.sizes["N"], size=shape)
            elif dtype.kind in "iu":
                values = generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, endpoint=True)
            elif fractions or self.kernel in ROUNDED:
                values = generator.uniform(-2, 2, shape)
            else:
                # In a long run the extreme of a few values would always come early.
                bound = 10_000 if re.search("min|max", self.kernel) and dtype.itemsize > 2 else 4
                values = generator.integers(-bound, bound, shape, endpoint=True)
            arrays.append(values.astype(dtype))
        return arrays

    def expected(self, arguments):
        wide = [array.astype(np.int64 if array.dtype.kind in "iu" else np.float64) for array in arguments]
        with np.errstate(invalid="ignore"):
            result = np.asarray((EXACT | ROUNDED)[self.kernel](*wide, **self.size_arguments))
        keeps_type = ": T[" not in self.parameters or "_arg" in self.kernel
        return np.asarray(result, result.dtype if keeps_type else dtype_of(self.type), order="C")

    def run(self, arguments, out=None, **options):
        return tw.load(self.path, kernel=self.kernel, **options)(*arguments, out=out, **self.size_arguments)

    def assert_close(self, got, want):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        share = 0
        if self.kernel in ROUNDED:
            # Halves are computed in `f32`, and rounded in a few intermediates at most.
            share = float(ml_dtypes.finfo(want.dtype).eps) * (4 if want.itemsize == 2 else 100)
        got, want = got.astype(np.float64), want.astype(np.float64)
        np.testing.assert_allclose(got, want, rtol=share, atol=share * np.abs(want).mean() if share else 0)

    def check(self, arguments=None, **options):
        """Asserts that the kernel, compiled with these options, gives NumPy's answer and stays inside its arrays."""
        arguments = arguments or self.arguments()
        want = self.expected(arguments)
        at_end = self.seed % 2 == 0
        # A result of the kernel's own could reuse memory that still holds the right answer.
        out = fenced(np.full_like(want, 77), at_end)
        self.assert_close(self.run([fenced(array, at_end) for array in arguments], out, **options), want)
