"""One benchmark row: its arguments, its right answer and its peers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

_CACHE_LINE_BYTES = 64
# NumPy's large arrays start here in a cache line. Fixing it makes rows repeatable.
_NUMPY_OFFSET_BYTES = 16
# Far above the rounding of the longest sums here, and far below one wrong or missing term.
_TOLERANCES = {"float32": 1e-4, "float64": 1e-12}


@dataclass(frozen=True)
class Contender:
    name: str
    call: Callable[[], object]
    # Brings a result to the expected layout for checking. It is not timed.
    to_array: Callable[[Any], Array] = np.asarray


@dataclass(frozen=True)
class Problem:
    arguments: Sequence[Array]
    expected: Array
    peers: Sequence[Contender]
    flops: int = 0
    sizes: Mapping[str, int] = field(default_factory=dict)
    exact: bool = False
    # For a kernel that reads only a part of its arguments.
    bytes_read: int | None = None

    @property
    def bytes_moved(self) -> int:
        """The least traffic: each argument is read once, and the result written once."""
        read = self.bytes_read or sum(argument.nbytes for argument in self.arguments)
        return read + self.expected.nbytes


@dataclass(frozen=True)
class Case:
    kernel: str
    label: str
    group: str
    # Deferred, so that a row which is not selected costs nothing.
    build: Callable[[], Problem]
    # The stem of the kernel's file, where that is not the suite's name.
    source: str | None = None

    @property
    def name(self) -> str:
        return f"{self.kernel} {self.label}"


class Data:
    """Seeded arrays, the same whichever rows are selected."""

    def __init__(self) -> None:
        self._generator = np.random.default_rng(0)

    def uniform(self, *shape: int, low: float = -1, dtype: DTypeLike = np.float32) -> Array:
        """Values between `low` and 1."""
        values = self._generator.random(shape, dtype=np.float32) * (1 - low) + low
        return placed(values.astype(dtype, copy=False))

    def integers(self, *shape: int, low: int = 0, end: int, dtype: DTypeLike = np.int64) -> Array:
        return placed(self._generator.integers(low, end, shape).astype(dtype))


def placed(values: Array) -> Array:
    """A row-major copy at a fixed offset in its cache line."""
    buffer = np.empty(values.nbytes + _CACHE_LINE_BYTES, np.uint8)
    start = (_NUMPY_OFFSET_BYTES - buffer.ctypes.data) % _CACHE_LINE_BYTES
    copy = buffer[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


def in_float64(function: Callable[..., Array], *arguments: Array) -> Array:
    """Evaluates `function` in float64, and rounds to the type of the first argument."""
    widened = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in arguments]
    return np.asarray(function(*widened)).astype(arguments[0].dtype, order="C")


class Checker:
    """Compares results with the expected one.

    An element may be off by a small fraction of its own magnitude plus the mean magnitude; the
    second term allows for cancellation.
    """

    def __init__(self, expected: Array, exact: bool) -> None:
        self._expected = expected
        self._allowed: Array | None = None
        if not exact and expected.dtype.kind == "f":
            magnitude = np.abs(expected)
            self._allowed = _TOLERANCES[expected.dtype.name] * (magnitude + magnitude.mean())

    def mismatch(self, result: Array) -> str | None:
        expected = self._expected
        if (result.dtype, result.shape) != (expected.dtype, expected.shape):
            return f"gave {result.dtype}{result.shape}, not {expected.dtype}{expected.shape}"
        if self._allowed is None:
            right = np.asarray(result == expected)
        else:
            right = np.asarray(np.abs(result - expected) <= self._allowed)
        if right.all():
            return None
        index = tuple(int(i) for i in np.unravel_index(right.argmin(), right.shape))
        return (
            f"gave {result[index]!s} at {list(index)}, not {expected[index]!s}; "
            f"{np.count_nonzero(~right)} of {right.size} elements are wrong"
        )
