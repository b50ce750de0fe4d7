"""Checks the arguments of `tilewright.ops`, and gives them the forms that the native half takes."""

import numbers
import operator
from collections.abc import Iterable
from typing import Any

from tilewright._error import Error
from tilewright._expr import Tensor


def node(tensor: object) -> Any:
    if not isinstance(tensor, Tensor):
        raise Error(
            "type",
            f"an operator takes tensors of the builder, not {type(tensor).__name__}",
            hint="make one with `tw.placeholder`, and pass arrays to the kernel that `tw.build` returns",
        )
    return tensor._node


def optional_node(tensor: object) -> Any:
    return None if tensor is None else node(tensor)


def nodes(tensors: object) -> list[Any]:
    return [node(each) for each in _items(tensors)]


def integer(name: str, value: Any) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise Error("type", f"'{name}' must be an int, not {type(value).__name__}") from None
    if not -(2**63) <= number < 2**63:
        raise Error("limit", f"'{name}' does not fit 64 bits")
    return number


def optional_integer(name: str, value: object) -> int | None:
    return None if value is None else integer(name, value)


def integers(name: str, values: object) -> list[int]:
    return [integer(name, value) for value in _items(values)]


def optional_integers(name: str, values: object) -> list[int] | None:
    return None if values is None else integers(name, values)


def flag(name: str, value: object) -> bool:
    if getattr(value, "ndim", 0) != 0 or value not in (True, False):
        raise Error("type", f"'{name}' must be True or False, not {type(value).__name__}")
    return bool(value)


def real(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real):
        raise Error("type", f"'{name}' must be a number, not {type(value).__name__}")
    return float(value)


def reals(name: str, values: object) -> list[float]:
    return [real(name, value) for value in _items(values)]


def choice(name: str, value: object, names: tuple[str, ...]) -> int:
    """The names are in the order of a native enumeration."""
    if not isinstance(value, str) or value not in names:
        raise Error("type", f"'{name}' cannot be {value!r}", hint=f"use one of {names}")
    return names.index(value)


def pads(values: object) -> tuple[list[int], list[int]]:
    """Those before and those after, from a number or a pair for each dimension."""
    pairs = [integers("pads", each) for each in _items(values)]
    if any(len(pair) not in (1, 2) for pair in pairs):
        raise Error("shape", "'pads' must have a number, or a pair of them, for each dimension")
    return [pair[0] for pair in pairs], [pair[-1] for pair in pairs]


def pairs(values: object, rank: int) -> tuple[list[int], list[int]]:
    """As `pads`, but a list of numbers is refused, since NumPy would read two of them otherwise."""
    if not isinstance(values, Iterable):
        return pads([values] * rank)
    items = list(_items(values))
    if not all(isinstance(each, Iterable) for each in items):
        raise Error(
            "shape", "'pads' must be one number, or have a pair for each dimension", hint="write [(0, 0), (1, 2)]"
        )
    return pads(items)


def window(strides: object, amounts: object, dilations: object) -> tuple[list[int], ...]:
    return (integers("strides", strides), *pads(amounts), integers("dilations", dilations))


def _items(values: Any) -> Iterable[Any]:
    is_many = isinstance(values, Iterable) and not isinstance(values, str | Tensor) and getattr(values, "ndim", 1) > 0
    return values if is_many else [values]
