"""Argument values, and the ways to lay them out in memory."""

import random
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from random_programs.values import FLOATS, UNSIGNED, largest

Array = NDArray[Any]


def dtype_of(type_: str) -> np.dtype[Any]:
    special = {"bool": np.bool_, "bf16": ml_dtypes.bfloat16}
    return np.dtype(special.get(type_) or f"{type_[0]}{int(type_[1:]) // 8}")


def random_values(
    generator: np.random.Generator, type_: str, shape: tuple[int, ...], bound: int, has_specials: bool
) -> Array:
    if type_ == "bool":
        return np.asarray(generator.random(shape) < 0.5)
    if type_ not in FLOATS and bound == largest(type_):
        limits = np.iinfo(dtype_of(type_))
        return generator.integers(limits.min, limits.max, shape, dtype_of(type_), endpoint=True)
    values = generator.integers(0 if type_ in UNSIGNED else -bound, bound, shape, endpoint=True).astype(dtype_of(type_))
    if has_specials and type_ in FLOATS and values.size > 1:
        count = generator.integers(3)
        values.flat[generator.integers(values.size, size=count)] = generator.choice([np.nan, np.inf, -np.inf], count)
    return values


@dataclass(frozen=True)
class Argument:
    name: str
    type: str
    values: Array
    is_inout: bool
    layout_seed: int | None  # None is dense

    def lay_out(self) -> tuple[Array, Array]:
        """A fresh view with the same values and strides each time, and the memory around it."""
        values = self.values
        if self.layout_seed is None or values.ndim == 0 or values.size == 0:
            copy = values.copy()
            return copy, copy
        chance = random.Random(self.layout_seed)
        order = chance.sample(range(values.ndim), values.ndim) if chance.random() < 0.5 else list(range(values.ndim))
        steps = [chance.choice((1, 1, 1, -1, 2, -2)) for _ in order]
        margins = [chance.choice((0, 0, 1, 3)) for _ in order]
        extents = [values.shape[d] * abs(step) + margin for d, step, margin in zip(order, steps, margins, strict=True)]
        memory = np.full(extents, 77).astype(values.dtype)
        view = memory[tuple(slice(margin, None) for margin in margins)]
        view = view[tuple(slice(None, None, step) for step in steps)].transpose(np.argsort(order))
        view[...] = values
        axis = chance.randrange(values.ndim)
        first = view[(slice(None),) * axis + (slice(1),)]
        if not self.is_inout and np.all(first == view):
            view = np.broadcast_to(first, view.shape)
        return view, memory
