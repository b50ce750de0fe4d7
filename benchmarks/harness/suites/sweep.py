"""Each workload at random shapes, to find those at which its speed falls off a cliff."""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import replace

from ..problem import Case, Problem
from ..results import FUSED, PRODUCTS
from . import movement, products, reductions, windows
from .cases import by_shape, by_window
from .windows import Window

SHAPES = 100
# Of the extents' product. Below these a call is mostly Python's time, and above them a sweep takes hours.
_TERMS = (1e5, 5e8)
_ELEMENTS = (2e4, 4e6)


class _Shapes:
    def __init__(self) -> None:
        self._random = random.Random(0)

    def extent(self, longest: int) -> int:
        """Even in its logarithm. Real extents are often round, so half of these are."""
        extent = round(math.pow(longest, self._random.random()))
        step = 1 << max(extent.bit_length() - 2, 0) if self._random.random() < 0.5 else 1
        return extent // step * step

    def draw(self, bounds: tuple[float, float], *longest: int, counted: slice = slice(None)) -> Iterator[str]:
        shapes: set[str] = set()
        while len(shapes) < SHAPES:
            extents = list(map(self.extent, longest))
            if bounds[0] <= math.prod(extents[counted]) <= bounds[1]:
                shapes.add("x".join(map(str, extents)))
        yield from sorted(shapes)

    def windows(self, has_filters: bool) -> Iterator[Window]:
        found = 0
        while found < SHAPES:
            side, stride = self._random.choice((1, 3, 3, 3, 5, 7)), self._random.choice((1, 1, 2))
            filters = self.extent(1024) if has_filters else None
            window = Window(self.extent(8), 4 + self.extent(220), self.extent(1024), filters, side, stride)
            elements = math.prod(window.shape)
            if _TERMS[0] <= elements * (filters or 1) * (side / stride) ** 2 <= _TERMS[1] and elements < _ELEMENTS[1]:
                found += 1
                yield window


def _cases() -> Iterator[Case]:
    shapes = _Shapes()
    yield from by_shape(PRODUCTS, "matmul", products.matmul, *shapes.draw(_TERMS, 4096, 4096, 4096))
    yield from by_shape(PRODUCTS, "batch_matmul", products.batch_matmul, *shapes.draw((1e5, 3e7), 512, 512, 512, 512))
    yield from by_window(PRODUCTS, "conv2d", windows.convolution, *shapes.windows(True))
    yield from by_shape(FUSED, "dense_gelu", products.dense_gelu, *shapes.draw(_TERMS, 4096, 4096, 4096))
    yield from by_window(FUSED, "depthwise", windows.depthwise, *shapes.windows(False))
    matrices: dict[str, Callable[..., Problem]] = {
        "softmax": reductions.softmax,
        "add_layernorm": reductions.add_layernorm,
        "transpose": movement.permute,
    }
    for kernel, build in matrices.items():
        yield from by_shape(FUSED, kernel, build, *shapes.draw(_ELEMENTS, 1 << 18, 1 << 18))
    scatters = shapes.draw((2e4, 1e6), 4096, 1024, 1 << 17, counted=slice(1, None))
    yield from by_shape(FUSED, "scatter_add", movement.scatter_add, *scatters)
    yield from by_shape(FUSED, "min_plus", products.min_plus, *shapes.draw((1e5, 1e7), 512, 512, 512))


CASES = [replace(case, source="workloads") for case in _cases()]
