"""The kernel language's functions and reductions, for the builder's expressions."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from tilewright._error import Error
from tilewright._expr import Expr, Operand, formula_of, type_name
from tilewright._native import builder as native

Axes: TypeAlias = "Expr | Sequence[Expr] | None"


def _call(name: str, *arguments: Operand) -> Expr:
    return Expr(native.call(name, [formula_of(argument) for argument in arguments]))


def _of_one(name: str, documentation: str) -> Callable[[Operand], Expr]:
    def function(x: Operand, /) -> Expr:
        return _call(name, x)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = documentation
    return function


abs = _of_one("abs", "The magnitude.")
floor = _of_one("floor", "Rounds down.")
ceil = _of_one("ceil", "Rounds up.")
round = _of_one("round", "Rounds to the nearest whole number, and a tie to the even one.")
sqrt = _of_one("sqrt", "The square root.")
rsqrt = _of_one("rsqrt", "One over the square root.")
exp = _of_one("exp", "e to the power of `x`.")
expm1 = _of_one("expm1", "`exp(x) - 1`, accurate near 0.")
log = _of_one("log", "The natural logarithm.")
log1p = _of_one("log1p", "`log(1 + x)`, accurate near 0.")
sin = _of_one("sin", "The sine.")
cos = _of_one("cos", "The cosine.")
tan = _of_one("tan", "The tangent.")
tanh = _of_one("tanh", "The hyperbolic tangent.")
erf = _of_one("erf", "The error function.")
sigmoid = _of_one("sigmoid", "`1 / (1 + exp(-x))`.")
isnan = _of_one("isnan", "Whether it is NaN.")
isinf = _of_one("isinf", "Whether it is infinite.")


def pow(a: Operand, b: Operand, /) -> Expr:
    """`a` to the power of `b`, as a float. `a ** b` keeps integers whole."""
    return _call("pow", a, b)


def atan2(y: Operand, x: Operand, /) -> Expr:
    """The angle of the point `(x, y)`."""
    return _call("atan2", y, x)


def minimum(a: Operand, b: Operand, /) -> Expr:
    """The lower of two values, or NaN if either is."""
    return _call("min", a, b)


def maximum(a: Operand, b: Operand, /) -> Expr:
    """The higher of two values, or NaN if either is."""
    return _call("max", a, b)


def clamp(x: Operand, lowest: Operand, highest: Operand) -> Expr:
    """`minimum(maximum(x, lowest), highest)`."""
    return _call("clamp", x, lowest, highest)


def cast(x: Operand, dtype: object) -> Expr:
    """Integers wrap. A float that becomes an integer is truncated and saturates."""
    return Expr(native.cast(type_name(dtype), formula_of(x)))


def where(condition: Operand, if_true: Operand, if_false: Operand) -> Expr:
    """The kernel evaluates only the case that it takes, so the condition guards the subscripts in both."""
    return Expr(native.conditional(formula_of(condition), formula_of(if_true), formula_of(if_false)))


def _reduce(name: str, term: Operand, axis: Any) -> Expr:
    formula = formula_of(term)
    if axis is None:
        raise Error(
            "type", f"'{name}' needs an axis", hint=f"write `k = tw.reduce_axis(n)`, and then `tw.{name}(a[k], axis=k)`"
        )
    axes = axis if isinstance(axis, tuple | list) else (axis,)
    return Expr(native.reduction(name, formula, [formula_of(each) for each in axes]))


def _extreme(name: str, term: Operand, other: Any, axis: Axes) -> Expr:
    if other is not None and axis is not None:
        raise Error("type", f"'{name}' takes a second value or an axis, but not both")
    if other is None or isinstance(other, tuple | list):
        return _reduce(name, term, axis if other is None else other)
    return Expr(native.extreme(name, formula_of(term), formula_of(other)))


def sum(term: Operand, axis: Axes = None) -> Expr:
    """The total over an axis from `reduce_axis`, or over a list of them."""
    return _reduce("sum", term, axis)


def prod(term: Operand, axis: Axes = None) -> Expr:
    """The product over an axis from `reduce_axis`, or over a list of them."""
    return _reduce("prod", term, axis)


def min(term: Operand, other: "Operand | Axes" = None, /, *, axis: Axes = None) -> Expr:
    """The lowest over an axis or a list of them. Given a second value that is no axis, it is `minimum`."""
    return _extreme("min", term, other, axis)


def max(term: Operand, other: "Operand | Axes" = None, /, *, axis: Axes = None) -> Expr:
    """The highest over an axis or a list of them. Given a second value that is no axis, it is `maximum`."""
    return _extreme("max", term, other, axis)


def argmin(term: Operand, axis: Axes = None) -> Expr:
    """The first value of the axis at which the term is lowest, or -1 if it has none."""
    return _reduce("argmin", term, axis)


def argmax(term: Operand, axis: Axes = None) -> Expr:
    """The first value of the axis at which the term is highest, or -1 if it has none."""
    return _reduce("argmax", term, axis)
