"""Definitions: elementwise maps, reductions, gathers and normalisations."""

import numpy as np

from random_programs.builder import Builder, Index, Tolerance, brackets, points, ranges
from random_programs.expressions import access, binary, decorate, expression
from random_programs.values import Value, arithmetic, as_float, convert, number, reduce, shrink

REDUCTIONS = ("sum", "sum", "sum", "sum", "max", "max", "min", "prod", "argmax", "argmin")
REAL_FUNCTIONS = (
    *(f"{name}({{x}} * 0.25)" for name in ("exp", "expm1", "tanh", "erf", "sigmoid", "sin", "cos", "tan")),
    *(f"{name}(abs({{x}}))" for name in ("sqrt", "rsqrt", "log", "log1p")),
    "({x} / 7)",
    "pow(abs({x}), 1.5)",
    "atan2(3, {x})",
)


def operand(b: Builder, *ranks: int, most_points: int = 40_000) -> tuple[list[Index], Value]:
    """The elements of an earlier tensor or a new argument, with the indices that run over them."""
    tensor = b.earlier(*ranks, most_points=most_points)
    if tensor is None:
        tensor = b.input(b.type(), [index.extent for index in b.indices(b.pick(*ranks), most_points)])
    indices = [b.index(extent) for extent in tensor.shape]
    return indices, tensor.at(*indices)


def elementwise(b: Builder) -> None:
    earlier = b.earlier(1, 2, 3, 4)
    if earlier is not None and b.chance(0.4):
        # A stencil, a reshape or a broadcast of it.
        indices = [b.index(extent) for extent in earlier.shape] if b.chance(0.6) else b.indices(b.pick(1, 2, 3), 20_000)
        value = binary(b, number(access(b, earlier, indices)), access(b, earlier, indices))
    else:
        indices, value = operand(b, 0, 1, 1, 2, 2, 2, 3, 4)
    b.define(b.shuffled(indices) if b.chance(0.3) else indices, decorate(b, value, indices, 4))


def reduction(b: Builder) -> None:
    indices, element = operand(b, 1, 2, 2, 2, 3, 4)
    kind = b.pick(*REDUCTIONS)
    inner = b.shuffled(indices)[: 1 if kind.startswith("arg") else b.pick(1, 1, 1, 2, 3)]
    outer = [index for index in indices if index not in inner]
    body = number(decorate(b, element, indices, 2))
    if len(inner) > 1 and b.chance(0.25):
        last = inner.pop()
        body = reduce(b.pick(*REDUCTIONS), ranges([last])[0], last.extent, body, may_be_empty=True)
    value = reduce(kind, ", ".join(ranges(inner)), points(inner), body, may_be_empty=True)
    reduced = b.define(outer, decorate(b, value, outer, 2))
    if b.chance(0.4):
        b.define(indices, binary(b, number(element), reduced.at(*outer)))


def ragged(b: Builder) -> None:
    """A reduction whose range depends on an outer index, or is loaded."""
    row, inner, *others = b.indices(b.pick(2, 3), 20_000)
    i, k, n = row.name, inner.name, inner.extent
    starts = b.generator.integers(n + 1, size=row.extent + 1)
    if b.chance(0.5):
        bounds = b.argument(b.pick("i64", "i32", "u16"), np.sort(starts) if b.chance(0.8) else starts, n).name
        span = b.pick(f"{bounds}[{i}] <= {k} < {bounds}[{i} + 1]", f"{k} < {bounds}[{i}]")
    else:
        band = f"max({i} - 2, 0) <= {k} < min({i} + 3, {n})"
        span = b.pick(f"{k} <= min({i}, {n - 1})", f"{i} <= {k} < {n}", f"{i} // 2 < {k} < {n}", band)
    body = number(expression(b, [row, inner, *others], 2))
    value = reduce(b.pick(*REDUCTIONS), span, n, body, may_be_empty=True)
    b.define([row, *others], decorate(b, value, [row, *others], 1))


def gather(b: Builder) -> None:
    table = b.earlier(1, 2, 3, most_points=2000) or b.input(b.type(), [i.extent + 1 for i in b.indices(2, 2000)])
    indices = [b.index(extent) for extent in table.shape]
    axis = b.random.randrange(len(indices))
    indices[axis] = b.index(b.extent(70))
    subscripts = [index.name for index in indices]
    subscripts[axis] = b.positions(indices[axis].extent, table.shape[axis], may_stray=True).at(indices[axis]).text
    value = number(table.at(*subscripts))
    if b.chance(0.3):
        bag = indices.pop(axis)
        value = reduce("sum", ranges([bag])[0], bag.extent, value)
    b.define(indices, binary(b, value, expression(b, indices, 1)) if b.chance(0.5) else value, is_result=True)


def real_function(b: Builder) -> None:
    indices, element = operand(b, 1, 2, 3)
    x = shrink(as_float(decorate(b, element, indices, 1))).text
    if b.chance(0.2):
        b.keep(b.write(indices, f"0.5 * {x} * (1 + erf({x} / sqrt(2)))"), Tolerance(32, scale=8))
    else:
        b.keep(b.write(indices, b.pick(*REAL_FUNCTIONS).format(x=x)), Tolerance(12))


def normalisation(b: Builder) -> None:
    """Softmax or layer normalisation along any axis."""
    indices, element = operand(b, 1, 2, 2, 2, 3)
    inner = b.pick(indices[-1], *indices)
    outer = [index for index in indices if index != inner]
    whole, row = (brackets([index.name for index in group]) for group in (indices, outer))
    over = brackets(ranges([inner]))
    x = shrink(as_float(element))
    if b.chance(0.5):
        top = b.write(outer, f"max{over}({x.text})")
        weights = b.write(indices, f"exp({x.text} - {top}{row})")
        total = b.write(outer, f"sum{over}({weights}{whole})")
        b.keep(b.write(indices, f"{weights}{whole} / {total}{row}"), Tolerance(64 + inner.extent))
        return
    z = b.define(indices, arithmetic(x, "+", shrink(convert(expression(b, indices, 0), x.type)))).at(*indices).text
    deviation = f"({z} - {b.write(outer, f'sum{over}({z}) / {inner.extent}')}{row})"
    variance = b.write(outer, f"sum{over}({deviation} * {deviation}) / {inner.extent}")
    b.keep(b.write(indices, f"{deviation} * rsqrt({variance}{row} + 1)"), Tolerance(64 + inner.extent, scale=8))
