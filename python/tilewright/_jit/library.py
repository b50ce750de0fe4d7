"""The functions on numbers that a kernel may call: Python's own, those of `math`, and NumPy's."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright._jit import ir
from tilewright._jit.arithmetic import binary, extreme, fold, result_kinds, unary
from tilewright._jit.real_functions import REAL_FUNCTIONS, TWO_OPERANDS, Real
from tilewright._jit.scalar_types import element_type, is_float
from tilewright._jit.values import Number, RefusalError, either, known_number, of_type, storage_type

_NUMPY_NAMES = {name: "arc" + name[1:] for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")}
_NUMPY_OPERATORS = {
    np.add: "+",
    np.subtract: "-",
    np.multiply: "*",
    np.divide: "/",
    np.floor_divide: "//",
    np.mod: "%",
    np.power: "**",
}


def _convert(scalar_type: type, x: Number) -> Number:
    return of_type(ir.cast(x.expression, element_type(scalar_type) or ""), scalar_type)


def _real(name: str, *operands: Number) -> ir.Expression:
    return REAL_FUNCTIONS[name](*(Real(ir.cast(operand.expression, "f64")) for operand in operands)).expression


def _math_function(name: str, *operands: Number) -> Number:
    if name == "log" and len(operands) == 2:
        return binary("/", *(_math_function(name, operand) for operand in operands))
    if name == "hypot" and len(operands) > 2:
        return functools.reduce(functools.partial(_math_function, name), operands)
    return of_type(_real(name, *operands), float)


def _to_integer(name: str, x: Number) -> Number:
    rounds = is_float(x.type) and name != "trunc"
    return of_type(ir.cast(ir.operate(name, x.expression) if rounds else x.expression, "i64"), int)


def _as_numpy(function: Any, *operands: Number) -> list[Number]:
    """The operands in the type of a NumPy function's result."""
    kinds = result_kinds(function, *operands)
    return [Number(ir.cast(operand.expression, storage_type(kinds)), kinds) for operand in operands]


def _numpy_function(function: Any, name: str, *operands: Number) -> Number:
    typed = _as_numpy(function, *operands)
    first = typed[0]
    if not is_float(first.type) and name != "fmod":
        return first
    if not is_float(first.type):
        rest = binary("%", unary("abs", first), unary("abs", typed[1]))
        return either(binary("<", first, known_number(0)).expression, unary("-", rest), rest)
    return Number(
        ir.cast(ir.cast(_real(name, *typed), "f64" if first.type == "f64" else "f32"), first.type), first.kinds
    )


def _numpy_extreme(function: Any, name: str, *operands: Number) -> Number:
    a, b = _as_numpy(function, *operands)
    result = ir.operate(name, a.expression, b.expression)
    if function in (np.fmin, np.fmax):
        result = ir.choose(_test("isnan", a), b.expression, ir.choose(_test("isnan", b), a.expression, result))
    return Number(result, a.kinds)


def _test(name: str, x: Number) -> ir.Expression:
    if name == "isfinite":
        return ir.negate(ir.operate("|", _test("isnan", x), _test("isinf", x)))
    return ir.operate(name, x.expression) if is_float(x.type) else ir.FALSE


def _test_as(scalar_type: type, name: str, x: Number) -> Number:
    return of_type(_test(name, x), scalar_type)


def _sign(x: Number) -> Number:
    (x,) = _as_numpy(np.sign, x)
    zero, one = ir.constant(0, x.type), ir.constant(1, x.type)
    rest = ir.choose(ir.operate("<", x.expression, zero), ir.constant(-1, x.type), unary("abs", x).expression)
    return Number(ir.choose(ir.operate(">", x.expression, zero), one, rest), x.kinds)


def _extreme_of(name: str, *operands: Number) -> Number:
    return functools.reduce(functools.partial(extreme, name), operands)


def _numpy_operator(function: Any, *operands: Number) -> Number:
    return binary(_NUMPY_OPERATORS[function], *_as_numpy(function, *operands))


def _clip(x: Number, lowest: Number, highest: Number) -> Number:
    return _numpy_extreme(np.minimum, "min", _numpy_extreme(np.maximum, "max", x, lowest), highest)


Entry = tuple[Callable[..., Number], range]  # with the counts of arguments that it takes


def _make_table() -> dict[Any, Entry]:
    partial = functools.partial
    one, two, several = range(1, 2), range(2, 3), range(2, 256)
    table: dict[Any, Entry] = {
        abs: (partial(unary, "abs"), one),
        min: (partial(_extreme_of, "min"), several),
        max: (partial(_extreme_of, "max"), several),
        round: (partial(_to_integer, "round"), one),
        np.abs: (lambda x: unary("abs", *_as_numpy(np.abs, x)), one),
        np.negative: (lambda x: unary("-", *_as_numpy(np.negative, x)), one),
        np.square: (lambda x: binary("*", *_as_numpy(np.square, x) * 2), one),
        np.sign: (_sign, one),
        np.clip: (_clip, range(3, 4)),
    }
    for name in REAL_FUNCTIONS:
        counts = two if name in TWO_OPERANDS else one
        if hasattr(math, name):
            own_counts = {"log": range(1, 3), "hypot": several}.get(name, counts)
            table[getattr(math, name)] = (partial(_math_function, name), own_counts)
        if function := getattr(np, _NUMPY_NAMES.get(name, name), None):
            table[function] = (partial(_numpy_function, function, name), counts)
    for alias, name in ((np.round, "rint"), (np.deg2rad, "radians"), (np.rad2deg, "degrees")):
        table[alias] = (partial(_numpy_function, alias, name), one)
    for name in ("floor", "ceil", "trunc"):
        table[getattr(math, name)] = (partial(_to_integer, name), one)
    for name in ("isnan", "isinf", "isfinite"):
        table[getattr(math, name)] = (partial(_test_as, bool, name), one)
        table[getattr(np, name)] = (partial(_test_as, np.bool_, name), one)
    for function, name in ((np.minimum, "min"), (np.maximum, "max"), (np.fmin, "min"), (np.fmax, "max")):
        table[function] = (partial(_numpy_extreme, function, name), two)
    return table | {function: (partial(_numpy_operator, function), two) for function in _NUMPY_OPERATORS}


_TABLE = {id(function): entry for function, entry in _make_table().items()}


def find_function(function: Any) -> Callable[[list[Number]], Number] | None:
    is_cast = isinstance(function, type) and element_type(function)
    entry = (functools.partial(_convert, function), range(1, 2)) if is_cast else _TABLE.get(id(function))
    if entry is None:
        return None

    def call(operands: list[Number]) -> Number:
        translate, counts = entry
        if len(operands) not in counts:
            message = f"a kernel cannot call `{function.__name__}` with {len(operands)} argument(s)"
            raise RefusalError("unsupported", message, f"give it {counts[0]}")
        known = fold(function, *(operand.constant for operand in operands))
        return translate(*operands) if known is None else known_number(known)

    return call
