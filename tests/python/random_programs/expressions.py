"""Random subscripts, conditions and expressions of the indices in scope."""

from collections.abc import Sequence

from random_programs.builder import Builder, Index, Tensor
from random_programs.values import (
    FLOATS,
    SIGNED,
    TYPES,
    Value,
    arithmetic,
    choice,
    convert,
    largest,
    literal,
    number,
    result,
    shrink,
)

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


def subscript(b: Builder, extent: int, indices: Sequence[Index], guards: list[str]) -> str:
    """A subscript into a dimension that is not empty; it is in range once `guards` hold."""
    if not indices or b.chance(0.05):
        return str(b.random.randrange(extent))
    matching = [index for index in indices if index.extent == extent]
    index = b.pick(*matching) if matching and b.chance(0.85) else b.pick(*indices)
    i, other, last = index.name, b.pick(*indices).name, max(index.extent - 1, 0)
    if last < extent and b.chance(0.8):
        step = b.random.randint(1, max((extent - 1) // max(last, 1), 1))
        offset = b.random.randint(0, extent - 1 - step * last)
        return i if b.chance(0.6) else b.pick(f"{extent - 1} - {i}", f"{step} * {i} + {offset}", f"{offset} + {i}")
    loose = b.pick(f"{i} - 1", f"{i} + 2", f"{i} + {other}", f"{i} - {other}", f"3 * {i} + {other} - 4")
    form = b.random.randrange(6)
    if form <= 1:
        guards.append(f"0 <= {loose} < {extent}")
        return loose
    if form == 2:
        return b.pick(f"clamp({loose}, 0, {extent - 1})", f"min(abs({loose}), {extent - 1})")
    if form == 3:
        return f"{i} // {last // extent + b.pick(1, 1, 2)}"
    if form == 4:
        return b.pick(f"({loose}) % {extent}", f"({loose}) // {b.pick(2, 3, 8)} % {extent}")
    return b.positions(index.extent, extent).at(index).text


def access(b: Builder, tensor: Tensor, indices: Sequence[Index]) -> Value:
    guards: list[str] = []
    value = tensor.at(*(subscript(b, extent, indices, guards) for extent in tensor.shape))
    if not guards:
        return value
    padding = literal(tensor.type, b.pick(0, 0, 1))
    guard = " and ".join(guards)
    return choice(value, guard, padding) if b.chance(0.7) else choice(padding, f"not ({guard})", value)


def leaf(b: Builder, indices: Sequence[Index]) -> Value:
    if indices and b.chance(0.08):
        index = b.pick(*indices)
        return Value(index.name, "i64", index.extent)
    filled = [tensor for tensor in b.tensors if 0 not in tensor.shape]
    if filled and b.chance(0.45):
        return access(b, b.pick(filled[-1], *filled), indices)
    used = [index for index in indices if b.chance(0.75)]
    if b.chance(0.25):
        used = b.shuffled(used)
    if b.chance(0.8):
        return b.input(b.type(), [index.extent for index in used]).at(*used)
    shape = [b.pick(index.extent + 2, 2 * index.extent + 1, index.extent // 2 + 1) for index in used[:2]]
    return access(b, b.input(b.type(), shape), indices)


def condition(b: Builder, indices: Sequence[Index], depth: int) -> str:
    form = b.random.randrange(6)
    if form == 0 and depth > 0:
        first, second = (condition(b, indices, depth - 1) for _ in range(2))
        return f"({b.pick('', 'not ')}{first} {b.pick('and', 'or', '&', '|', '^')} {second})"
    if form <= 2 and indices:
        index = b.pick(*indices)
        left = b.pick(index.name, index.name, f"{index.name} % 3")
        return f"({left} {b.pick(*COMPARISONS)} {b.pick(b.pick(*indices).name, str(index.extent // 2), '1')})"
    value = number(expression(b, indices, depth - 1))
    if value.type in FLOATS and b.chance(0.15):
        return f"{b.pick('isnan', 'isinf')}({value.text})"
    other = convert(leaf(b, indices), value.type).text if b.chance(0.5) else str(b.pick(0, 1, 2))
    return f"({value.text} {b.pick(*COMPARISONS)} {other})"


def unary(b: Builder, a: Value) -> Value:
    form = b.random.randrange(7)
    if form == 0:
        return result(f"(-{a.text})", a.type, a.bound, may_be_negative=True)
    if form == 1:
        return Value(b.pick(f"abs({a.text})", f"max({a.text}, 0)", f"clamp({a.text}, 1, 5)"), a.type, max(a.bound, 5))
    if form == 2:
        return convert(a, b.pick(*TYPES))
    if form == 3:
        divisor = b.pick(2, 3, 4, 7, *((-2, -5) if a.type in SIGNED + FLOATS else ()))
        return Value(f"({a.text} {b.pick('//', '%')} {divisor})", a.type, max(a.bound, 7))
    if form == 4 and a.type in FLOATS:
        return Value(f"{b.pick('floor', 'ceil', 'round')}({a.text} {b.pick('/ 3', '* 0.5', '/ 4')})", a.type, a.bound)
    if form == 4:
        text = b.pick(f"(~{a.text})", f"({a.text} << 3)", f"({a.text} >> 1)", f"({a.text} ** 2)")
        return Value(text, a.type, largest(a.type))
    factor = b.pick(1, 2, 3)
    return arithmetic(a, b.pick("+", "-", "*"), Value(str(factor), a.type, factor))


def binary(b: Builder, left: Value, right: Value) -> Value:
    if left.type in ("f32", "f64") and right.type != "f64" and b.chance(0.5):
        # Promotion does the cast.
        right = shrink(right, 2048)
        right = Value(right.text, left.type, right.bound)
    right = convert(right, left.type)
    if left.type not in FLOATS and b.chance(0.3):
        symbol = b.pick("&", "|", "^", "//", "%", "<<", ">>")
        return Value(f"({left.text} {symbol} {right.text})", left.type, largest(left.type))
    if b.chance(0.2):
        return Value(f"{b.pick('min', 'max')}({left.text}, {right.text})", left.type, max(left.bound, right.bound))
    return arithmetic(left, b.pick("+", "+", "-", "*", "*"), right)


def decorate(b: Builder, value: Value, indices: Sequence[Index], depth: int) -> Value:
    """`value` with up to `depth` more operations on it."""
    for level in range(b.random.randint(0, max(depth, 0))):
        form = b.random.randrange(7)
        if form <= 1:
            value = unary(b, number(value))
        elif form == 2:
            other = convert(leaf(b, indices), value.type) if b.chance(0.5) else literal(value.type, 0)
            value = choice(value, condition(b, indices, level), other)
        else:
            value = binary(b, number(value), expression(b, indices, level))
    return value


def expression(b: Builder, indices: Sequence[Index], depth: int) -> Value:
    if depth > 0 and b.chance(0.05):
        return Value(condition(b, indices, depth), "bool", 1)
    return decorate(b, leaf(b, indices), indices, depth)
