"""The state of one walk over a function, which the helpers that it calls share."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import numpy as np

from tilewright._jit import ir
from tilewright._jit.scalar_types import element_type
from tilewright._jit.source import Place, Source
from tilewright._jit.values import Array, Number, Object, RefusalError, Value, known_number
from tilewright._jit.variables import Variables


@dataclass(frozen=True)
class Guard:
    """Something outside the function that the translation has read, and that a later call must find unchanged."""

    fetch: Callable[[], Any]
    value: Any


@dataclass
class Context:
    variables: Variables
    sources: dict[FunctionType, Source]  # of helpers, kept between walks so that their places stay the same
    block: ir.Block = field(default_factory=list)  # to which statements are being added
    guards: dict[object, Guard] = field(default_factory=dict)
    outer_arrays: dict[ir.Symbol, Any] = field(default_factory=dict)  # globals, which become parameters
    fills: dict[ir.Symbol, ir.Expression] = field(default_factory=dict)  # the arrays that the function makes
    depth: int = 0  # of the loops around the current place

    @contextmanager
    def nested(self) -> Iterator[ir.Block]:
        outer, self.block = self.block, []
        try:
            yield self.block
        finally:
            self.block = outer

    def hold(self, place: Place, value: ir.Expression, position: int | None = None) -> ir.Expression:
        """The value as it is now, or before the statement at a position, whatever is assigned afterwards."""
        if ir.is_steady(value):
            return value
        held = ir.Load(ir.Symbol("held", value.type, ir.Role.VARIABLE))
        self.block.insert(len(self.block) if position is None else position, ir.Assign(place, held, value))
        return held

    def hold_value(self, place: Place, value: Value, position: int | None = None) -> Value:
        match value:
            case Number():
                return Number(self.hold(place, value.expression, position), value.kinds)
            case Array():
                subscripts = tuple(self.hold(place, subscript, position) for subscript in value.subscripts)
                return Array(value.symbol, value.scalar_type, subscripts)
            case tuple():
                return tuple(self.hold_value(place, part, position) for part in value)
        return value

    def read_outside(self, key: object, name: str, fetch: Callable[[], Any]) -> Value:
        self.guards[key] = guard = Guard(fetch, fetch())
        return self.adopt(name, guard.value)

    def guard_code(self, function: FunctionType) -> None:
        """A notebook that reloads a module puts the new code into the old functions."""
        self.guards[function] = Guard(functools.partial(getattr, function, "__code__"), function.__code__)

    def adopt(self, name: str, held: Any) -> Value:
        if element_type(type(held)):
            return known_number(held)
        if type(held) is tuple:
            return tuple(self.adopt(name, part) for part in held)
        if not isinstance(held, np.ndarray):
            return Object(held)
        for symbol, array in self.outer_arrays.items():
            if array is held:
                return Array(symbol, held.dtype.type)
        value = array_parameter(name, held.dtype.type, held.ndim)
        self.outer_arrays[value.symbol] = held
        return value


def array_parameter(name: str, scalar_type: type, rank: int) -> Array:
    stored = element_type(scalar_type)
    if stored is None:
        message = f"'{name}' has elements of type {scalar_type.__name__}, which a kernel cannot hold"
        raise RefusalError("type", message, "pass an array of bools, integers or floats of up to 64 bits")
    extents = (ir.Symbol(f"{name}_{axis}", "i64", ir.Role.EXTENT, is_natural=True) for axis in range(rank))
    return Array(ir.Symbol(name, stored, ir.Role.TENSOR, tuple(map(ir.Load, extents))), scalar_type)
