"""The state of one kernel as it is written: its arguments, tensors and statements."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from random_programs.arguments import Argument, Array, dtype_of, random_values
from random_programs.values import FLOATS, HALVES, TYPES, Value, convert, largest, shrink

Item = TypeVar("Item")

EXTENTS = (1, 1, 2, 3, 3, 4, 5, 5, 6, 7, 7, 8, 9, 11, 13, 15, 16, 17, 23, 24, 31, 32, 33, 47, 63, 64, 65)
SMALL_EXTENTS = (1, 2, 3, 3, 5, 5, 6, 7, 7, 9, 9, 11, 13, 15, 17, 19, 33)
LARGE_EXTENTS = (97, 127, 128, 129, 211, 257, 300, 389, 521)


@dataclass(frozen=True)
class Index:
    """Takes no value outside [0, extent)."""

    name: str
    extent: int


@dataclass
class Tensor:
    name: str
    type: str
    shape: tuple[int, ...]
    bound: int
    is_writable: bool = False
    is_read: bool = False

    def at(self, *subscripts: str | Index) -> Value:
        self.is_read = True
        texts = [subscript.name if isinstance(subscript, Index) else subscript for subscript in subscripts]
        return Value(self.name + brackets(texts), self.type, self.bound)


@dataclass(frozen=True)
class Tolerance:
    """So many roundings, relative to the expected magnitude plus `scale`."""

    roundings: int
    scale: float = 0


@dataclass(frozen=True)
class RandomProgram:
    source: str
    arguments: list[Argument]
    results: dict[str, Tolerance | None]  # None is exact
    must_fail: bool  # with `index`
    intermediates: list[str]


def brackets(items: Sequence[str]) -> str:
    return f"[{', '.join(items)}]" if items else ""


def ranges(indices: Sequence[Index]) -> list[str]:
    return [f"{index.name} < {index.extent}" for index in indices]


def points(indices: Sequence[Index]) -> int:
    return math.prod(max(index.extent, 1) for index in indices)


class Builder:
    def __init__(self, seed: int, is_small: bool = False, is_for_ascend: bool = False) -> None:
        self.is_small = is_small
        self._stand_ins = {"f64": "f32", "bf16": "f16"} if is_for_ascend else {}
        self.random = random.Random(seed)
        self.generator = np.random.default_rng(seed)
        self.has_specials = self.chance(0.15) and not is_for_ascend
        self.has_strides = self.chance(0.4)
        self.usual_type = self.pick("f32", "f32", "f32", "f32", "f64", "i32", self.pick(*TYPES), self.pick(*TYPES))
        self.tensors: list[Tensor] = []  # those that expressions may read
        self.lines: list[str] = []
        self.must_fail = False
        self._arguments: list[Argument] = []
        self._defined: list[Tensor] = []
        self._results: dict[str, Tolerance | None] = {}
        self._written: list[str] = []
        self._names = 0

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, *items: Item) -> Item:
        item = self.random.choice(items)
        return self._stand_ins.get(item, item) if isinstance(item, str) else item

    def shuffled(self, items: Sequence[Item]) -> list[Item]:
        return self.random.sample(items, len(items))

    def name(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    def type(self) -> str:
        return self.usual_type if self.chance(0.8) else self.pick(*TYPES)

    def extent(self, limit: int) -> int:
        if self.is_small:
            return self.pick(*(extent for extent in SMALL_EXTENTS if extent <= max(limit, 1)))
        if self.chance(0.004):
            return 0
        choices = EXTENTS + LARGE_EXTENTS * self.pick(0, 0, 0, 4)
        return self.pick(*(extent for extent in choices if extent <= max(limit, 1)))

    def index(self, extent: int) -> Index:
        return Index(self.name("x"), extent)

    def indices(self, count: int, most_points: int) -> list[Index]:
        chosen: list[Index] = []
        if self.is_small:
            most_points = min(most_points, 1000)
        for _ in range(count):
            chosen.append(self.index(self.extent(most_points // points(chosen))))
        return self.shuffled(chosen)

    def earlier(self, *ranks: int, most_points: int = 40_000) -> Tensor | None:
        """Usually a tensor that an earlier stage defined, if one fits."""
        fitting = [t for t in self._defined if t in self.tensors and len(t.shape) in ranks]
        fitting = [t for t in fitting if 0 < math.prod(t.shape) <= most_points]
        return self.pick(fitting[-1], *fitting) if fitting and self.chance(0.85) else None

    def argument(self, type_: str, values: Array, bound: int, is_inout: bool = False) -> Tensor:
        tensor = Tensor(self.name("A"), type_, values.shape, bound, is_writable=is_inout)
        layout_seed = self.random.getrandbits(32) if self.has_strides and self.chance(0.7) else None
        self._arguments.append(Argument(tensor.name, type_, values.astype(dtype_of(type_)), is_inout, layout_seed))
        return tensor

    def input(self, type_: str, shape: Sequence[int], is_inout: bool = False, is_finite: bool = False) -> Tensor:
        is_full_range = type_ == "bool" or (type_ not in FLOATS and self.chance(0.3))
        bound = largest(type_) if is_full_range else self.pick(2, 4, 9)
        stored = tuple(shape)
        if stored and self.has_strides and self.chance(0.15):
            axis = self.random.randrange(len(stored))
            stored = (*stored[:axis], 1, *stored[axis + 1 :])
        values = random_values(self.generator, type_, stored, bound, self.has_specials and not is_finite)
        tensor = self.argument(type_, np.broadcast_to(values, shape), bound, is_inout)
        self.tensors.append(tensor)
        return tensor

    def positions(self, count: int, extent: int, may_stray: bool = False) -> Tensor:
        """Subscripts into a dimension. One that strays must be used by a result, unguarded."""
        values = self.generator.integers(extent, size=count)
        type_ = self.pick("i64", "i32", "i16", "u16", "u32")
        if may_stray and count > 0 and self.chance(0.25):
            values[self.pick(0, count - 1, count // 2)] = self.pick(extent, -1, extent + 1000)
            self.must_fail = True
        return self.argument(type_, values, extent)

    def define(self, indices: Sequence[Index], value: Value, is_result: bool = False) -> Tensor:
        is_result = is_result or self.chance(0.15)
        if value.type in HALVES and value.bound > 256:
            # An intermediate half may be rounded or not, and a result must not overflow.
            is_result = is_result or self.chance(0.5)
            value = shrink(value, 60_000) if is_result else convert(value, "f32")
        shape = tuple(index.extent for index in indices)
        bound = value.bound + value.bound // 128
        tensor = Tensor(self.write(indices, value.text), value.type, shape, bound, is_writable=True)
        self.tensors.append(tensor)
        self._defined.append(tensor)
        if is_result:
            self.keep(tensor.name)
        return tensor

    def write(self, indices: Sequence[Index], text: str) -> str:
        """Defines a tensor that later stages leave alone, and returns its name."""
        name = self.name("T")
        self._written.append(name)
        self.lines.append(f"{name}{brackets(ranges(indices))} = {text}")
        return name

    def keep(self, name: str, tolerance: Tolerance | None = None) -> None:
        self._results[name] = tolerance

    def finish(self) -> RandomProgram:
        for tensor in self._defined:
            if not tensor.is_read:
                self.keep(tensor.name)
        parameters = ", ".join(
            f"{'inout ' * a.is_inout}{a.name}: {a.type}{brackets([f'N{extent}' for extent in a.values.shape])}"
            for a in self._arguments
        )
        results = f" -> ({', '.join(self._results)})" if self._results else ""
        body = "".join(f"  {line}\n" for line in self.lines)
        source = f"kernel f({parameters}){results} {{\n{body}}}\n"
        intermediates = [name for name in self._written if name not in self._results]
        return RandomProgram(source, self._arguments, self._results, self.must_fail, intermediates)
