"""Turns a loop that keeps the best value so far, and where it was, into an `argmin` or an `argmax`."""

from tilewright._jit import ir
from tilewright._jit.accumulations import extreme_sought, without_nan

# A dearer term is better computed once, by the loop as it is written.
_LARGEST_TERM = 12


def expose_searches(body: ir.Block) -> None:
    for block in [body, *(inner for statement in ir.walk(body) for inner in ir.blocks_of(statement))]:
        for position, statement in enumerate(block):
            if isinstance(statement, ir.Loop) and (search := _as_search(statement, body)):
                block[position] = search


def _is_read_outside(loop: ir.Loop, symbols: set[ir.Symbol], body: ir.Block) -> bool:
    inside = set(map(id, ir.walk(loop.body)))
    return any(id(other) not in inside and symbols & ir.symbols_in(*ir.reads_of(other)) for other in ir.walk(body))


def _as_search(loop: ir.Loop, body: ir.Block) -> ir.Branch | None:
    """The body's last turn that passes the test is the first that has the extreme, so only that turn need run."""
    *temporaries, branch = loop.body
    if not (
        isinstance(branch, ir.Branch) and not branch.otherwise and ir.is_steady(loop.begin) and ir.is_steady(loop.end)
    ):
        return None
    updates = [statement for statement in (*temporaries, *branch.then) if isinstance(statement, ir.Assign)]
    written = ir.written_in(loop.body)
    if len(updates) != len(temporaries) + len(branch.then) or len(written) != len(updates) or len(branch.then) < 2:
        return None
    if any(symbol.role is not ir.Role.VARIABLE for symbol in written):
        return None
    values: dict[ir.Symbol, ir.Expression] = {}

    def expanded(value: ir.Expression) -> ir.Expression:
        return ir.rewrite(value, lambda load: values.get(load.symbol, load))

    for update in updates[: len(temporaries)]:
        values[update.target.symbol] = expanded(update.value)
        if sum(1 for _ in ir.parts(values[update.target.symbol])) > _LARGEST_TERM:
            return None
    kept = [(update.target, expanded(update.value)) for update in updates[len(temporaries) :]]
    condition = expanded(branch.condition)
    if written & ir.symbols_in(*values.values(), *(value for _, value in kept)):
        return None
    if values and _is_read_outside(loop, set(values), body):
        return None
    for total, term in kept:
        name = extreme_sought(condition, total, term)
        is_strict = isinstance(condition, ir.Operation) and "=" not in condition.name
        if name and is_strict and sum(1 for _ in ir.parts(term)) <= _LARGEST_TERM:
            found = ir.Load(ir.Symbol(f"best_{loop.index.name}", "i64", ir.Role.VARIABLE))
            search = ir.Operation(
                f"arg{name}", (ir.Load(loop.index), loop.begin, loop.end, without_nan(name, term)), "i64"
            )
            values = {loop.index: found}
            taken: ir.Block = [ir.Assign(branch.place, target, expanded(value)) for target, value in kept]
            test = ir.Branch(branch.place, expanded(condition), taken, [])
            is_any = ir.operate("<", loop.begin, loop.end)
            return ir.Branch(loop.place, is_any, [ir.Assign(loop.place, found, search), test], [])
    return None
