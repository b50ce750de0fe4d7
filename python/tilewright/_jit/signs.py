"""Finds the subscripts that may be negative where the compiler cannot tell so before the kernel runs."""

from collections.abc import Callable, Collection

from tilewright._jit import ir

_AFFINE = ("+", "-", "*", "//", "%", "min", "max", "if", "not", *ir.COMPARISONS)


class Signs:
    def __init__(self, body: ir.Block, sizes: Collection[ir.Symbol]) -> None:
        statements = list(ir.walk(body))
        loops = [statement for statement in statements if isinstance(statement, ir.Loop)]
        updates = [(update.target.symbol, update.value) for update in statements if isinstance(update, ir.Assign)]
        starts = [*updates, *((loop.index, loop.begin) for loop in loops)]
        sources = [*starts, *((loop.index, loop.end) for loop in loops)]
        symbols = ir.read_in(body)
        tensors = {symbol for symbol in symbols if symbol.role is ir.Role.TENSOR}
        arguments = {symbol for symbol in symbols if symbol.role is ir.Role.ARGUMENT}
        variables = {symbol for symbol in symbols if symbol.role is ir.Role.VARIABLE}
        self._loaded = _spread(tensors, sources, lambda value, found: bool(ir.symbols_in(value) & found))
        self._opaque = _spread(variables | arguments.difference(sizes), sources, _is_opaque)
        self._signed = _spread(tensors | arguments, starts, _may_be_negative)

    def must_wrap(self, subscript: ir.Expression, is_deferred: bool) -> bool:
        """One that comes from an array is left alone, since a test would slow every gather and scatter."""
        return (
            not ir.symbols_in(subscript) & self._loaded
            and (is_deferred or _is_opaque(subscript, self._opaque))
            and _may_be_negative(subscript, self._signed)
        )


def _spread(
    found: set[ir.Symbol],
    sources: list[tuple[ir.Symbol, ir.Expression]],
    passes_on: Callable[[ir.Expression, set[ir.Symbol]], bool],
) -> set[ir.Symbol]:
    while more := {symbol for symbol, value in sources if symbol not in found and passes_on(value, found)}:
        found = found | more
    return found


def _is_opaque(value: ir.Expression, opaque: set[ir.Symbol]) -> bool:
    """Whether the proof of bounds may leave it to be checked as the kernel runs."""
    operations = (part for part in ir.parts(value) if isinstance(part, ir.Operation))
    return bool(ir.symbols_in(value) & opaque) or any(_moves(part) and not _is_affine(part) for part in operations)


def _is_affine(operation: ir.Operation) -> bool:
    if operation.name == "*":
        return not all(map(_moves, operation.operands))
    if operation.name in ("//", "%"):
        return not _moves(operation.operands[1])
    return operation.name in _AFFINE


def _moves(value: ir.Expression) -> bool:
    return any(symbol.role is ir.Role.INDEX for symbol in ir.symbols_in(value))


def _may_be_negative(value: ir.Expression, signed: set[ir.Symbol]) -> bool:
    match value:
        case ir.Constant():
            return bool(value.value < 0)
        case ir.Load():
            return value.symbol in signed
        case ir.Operation("max" | "&", operands):
            return all(_may_be_negative(operand, signed) for operand in operands)
        case ir.Operation("%" | "if", operands):
            return any(_may_be_negative(operand, signed) for operand in operands[1:])
        case ir.Operation("+" | "*" | "//" | "min" | "|" | "^" | "<<" | ">>", operands):
            return any(_may_be_negative(operand, signed) for operand in operands)
    return True
