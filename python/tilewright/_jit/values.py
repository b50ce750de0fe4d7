"""What a Python expression stands for while it is translated."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tilewright._jit import ir
from tilewright._jit.scalar_types import element_type, fits, widest

# With more than this many values of one type, a variable is taken to have any.
_MOST_CONSTANTS = 2


class RefusalError(Exception):
    """An error that has yet to be given its place."""

    def __init__(self, code: str, message: str, hint: str) -> None:
        super().__init__(message)
        self.code, self.message, self.hint = code, message, hint


class Kind(NamedTuple):
    """One of the types that a number may have as Python runs the function, and its value if that is known."""

    type: type
    constant: Any = None

    @property
    def element_type(self) -> str:
        return element_type(self.type) or ""

    @property
    def is_python(self) -> bool:
        return not issubclass(self.type, np.generic)


Kinds = frozenset[Kind]


@dataclass(frozen=True)
class Number:
    expression: ir.Expression
    kinds: Kinds

    @property
    def type(self) -> str:
        return self.expression.type

    @property
    def constant(self) -> Any:
        """Its value as Python has it, if it is known."""
        if not isinstance(self.expression, ir.Constant):
            return None
        return next(iter(self.kinds)).type(self.expression.value) if len(self.kinds) == 1 else self.expression.value


@dataclass(frozen=True)
class Array:
    """A tensor, or the part of it that the first subscripts select."""

    symbol: ir.Symbol
    scalar_type: type
    subscripts: tuple[ir.Expression, ...] = ()

    @property
    def shape(self) -> tuple[ir.Expression, ...]:
        return self.symbol.shape[len(self.subscripts) :]


@dataclass(frozen=True, eq=False)
class Object:
    """Anything that is known before the call and is not data: a module, a function, a type, None."""

    held: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Object) and self.held is other.held

    def __hash__(self) -> int:
        return id(self.held)


Value = Number | Array | Object | tuple["Value", ...]


def of_type(expression: ir.Expression, scalar_type: type) -> Number:
    if isinstance(expression, ir.Constant):
        return known_number(scalar_type(expression.value))
    return Number(expression, frozenset([Kind(scalar_type)]))


def known_number(number: Any) -> Number:
    kind = Kind(type(number), None if isinstance(number, np.generic) else number)
    name = kind.element_type
    if kind.type is int and not fits(number, name):
        name = "u64"
        if not fits(number, name):
            raise RefusalError("limit", "this integer does not fit in 64 bits", "write it as a float")
    return Number(ir.constant(number, name), frozenset([kind]))


def merged(kinds: Iterable[Kind]) -> Kinds:
    """The same possibilities with few constants, so that a loop cannot add to them for ever."""
    kinds = set(kinds)
    for scalar_type in {kind.type for kind in kinds}:
        own = {kind for kind in kinds if kind.type is scalar_type}
        if Kind(scalar_type) in own or len(own) > _MOST_CONSTANTS:
            kinds = kinds - own | {Kind(scalar_type)}
    return frozenset(kinds)


def storage_type(kinds: Iterable[Kind]) -> str:
    """The narrowest type that loses nothing: after `s = 0`, a sum of f32s is an f32."""
    kinds = set(kinds)
    names = {kind.element_type for kind in kinds if kind.constant is None}
    base = widest(names) if names else None
    for kind in kinds:
        if kind.constant is not None and not (base and base != "bool" and fits(kind.constant, base)):
            names.add(known_number(kind.constant).type)
    return widest(names)


def describe(value: Value) -> str:
    match value:
        case Number():
            return "a number"
        case Array():
            return f"the array '{value.symbol.name}'"
        case Object(held):
            return "None" if held is None else f"a {type(held).__name__}"
    return "a tuple"


def as_number(value: Value) -> Number:
    if isinstance(value, Number):
        return value
    if not isinstance(value, Array):
        raise RefusalError("unsupported", f"a number is needed here, not {describe(value)}", "use numbers and arrays")
    if not value.shape:
        return of_type(ir.Load(value.symbol), value.scalar_type)
    name, rank = value.symbol.name, len(value.symbol.shape)
    message = f"'{name}' has {rank} dimension{'s' * (rank > 1)}, and is used as a number"
    raise RefusalError("shape", message, "write a loop over its elements, with a subscript for each dimension")


def as_index(value: Value, role: str) -> ir.Expression:
    number = as_number(value)
    for kind in number.kinds:
        if kind.element_type[0] not in "iu":
            message = f"{role} must be an integer, but this is {kind.type.__name__}"
            raise RefusalError("type", message, "divide with `//`, or convert with `int(x)`")
    return ir.cast(number.expression, "i64")


def truth(value: Value) -> ir.Expression:
    if isinstance(value, Object) and value.held is None:
        return ir.FALSE
    number = as_number(value)
    if number.type == "bool" or number.constant is not None:
        return ir.cast(number.expression, "bool")
    return ir.operate("!=", number.expression, ir.constant(0, number.type))


def either(condition: ir.Expression, if_true: Number, if_false: Number) -> Number:
    if isinstance(condition, ir.Constant):
        return if_true if condition.value else if_false
    kinds = merged(if_true.kinds | if_false.kinds)
    name = storage_type(kinds)
    return Number(ir.choose(condition, ir.cast(if_true.expression, name), ir.cast(if_false.expression, name)), kinds)
