"""Python's operators. The type of a result is found by asking Python and NumPy, with samples of the operands' types."""

import itertools
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from tilewright._jit import ir
from tilewright._jit.scalar_types import element_type, fits, is_float, is_integer, numpy_type, widest
from tilewright._jit.values import Kind, Kinds, Number, RefusalError, either, known_number, merged, storage_type

Function = Callable[..., Any]

_BINARY: dict[str, Function] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_UNARY: dict[str, Function] = {"-": operator.neg, "+": operator.pos, "~": operator.invert, "abs": abs}
# Python would take a long time to find that a larger power, or shift, does not fit.
_LARGEST_FOLDED_EXPONENT = 4096


def _quietly(function: Function, *operands: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return function(*operands)


def fold(function: Function, *operands: Any) -> Any:
    """The result of Python's own function on constants, unless it has none that a kernel could hold."""
    if any(operand is None for operand in operands):
        return None
    if function in (operator.pow, operator.lshift) and abs(operands[1]) > _LARGEST_FOLDED_EXPONENT:
        return None
    try:
        result = _quietly(function, *operands)
    except (ArithmeticError, TypeError, ValueError):
        return None
    return result if element_type(type(result)) else None


def _sample_type(function: Function, kinds: Sequence[Kind]) -> type:
    try:
        result = type(_quietly(function, *(kind.type(1) for kind in kinds)))
    except TypeError:
        result = object
    if element_type(result) is None:
        names = " and ".join(kind.type.__name__ for kind in kinds)
        raise RefusalError("type", f"this operation is not defined for {names}", "convert with `int(x)` or `float(x)`")
    return result


def result_kinds(function: Function, *operands: Number) -> Kinds:
    cases = list(itertools.product(*(operand.kinds for operand in operands)))
    general = {Kind(_sample_type(function, case)) for case in cases if not all(kind.is_python for kind in case)}
    kinds = set(general)
    for case in cases:
        if all(kind.is_python for kind in case):
            known = _known_result(function, case, storage_type(general)) if general else None
            kinds.add(Kind(_sample_type(function, case), known))
    return merged(kinds)


def _known_result(function: Function, case: Sequence[Kind], name: str) -> Any:
    """The result for Python numbers, if the type that NumPy's need gives the same."""
    constants = [kind.constant for kind in case]
    if function in (operator.mul, operator.truediv) and 0 in constants[: 2 if function is operator.mul else 1]:
        return _sample_type(function, case)(0)
    exact = fold(function, *constants)
    if exact is None:
        return None
    return exact if fold(function, *(fold(numpy_type(name), part) for part in constants)) == exact else None


def unary(symbol: str, operand: Number) -> Number:
    if (known := fold(_UNARY[symbol], operand.constant)) is not None:
        return known_number(known)
    kinds = result_kinds(_UNARY[symbol], operand)
    value = ir.cast(operand.expression, storage_type(kinds))
    is_same = symbol == "+" or (symbol == "abs" and value.type == "bool")
    return Number(value if is_same else ir.operate(symbol, value), kinds)


def binary(symbol: str, left: Number, right: Number) -> Number:
    function = _BINARY[symbol]
    if (known := fold(function, left.constant, right.constant)) is not None:
        return known_number(known)
    if symbol in ir.COMPARISONS:
        return _compare(symbol, left, right)
    if symbol == "**" and type(right.constant) is int and right.constant < 0:
        right = known_number(float(right.constant))
    kinds = result_kinds(function, left, right)
    name = storage_type(kinds)
    if name == "i64" and all(kind.is_python for kind in kinds) and "u64" in (left.type, right.type):
        raise RefusalError(
            "limit", "a Python integer here is past the 64 signed bits of a kernel's", "use np.uint64(x)"
        )
    for operand in (left, right):
        if type(operand.constant) is int and is_integer(name) and not fits(operand.constant, name):
            message = f"{operand.constant} does not fit {numpy_type(name).__name__}, the type of the other operand"
            raise RefusalError("type", message, "convert the other operand with `int(x)`")
    if name == "bool":
        symbol = {"+": "|", "*": "&"}.get(symbol, symbol)
    operands = (ir.cast(left.expression, name), ir.cast(right.expression, name))
    if symbol in ("+", "-") and (_adds_in_single(left, right) or _adds_in_single(right, left)):
        return Number(ir.Operation(symbol, operands, name, may_round_operands=True), kinds)
    return Number(ir.operate(symbol, *operands), kinds)


def _adds_in_single(one: Number, other: Number) -> bool:
    """Whether a sum is an f32 but when it is just the other operand, as `max(x[i], 0) + 0.1` is."""
    is_single_or_zero = one.type == "f32" and all(not kind.is_python or kind.constant == 0 for kind in one.kinds)
    return is_single_or_zero and all(kind.is_python for kind in other.kinds)


def _compare(symbol: str, left: Number, right: Number) -> Number:
    cases = itertools.product(left.kinds, right.kinds)
    kinds = frozenset(Kind(_sample_type(operator.lt, case)) for case in cases)
    if is_float(left.type) or is_float(right.type):
        name = _real_comparison_type(left, right)
        return Number(ir.operate(symbol, ir.cast(left.expression, name), ir.cast(right.expression, name)), kinds)
    return Number(_compare_integers(symbol, left.expression, right.expression), kinds)


def _real_comparison_type(left: Number, right: Number) -> str:
    """A variable that starts from a constant is compared as its later values are: `x > 0.1` differs between types."""
    usual = [[kind for kind in side.kinds if kind.constant is None] or list(side.kinds) for side in (left, right)]
    name = storage_type(Kind(_sample_type(operator.add, case)) for case in itertools.product(*usual))
    return name if is_float(name) else "f64"


def _compare_integers(symbol: str, left: ir.Expression, right: ir.Expression) -> ir.Expression:
    """Exactly, as NumPy does whatever their types."""
    name = widest({left.type, right.type})
    for one, other in ((left, right), (right, left)):
        if isinstance(one, ir.Constant) and fits(one.value, other.type):
            name = other.type
    if not is_float(name):
        return ir.operate(symbol, ir.cast(left, name), ir.cast(right, name))
    signed, answer = (right, _BINARY[symbol](0, -1)) if left.type == "u64" else (left, _BINARY[symbol](-1, 0))
    return ir.choose(
        ir.operate("<", signed, ir.constant(0, signed.type)),
        ir.constant(answer, "bool"),
        ir.operate(symbol, ir.cast(left, "u64"), ir.cast(right, "u64")),
    )


def extreme(name: str, first: Number, second: Number) -> Number:
    """Python's `min` or `max`, which keeps the first unless the second beats it: so also where one is NaN."""
    result = either(binary("<" if name == "min" else ">", second, first).expression, second, first)
    if is_integer(result.type) and isinstance(result.expression, ir.Operation):
        operands = (ir.cast(operand.expression, result.type) for operand in (first, second))
        return Number(ir.operate(name, *operands), result.kinds)
    return result
