"""The arguments of each kernel: at a scale of 1 for timing, and at a small one for plain Python to check."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import kernels

F32, F64 = np.float32, np.float64


class Maker:
    def __init__(self, scale: float) -> None:
        self._scale = scale
        self._random = np.random.default_rng(5)

    def side(self, count: int) -> int:
        return max(round(count * self._scale), 5)

    def length(self, count: int) -> int:
        return max(round(count * self._scale**2), 5)

    def uniform(self, dtype: Any, *shape: int, low: float = 0, high: float = 1) -> Any:
        return self._random.uniform(low, high, shape).astype(dtype)

    def vectors(self, dtype: Any, count: int, length: int, low: float = 0, high: float = 1) -> list[Any]:
        return [self.uniform(dtype, self.length(length), low=low, high=high) for _ in range(count)]

    def squares(self, dtype: Any, count: int, side: int, high: float = 1) -> list[Any]:
        return [self.uniform(dtype, self.side(side), self.side(side), high=high) for _ in range(count)]

    def sparse(self, rows: int) -> list[Any]:
        starts = np.concatenate([[0], np.cumsum(self.uniform(np.int64, rows, high=40))]).astype(np.int32)
        count = int(starts[-1])
        return [starts, self.uniform(np.int32, count, high=rows), *(self.uniform(F64, n) for n in (count, rows, rows))]


@dataclass(frozen=True)
class Case:
    function: Callable[..., Any]
    arguments: Callable[[Maker], list[Any]]
    # The share of elements that may differ outright, where a rounding decides a branch.
    strays: float = 0

    @property
    def name(self) -> str:
        return self.function.__name__


def _bodies(make: Maker) -> list[Any]:
    n = make.side(1500)
    return [make.uniform(F64, n, 3), make.uniform(F64, n), make.uniform(F64, n, 3), 0.01]


def _convolution(make: Maker) -> list[Any]:
    n = make.side(1000)
    return [make.uniform(F32, n + 4, n + 4), make.uniform(F32, 5, 5), make.uniform(F32, n, n)]


def _colours(make: Maker) -> list[Any]:
    height, width = make.side(1080), make.side(1920)
    return [make.uniform(np.uint8, height, width, 3, high=256), make.uniform(np.uint8, height, width)]


def _clusters(make: Maker) -> list[Any]:
    n = make.length(50_000)
    return [make.uniform(F32, n, 8), make.uniform(F32, 16, 8), make.uniform(np.int64, n)]


def _row(make: Maker, dtype: Any) -> Any:
    return make.uniform(dtype, make.side(1000))


CASES = [
    Case(kernels.saxpy, lambda m: [0.001, *m.vectors(F32, 2, 1_000_000)]),
    Case(kernels.dot, lambda m: m.vectors(F64, 2, 1_000_000)),
    Case(kernels.matmul, lambda m: m.squares(F32, 3, 400)),
    Case(kernels.matmul_rows, lambda m: m.squares(F64, 3, 400)),
    Case(kernels.matvec, lambda m: [*m.squares(F32, 1, 1000), _row(m, F32), _row(m, F32)]),
    Case(kernels.transpose, lambda m: m.squares(F32, 2, 1000)),
    Case(kernels.nbody, _bodies),
    Case(kernels.potential, lambda m: [_row(m, F64) for _ in range(3)]),
    Case(kernels.black_scholes, lambda m: [*m.vectors(F64, 5, 200_000, 1, 3), 0.02, 0.3]),
    Case(kernels.mandelbrot, lambda m: [*m.squares(np.int32, 1, 400), 100], strays=1e-3),
    Case(kernels.dft, lambda m: [m.uniform(F64, m.side(600)) for _ in range(4)]),
    Case(kernels.jacobi, lambda m: [*m.squares(F64, 2, 600), 10]),
    Case(kernels.convolve, _convolution),
    Case(kernels.blur, lambda m: [*m.squares(F32, 2, 600), 2]),
    Case(kernels.blur_clamped, lambda m: [*m.squares(F32, 1, 600), m.uniform(F32, 5, 5), *m.squares(F32, 1, 600)]),
    Case(kernels.sobel, lambda m: m.squares(F32, 2, 1000)),
    Case(kernels.life, lambda m: m.squares(np.uint8, 2, 600, high=2)),
    Case(kernels.grayscale, _colours, strays=1e-2),
    Case(kernels.distances, lambda m: [m.uniform(F64, m.side(800), 16)]),
    Case(kernels.nearest_centre, _clusters, strays=1e-3),
    Case(kernels.histogram, lambda m: [*m.vectors(F64, 1, 1_000_000), np.zeros(64, np.int64), 0.0, 1.0]),
    Case(kernels.sparse_matvec, lambda m: m.sparse(m.length(40_000))),
    Case(kernels.softmax, lambda m: m.squares(F32, 2, 1000)),
    Case(kernels.layer_norm, lambda m: [*m.squares(F32, 1, 1000), _row(m, F32), *m.squares(F32, 1, 1000)]),
    Case(kernels.row_argmax, lambda m: [*m.squares(F32, 1, 1000), _row(m, np.int64)]),
    Case(kernels.argmax, lambda m: m.vectors(F64, 1, 1_000_000)),
    Case(kernels.moments, lambda m: m.vectors(F64, 1, 1_000_000)),
    Case(kernels.monte_carlo, lambda m: m.vectors(F32, 2, 1_000_000)),
    Case(kernels.integrate, lambda m: [m.length(1_000_000)]),
    Case(kernels.prefix_sum, lambda m: m.vectors(F64, 2, 1_000_000)),
    Case(kernels.smooth_rows, lambda m: [*m.squares(F64, 2, 1000), 0.1]),
    Case(kernels.polynomial, lambda m: [m.uniform(F64, 24), *m.vectors(F64, 2, 200_000)]),
    Case(kernels.bounce, lambda m: [*m.vectors(F32, 2, 1_000_000), 0.1], strays=1e-4),
    Case(kernels.shortest_paths, lambda m: m.squares(F32, 1, 250)),
]
