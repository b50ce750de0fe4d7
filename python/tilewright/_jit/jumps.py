"""Replaces `break`, `continue` and `return` by conditions, which is all that the kernel language has."""

from tilewright._jit import ir


def remove_jumps(block: ir.Block) -> None:
    result: ir.Block = []
    for statement in block:
        for inner in ir.blocks_of(statement):
            remove_jumps(inner)
        result += _open(statement) if isinstance(statement, ir.Scope) else [statement]
    block[:] = result


def _open(scope: ir.Scope) -> ir.Block:
    flag = ir.Load(ir.Symbol(scope.label.name, "bool", ir.Role.VARIABLE))
    # Where nothing comes to read the flag, it goes with the other unused variables.
    return [ir.Assign(scope.place, flag, ir.TRUE), *_guard(scope.body, scope.label, flag)]


def _always_jumps(block: ir.Block) -> bool:
    return any(
        isinstance(statement, ir.Jump)
        or (isinstance(statement, ir.Branch) and _always_jumps(statement.then) and _always_jumps(statement.otherwise))
        for statement in block
    )


def _jumps_to(statement: ir.Statement, label: ir.Label) -> bool:
    return any(isinstance(inner, ir.Jump) and inner.label is label for inner in ir.walk([statement]))


def _guard(block: ir.Block, label: ir.Label, flag: ir.Load) -> ir.Block:
    position = next((position for position, statement in enumerate(block) if _jumps_to(statement, label)), None)
    if position is None:
        return block
    before, statement, rest = block[:position], block[position], block[position + 1 :]
    if isinstance(statement, ir.Jump):
        return [*before, ir.Assign(statement.place, flag, ir.FALSE)]
    if isinstance(statement, ir.Loop):
        statement.body = [ir.Branch(statement.place, flag, _guard(statement.body, label, flag), [])]
    elif isinstance(statement, ir.Branch):
        if _always_jumps(statement.then):
            statement.otherwise, rest = statement.otherwise + rest, []
        elif _always_jumps(statement.otherwise):
            statement.then, rest = statement.then + rest, []
        statement.then = _guard(statement.then, label, flag)
        statement.otherwise = _guard(statement.otherwise, label, flag)
    return [*before, statement, *([ir.Branch(statement.place, flag, _guard(rest, label, flag), [])] if rest else [])]
