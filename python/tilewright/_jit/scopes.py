"""Drops the variables that nothing needs, and declares each other one in the innermost block that can hold it."""

from tilewright._jit import ir


def remove_unused(block: ir.Block, needed: set[ir.Symbol]) -> None:
    """`needed` are read after the block."""
    needed = set(needed)
    count = -1
    while count != len(needed):
        count = len(needed)
        for statement in ir.walk(block):
            if _has_effect(statement, needed):
                needed |= ir.symbols_in(*ir.reads_of(statement))
    _prune(block, needed)


def _has_effect(statement: ir.Statement, needed: set[ir.Symbol]) -> bool:
    if isinstance(statement, ir.Assign):
        return statement.target.symbol.role is ir.Role.TENSOR or statement.target.symbol in needed
    inner = (part for block in ir.blocks_of(statement) for part in block)
    return isinstance(statement, ir.Check) or any(_has_effect(part, needed) for part in inner)


def _prune(block: ir.Block, needed: set[ir.Symbol]) -> None:
    block[:] = [statement for statement in block if _has_effect(statement, needed)]
    for statement in block:
        for inner in ir.blocks_of(statement):
            _prune(inner, needed)
        if isinstance(statement, ir.Branch) and not statement.then:
            statement.condition = ir.negate(statement.condition)
            statement.then, statement.otherwise = statement.otherwise, []


def declare_variables(block: ir.Block, outer: frozenset[ir.Symbol] = frozenset()) -> None:
    """A variable that only a loop's body uses is always set there first, so each turn may have its own."""
    touched = [ir.read_in([statement]) | ir.written_in([statement]) for statement in block]
    result: ir.Block = []
    for position, statement in enumerate(block):
        inside = [ir.read_in(inner) | ir.written_in(inner) for inner in ir.blocks_of(statement)]
        elsewhere = ir.symbols_in(*ir.reads_of(statement)).union(*touched[position + 1 :])
        for symbol in sorted(touched[position] - outer, key=lambda symbol: (symbol.name, symbol.type)):
            is_inner = symbol not in elsewhere and sum(symbol in symbols for symbols in inside) == 1
            if symbol.role is not ir.Role.VARIABLE or is_inner:
                continue
            outer |= {symbol}
            if isinstance(statement, ir.Assign) and symbol not in ir.read_in([statement]):
                statement.declares = True
            else:
                result.append(ir.Assign(statement.place, ir.Load(symbol), ir.constant(0, symbol.type), declares=True))
        for inner in ir.blocks_of(statement):
            declare_variables(inner, outer)
        result.append(statement)
    block[:] = result
