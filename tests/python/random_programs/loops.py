"""Statements that update tensors: scatters, and loop nests with `var`s and `if`s."""

from collections.abc import Sequence

from random_programs.builder import Builder, Index, Tensor, brackets, points, ranges
from random_programs.expressions import condition, expression, subscript
from random_programs.values import EXACT, FLOATS, HALVES, SMALL, Value, convert, largest, shrink

# With at most this many iterations and a few small updates in each, no float total passes EXACT.
MOST_ITERATIONS = 6000


def can_accumulate(type_: str) -> bool:
    return type_ != "bool" and type_ not in HALVES


def accumulator_type(b: Builder) -> str:
    type_ = b.type()
    return type_ if can_accumulate(type_) else "f32"


def worst_bound(type_: str) -> int:
    return EXACT if type_ in FLOATS else largest(type_)


def target(b: Builder) -> Tensor:
    """A tensor to update, which ends up as a result or is an `inout`."""
    tensor = b.earlier(1, 2, 3, most_points=MOST_ITERATIONS)
    if tensor is not None and can_accumulate(tensor.type) and tensor.bound <= EXACT // 2:
        b.keep(tensor.name)
    else:
        indices = [b.index(index.extent + 1) for index in b.indices(b.pick(1, 2, 2), 2000)]
        type_ = accumulator_type(b)
        if b.chance(0.5):
            tensor = b.input(type_, [index.extent for index in indices], is_inout=True)
        else:
            tensor = b.define(indices, term(b, indices, type_), is_result=True)
    tensor.bound = worst_bound(tensor.type)
    return tensor


def term(b: Builder, indices: Sequence[Index], type_: str) -> Value:
    return shrink(convert(expression(b, indices, 2), type_), SMALL)


def update(b: Builder, element: str, indices: Sequence[Index], type_: str) -> str:
    value = term(b, indices, type_).text
    if b.chance(0.12):
        return f"{element} = {b.pick('min', 'max')}({element}, {value})"
    return f"{element} {b.pick('=', '+=', '+=', '-=', '+=' if type_ in FLOATS else '*=')} {value}"


def scatter(b: Builder, stores: bool = False) -> None:
    tensor = target(b)
    indices = [b.index(extent) for extent in tensor.shape]
    axis = b.random.randrange(len(indices))
    indices[axis] = b.index(b.extent(MOST_ITERATIONS * tensor.shape[axis] // points(indices)))
    subscripts = [index.name for index in indices]
    subscripts[axis] = b.positions(indices[axis].extent, tensor.shape[axis], may_stray=True).at(indices[axis]).text
    element = tensor.at(*subscripts).text
    statement = (
        f"{element} = {term(b, indices, tensor.type).text}" if stores else update(b, element, indices, tensor.type)
    )
    b.lines.append(f"for {', '.join(ranges(b.shuffled(indices)))} {{ {statement} }}")


def loop_range(b: Builder, index: Index, outer: Sequence[Index]) -> str:
    i, n = index.name, index.extent
    if b.chance(0.6) or not outer:
        return b.pick(f"{i} < {n}", f"{i} < {n}", f"1 <= {i} < {n}", f"0 < {i} <= {n - 2}")
    other = b.pick(*outer)
    if b.chance(0.25):
        return f"{i} < {b.positions(other.extent, n + 1).at(other).text}"
    return b.pick(f"{other.name} <= {i} < {n}", f"{i} < min({other.name}, {n})")


def block(b: Builder, targets: list[Tensor], outer: list[Index], inner: list[Index], depth: int) -> list[str]:
    """Statements inside the loops over `outer`, with loops over `inner` somewhere among them."""
    lines = []
    local = None
    if outer and b.chance(0.35):
        type_ = accumulator_type(b)
        local = Tensor(b.name("s"), type_, (), worst_bound(type_))
        lines.append(f"var {local.name} = {term(b, outer, type_).text}")
        b.tensors.append(local)
    writable = [*targets, local] if local else targets
    for _ in range(b.pick(1, 1, 2)):
        if inner and (not outer or b.chance(0.8)):
            body = block(b, writable, [*outer, inner[0]], inner[1:], depth)
            lines += [f"for {loop_range(b, inner[0], outer)} {{", *body, "}"]
        elif depth > 0 and b.chance(0.3):
            lines += [f"if {condition(b, outer, 1)} {{", *block(b, writable, outer, inner, depth - 1)]
            lines += ["} else {", *block(b, writable, outer, [], 0), "}"] if b.chance(0.5) else ["}"]
        else:
            tensor = b.pick(*writable)
            lines.append(guarded(b, tensor, outer, None))
    if local:
        lines.append(guarded(b, targets[0], outer, local.at()))
        b.tensors.remove(local)
    return [f"  {line}" for line in lines] if outer else lines


def guarded(b: Builder, tensor: Tensor, indices: Sequence[Index], value: Value | None) -> str:
    """An update of some element, by `value` or by a random one."""
    guards: list[str] = []
    element = tensor.name + brackets([subscript(b, extent, indices, guards) for extent in tensor.shape])
    if value is None:
        statement = update(b, element, indices, tensor.type)
    else:
        statement = f"{element} += {shrink(convert(value, tensor.type)).text}"
    return f"if {' and '.join(guards)} {{ {statement} }}" if guards else statement


def loop_nest(b: Builder) -> None:
    targets = [target(b) for _ in range(b.pick(1, 1, 2))]
    indices = [b.index(extent) for extent in targets[0].shape]
    if len(indices) < 3 and b.chance(0.5):
        indices.append(b.index(b.extent(min(MOST_ITERATIONS // points(indices), 9))))
    b.lines += block(b, targets, [], b.shuffled(indices) if b.chance(0.5) else indices, 1)


def product_as_loops(b: Builder) -> None:
    i, j, k = b.indices(3, 100_000)
    type_ = accumulator_type(b)
    left, right = b.input(type_, (i.extent, k.extent)).at(i, k), b.input(type_, (k.extent, j.extent)).at(k, j)
    total = b.input(type_, (i.extent, j.extent), is_inout=True)
    total.bound = worst_bound(type_)
    loops = ", ".join(ranges(b.shuffled([i, j, k])))
    b.lines.append(f"for {loops} {{ {total.at(i, j).text} += {left.text} * {right.text} }}")
