"""Gives conditional updates the forms in which the compiler knows a reduction: `s += e` and `m = max(m, e)`."""

import math

import numpy as np

from tilewright._jit import ir
from tilewright._jit.scalar_types import is_float, numpy_type

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


def expose_accumulations(block: ir.Block) -> None:
    for loop in reversed([statement for statement in ir.walk(block) if isinstance(statement, ir.Loop)]):
        _merge_branches(loop.body)
        statements = list(ir.walk(loop.body))
        updates = [statement for statement in statements if isinstance(statement, ir.Assign)]
        others = [statement for statement in statements if not isinstance(statement, ir.Assign)]
        # Only a total that the loop does nothing else with may have its terms in another order.
        used = ir.symbols_in(*(value for statement in others for value in ir.reads_of(statement)))
        for update in updates:
            used |= ir.symbols_in(*ir.reads_of(update)) - {update.target.symbol}
            if loop.index in ir.symbols_in(update.target) or not _combined(update.target, update.value):
                used.add(update.target.symbol)
        for update in updates:
            if update.target.symbol not in used:
                update.value = _as_accumulation(update.target, update.value)


def _merge_branches(block: ir.Block) -> None:
    result: ir.Block = []
    for statement in block:
        if isinstance(statement, ir.Branch):
            _merge_branches(statement.then)
            _merge_branches(statement.otherwise)
        result += _as_choices(statement) if isinstance(statement, ir.Branch) else [statement]
    block[:] = result


def _as_choices(branch: ir.Branch) -> ir.Block:
    """A branch that only assigns, as assignments of conditional values, where that repeats little."""
    then = [statement for statement in branch.then if isinstance(statement, ir.Assign)]
    if len(then) < len(branch.then):
        return [branch]
    match then, branch.otherwise:
        case [first], [ir.Assign() as second] if first.target == second.target:
            return [ir.Assign(first.place, first.target, ir.choose(branch.condition, first.value, second.value))]
        case _, []:
            written = ir.written_in(branch.then)
            is_stable = not written & ir.symbols_in(branch.condition) and all(map(_adds, then))
            # A loop that a flag has ended can stop only while that flag guards its whole body.
            is_flag = isinstance(branch.condition, ir.Load) and branch.condition.symbol in written
            are_scalars = all(symbol.role is ir.Role.VARIABLE for symbol in written)
            if are_scalars and not is_flag and (len(then) == 1 or is_stable):
                return [
                    ir.Assign(part.place, part.target, ir.choose(branch.condition, part.value, part.target))
                    for part in then
                ]
    return [branch]


def _adds(update: ir.Assign) -> bool:
    value = update.value
    return isinstance(value, ir.Operation) and value.name in "+-" and value.operands[0] == update.target


def _is_free_of(total: ir.Load, *values: ir.Expression) -> bool:
    return total.symbol not in ir.symbols_in(*values)


def _combined(total: ir.Load, value: ir.Expression) -> tuple[str, ir.Expression] | None:
    """The operator and the term with which a value combines the total."""
    match value:
        case ir.Operation("+" | "-" | "*" | "min" | "max" as name, (left, right)) if total.type != "bool":
            if right == total and name != "-":
                left, right = right, left
            if left == total and _is_free_of(total, right):
                return ("+", ir.operate("-", right)) if name == "-" else (name, right)
            # `s + a + b` is one term of a sum, whose order is free.
            inner = _combined(total, left) if name in "+-" and _is_free_of(total, right) else None
            if inner and inner[0] == "+":
                return "+", ir.operate(name, inner[1], right)
        case ir.Operation("if", (condition, if_true, if_false)):
            return _combined_choice(total, condition, if_true, if_false)
    return None


def _combined_choice(
    total: ir.Load, condition: ir.Expression, if_true: ir.Expression, if_false: ir.Expression
) -> tuple[str, ir.Expression] | None:
    if _is_free_of(total, condition):
        sides = [_combined(total, side) for side in (if_true, if_false)]
        names = {side[0] for side in sides if side}
        if len(names) != 1 or not all(
            side or value == total for side, value in zip(sides, (if_true, if_false), strict=True)
        ):
            return None
        name = names.pop()
        return name, ir.choose(condition, *(side[1] if side else _neutral(name, total.type) for side in sides))
    sought = extreme_sought(condition, total, if_true)
    return (sought, without_nan(sought, if_true)) if sought and if_false == total else None


def extreme_sought(condition: ir.Expression, total: ir.Load, term: ir.Expression) -> str | None:
    """Gives "min" or "max", if the condition is that the term beats the total."""
    if not (isinstance(condition, ir.Operation) and condition.name in _MIRRORED):
        return None
    if condition.operands not in ((total, term), (term, total)) or not _is_free_of(total, term) or total.type == "bool":
        return None
    return "max" if ">" in (_MIRRORED[condition.name] if condition.operands[0] == total else condition.name) else "min"


def without_nan(name: str, term: ir.Expression) -> ir.Expression:
    """Python's test passes over a NaN, which the language's `min` and `max` would keep."""
    if not is_float(term.type):
        return term
    worst = _neutral(name, term.type)
    return ir.choose(ir.operate(">" if name == "max" else "<", term, worst), term, worst)


def _neutral(name: str, type: str) -> ir.Constant:
    if name in "+*":
        return ir.constant(-0.0 if name == "+" else 1, type)
    if is_float(type):
        return ir.constant(math.inf if name == "min" else -math.inf, type)
    limits = np.iinfo(numpy_type(type))
    return ir.constant(limits.max if name == "min" else limits.min, type)


def _as_accumulation(total: ir.Load, value: ir.Expression) -> ir.Expression:
    is_plain = isinstance(value, ir.Operation) and value.name != "if" and total in value.operands
    combined = None if is_plain else _combined(total, value)
    return ir.operate(combined[0], total, combined[1]) if combined else value
