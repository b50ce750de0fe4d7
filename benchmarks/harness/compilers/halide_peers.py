"""Halide, under each of its autoschedulers for CPUs."""

import functools
import operator
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..imports import load
from ..problem import Array, Contender, Problem
from .definitions import Element, Shape, Tensor

hl = load("halide")
warnings.filterwarnings("ignore", "The floating-point value .* will be interpreted as a float32")

# With its default beam of 32, Adams2019 takes minutes on a convolution.
_AUTOSCHEDULERS = {"Mullapudi2016": {}, "Adams2019": {"beam_size": "2"}}


@dataclass(frozen=True)
class _Tensor:
    """Halide's first dimension is the innermost."""

    function: Any
    shape: Shape

    def __call__(self, *indices: Any) -> Any:
        return hl.f32(self.function[indices[::-1]])

    @property
    def box(self) -> list[Any]:
        return [hl.Range(0, extent) for extent in self.shape[::-1]]


class _Dialect:
    def define(self, shape: Shape, element: Element) -> Tensor:
        function, indices = hl.Func(), tuple(hl.Var() for _ in shape)
        function[indices[::-1]] = element(*indices)
        return _Tensor(function, shape)

    def reduce(self, kind: str, shape: Shape, extents: Shape, term: Element) -> Tensor:
        first, combine = {"sum": (0.0, operator.add), "min": (np.inf, hl.min), "max": (-np.inf, hl.max)}[kind]
        totals = self.define(shape, lambda *_: hl.f32(first))
        indices, domain = totals.function.args()[::-1], hl.RDom(_Tensor(None, extents).box)
        reduced = [domain[at] for at in reversed(range(len(extents)))]
        totals.function[tuple(indices[::-1])] = combine(totals(*indices), term(*indices, *reduced))
        # A copy as the last stage lets the totals stay in registers.
        return self.define(shape, totals)

    def apply(self, function: str, value: Any) -> Any:
        return getattr(hl, function)(value)

    def pad(self, images: Tensor, width: int) -> Tensor:
        if width == 0:
            return images
        bounded = _Tensor(hl.BoundaryConditions.constant_exterior(images.function, 0.0), images.shape)
        batch, rows, columns, channels = images.shape
        shape = (batch, rows + 2 * width, columns + 2 * width, channels)
        return self.define(shape, lambda n, h, w, c: bounded(n, h - width, w - width, c))


@functools.cache
def _load_autoscheduler(name: str) -> None:
    hl.load_plugin(str(next(Path(hl.__file__).parent.rglob(f"libautoschedule_{name.lower()}.so"))))


def _compile(define: Callable[..., Tensor], problem: Problem, autoscheduler: str, threads: int) -> Callable[[], Array]:
    inputs = [_Tensor(hl.ImageParam(hl.Float(32), x.ndim), x.shape) for x in problem.arguments]
    result = define(_Dialect(), *inputs, **problem.sizes)
    for tensor in (*inputs, result):
        tensor.function.set_estimates(tensor.box)
        # Constant shapes, as Tilewright has.
        layout = tensor.function.output_buffer() if tensor is result else tensor.function
        for at, extent in enumerate(tensor.shape[::-1]):
            layout.dim(at).set_bounds(0, extent).set_stride(int(np.prod(tensor.shape[::-1][:at])))
    _load_autoscheduler(autoscheduler)
    pipeline, target = hl.Pipeline(result.function), hl.get_host_target()
    options = _AUTOSCHEDULERS[autoscheduler] | {"parallelism": str(threads)}
    pipeline.apply_autoscheduler(target, hl.AutoschedulerParams(autoscheduler, options))
    compiled = pipeline.compile_to_callable([tensor.function for tensor in inputs], target)
    buffers = [hl.Buffer(x) for x in problem.arguments]

    def call() -> Array:
        y = np.empty_like(problem.expected)
        compiled(*buffers, y)
        return y

    return call


def peers(define: Callable[..., Tensor], problem: Problem, threads: int) -> Iterator[Contender]:
    for name in _AUTOSCHEDULERS:
        try:
            call = _compile(define, problem, name, threads)
            call()
        except hl.HalideError as error:
            print(f"Halide's {name} is left out: {str(error).strip().splitlines()[0]}", flush=True)
        else:
            yield Contender(f"Halide {name[:-4]}", call)
