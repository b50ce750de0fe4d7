"""Keeps a Python float in an f32 where every use would round it to one, as `alpha` is in `alpha * x[i]`."""

from collections import Counter

from tilewright._jit import ir


def narrow(block: ir.Block, kept: set[ir.Symbol]) -> None:
    """`kept` are read after the block."""
    while symbols := _always_rounded(block) - kept:
        for symbol in symbols:
            symbol.type = "f32"
        _convert(block, {symbol: symbol for symbol in symbols})
    _narrow_in_loops(block)


def _narrow_in_loops(block: ir.Block) -> None:
    """A variable that starts as a Python float, and that a loop updates with f32s, is an f32 for that loop."""
    result: ir.Block = []
    for statement in block:
        after: ir.Block = []
        symbols = _updated_in_single(statement) if isinstance(statement, ir.Loop) else []
        for symbol in symbols:
            wide, single = ir.Load(symbol), ir.Load(ir.Symbol(symbol.name, "f32", ir.Role.VARIABLE))
            _convert([statement], {symbol: single.symbol})
            result.append(ir.Assign(statement.place, single, ir.cast(wide, "f32")))
            is_changed = ir.operate("!=", single, ir.cast(wide, "f32"))
            after.append(ir.Assign(statement.place, wide, ir.choose(is_changed, ir.cast(single, "f64"), wide)))
        for inner in ir.blocks_of(statement):
            _narrow_in_loops(inner)
        result += [statement, *after]
    block[:] = result


def _updated_in_single(loop: ir.Loop) -> list[ir.Symbol]:
    updates = [statement for statement in ir.walk(loop.body) if isinstance(statement, ir.Assign)]
    rounded = _always_rounded([loop])
    for update in updates:
        if not _is_single_or(update.value, update.target):
            rounded.discard(update.target.symbol)
    return list({update.target.symbol: None for update in updates if update.target.symbol in rounded})


def _is_single_or(value: ir.Expression, own: ir.Load) -> bool:
    if isinstance(value, ir.Operation) and value.name == "if":
        return all(_is_single_or(side, own) for side in value.operands[1:])
    return value == own or ir.is_single(value)


def _always_rounded(block: ir.Block) -> set[ir.Symbol]:
    """The f64 scalars that the block reads only to round them, or to keep them as they are."""
    exact: Counter[ir.Symbol] = Counter()
    for statement in ir.walk(block):
        for part in (part for value in ir.reads_of(statement) for part in ir.parts(value)):
            match part:
                case ir.Load(symbol) if symbol.type == "f64" and symbol.role in (ir.Role.ARGUMENT, ir.Role.VARIABLE):
                    exact[symbol] += 1
                case ir.Operation("cast", (ir.Load(symbol),), "f32") if symbol.type == "f64":
                    exact[symbol] -= 1
        if isinstance(statement, ir.Assign):
            exact[statement.target.symbol] -= _count_kept(statement.value, statement.target)
    is_scalar = {symbol for symbol in ir.read_in(block) if symbol.role is not ir.Role.TENSOR and symbol.type == "f64"}
    return {symbol for symbol in is_scalar if exact[symbol] == 0}


def _count_kept(value: ir.Expression, own: ir.Load) -> int:
    if isinstance(value, ir.Operation) and value.name == "if":
        return sum(_count_kept(side, own) for side in value.operands[1:])
    return int(value == own)


def _convert(block: ir.Block, singles: dict[ir.Symbol, ir.Symbol]) -> None:
    def widened(load: ir.Load) -> ir.Expression:
        return ir.cast(ir.Load(singles[load.symbol]), "f64") if load.symbol in singles else load

    ir.rewrite_block(block, widened)
    for statement in ir.walk(block):
        if isinstance(statement, ir.Assign) and statement.target.symbol in singles:
            statement.target = ir.Load(singles[statement.target.symbol])
            statement.value = ir.cast(statement.value, "f32")
