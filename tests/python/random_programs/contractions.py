"""Matrix products, convolutions and their relatives."""

from collections.abc import Sequence

from random_programs.builder import Builder, Index, Tensor, Tolerance, brackets, points, ranges
from random_programs.expressions import decorate
from random_programs.stages import operand
from random_programs.values import FLOATS, Value, arithmetic, choice, convert, literal, number, reduce, shrink

MOST_TERMS = 1_500_000


def contract(b: Builder, left: Value, right: Value, inner: Sequence[Index]) -> Value:
    left = number(left)
    if left.type in ("i8", "u8", "i16") and b.chance(0.85):
        left = convert(left, "i32")
    right = convert(right, left.type)
    if left.type in FLOATS:
        left, right = shrink(left, 64), shrink(right, 64)
    kind, symbol = b.pick(*[("sum", "*")] * 8, ("min", "+"), ("max", "+"), ("max", "*"), ("sum", "-"))
    term = arithmetic(left, symbol, right) if b.chance(0.7) else arithmetic(right, symbol, left)
    return reduce(kind, ", ".join(ranges(inner)), points(inner), term, may_be_empty=True)


def with_prologue(b: Builder, value: Value, indices: Sequence[Index]) -> Value:
    if b.chance(0.7):
        return value
    value = decorate(b, value, indices, 2)
    return b.define(indices, value).at(*indices) if b.chance(0.5) else value


def finish(b: Builder, indices: Sequence[Index], value: Value) -> None:
    if b.chance(0.3):
        value = b.define(indices, value).at(*indices)
    b.define(indices, decorate(b, value, indices, 2))


def contraction(b: Builder) -> None:
    if b.chance(0.15):
        own = b.indices(2, 20_000)
        left = b.input(b.pick("i8", "u8"), [index.extent for index in own]).at(*own)
    else:
        own, left = operand(b, 1, 2, 2, 2, 2, 2, 3, 3, 4, most_points=60_000)
    inner = [own[-1]] if b.chance(0.6) else b.shuffled(own)[: b.pick(1, 1, 2)]
    rows = [index for index in own if index not in inner]
    batch = rows[:1] if b.chance(0.5 if len(rows) > 1 else 0.1) else []
    columns = b.indices(b.pick(0, 1, 1, 1, 1, 1, 2), min(MOST_TERMS // points(own), 100_000 // points(rows), 600))
    other = [*batch, *inner, *columns]
    if b.chance(0.4):
        other = b.shuffled(other)
    type_ = b.pick("i8", "u8") if left.type in ("i8", "u8") else left.type
    right = b.input(type_, [index.extent for index in other]).at(*other)
    value = contract(b, with_prologue(b, left, own), with_prologue(b, right, other), inner)
    finish(b, b.shuffled(rows + columns) if b.chance(0.25) else rows + columns, value)


class Window:
    """A sliding window over a padded image, NHWC or NCHW, with one or two spatial dimensions."""

    def __init__(self, b: Builder) -> None:
        self.b = b
        self.is_channels_last = b.chance(0.6)
        image = b.earlier(3, 4, most_points=8000)
        if image is None:
            sides = [b.extent(17) + b.pick(0, 2) for _ in range(b.pick(1, 2, 2, 2))]
            channels = b.extent(33)
            shape = [*sides, channels] if self.is_channels_last else [channels, *sides]
            image = b.input(b.type(), [b.pick(1, 1, 2, 3), *(max(extent, 1) for extent in shape)])
        self.image: Tensor = image
        self.batch = b.index(image.shape[0])
        self.channel = b.index(image.shape[-1 if self.is_channels_last else 1])
        self.sides = image.shape[1:-1] if self.is_channels_last else image.shape[2:]
        self.taps: list[Index] = []
        self.places: list[Index] = []
        self.pads: list[int] = []
        self.offsets: list[str] = []  # into the padded image
        for side in self.sides:
            self._add_dimension(side)

    def _add_dimension(self, side: int) -> None:
        b = self.b
        taps, stride, dilation = b.pick(1, 2, 3, 3, 3, 5), b.pick(1, 1, 1, 2, 3), b.pick(1, 1, 1, 2)
        span = dilation * (taps - 1) + 1
        pad = max(b.pick(0, span // 2, span // 2, 1), (span - side + 1) // 2)
        tap, place = b.index(taps), b.index((side + 2 * pad - span) // stride + 1)
        step = tap.name if b.chance(0.9) else f"({taps - 1} - {tap.name})"
        self.taps.append(tap)
        self.places.append(place)
        self.pads.append(pad)
        self.offsets.append(f"{place.name} * {stride} + {step} * {dilation}")

    def arrange(self, spatial: Sequence[Index], channel: Index) -> list[Index]:
        return [self.batch, *spatial, channel] if self.is_channels_last else [self.batch, channel, *spatial]

    def _read(self, tensor: Tensor, spatial: Sequence[str]) -> Value:
        if self.is_channels_last:
            return tensor.at(self.batch, *spatial, self.channel)
        return tensor.at(self.batch, self.channel, *spatial)

    def _padded(self, offsets: Sequence[str], padding: Value) -> Value:
        places = [(f"{o} - {pad}", side) for o, pad, side in zip(offsets, self.pads, self.sides, strict=True)]
        value = self._read(self.image, [place for place, _ in places])
        spelling = self.b.random.randrange(6)
        if not any(self.pads) and spelling > 0:
            return value
        if spelling <= 1:
            return choice(value, " and ".join(f"0 <= {place} < {side}" for place, side in places), padding)
        if spelling == 2:
            return choice(padding, " or ".join(f"{place} < 0 or {place} >= {side}" for place, side in places), value)
        if spelling == 3:
            for place, side in places:
                value = choice(value, f"({place} > -1) & ({place} <= {side - 1})", padding)
            return value
        border = "clamp({0}, 0, {1} - 1)" if spelling == 4 else "({0}) % {1}"
        return self._read(self.image, [border.format(place, side) for place, side in places])

    def element(self, padding: Value) -> Value:
        if self.b.chance(0.5):
            return self._padded(self.offsets, padding)
        spatial = [self.b.index(side + 2 * pad) for side, pad in zip(self.sides, self.pads, strict=True)]
        value = self._padded([index.name for index in spatial], padding)
        return self._read(self.b.define(self.arrange(spatial, self.channel), value), self.offsets)


def convolution(b: Builder) -> None:
    window = Window(b)
    element = window.element(literal(window.image.type, 0))
    if b.chance(0.25):
        feature, inner = window.channel, window.taps
        layout = [*inner, feature] if window.is_channels_last else [feature, *inner]
    else:
        inner = [*window.taps, window.channel] if window.is_channels_last else [window.channel, *window.taps]
        feature = b.index(b.extent(min(MOST_TERMS // points([window.batch, *window.places, *inner]), 70)))
        layout = [*inner, feature] if window.is_channels_last == b.chance(0.8) else [feature, *inner]
    weights = b.input(window.image.type, [index.extent for index in layout]).at(*layout)
    finish(b, window.arrange(window.places, feature), contract(b, element, weights, inner))


def pooling(b: Builder) -> None:
    window = Window(b)
    kind, type_ = b.pick("max", "max", "min", "sum"), window.image.type
    padding = Value("-inf", type_, 0) if kind == "max" and type_ in FLOATS else literal(type_, 0)
    value = reduce(kind, ", ".join(ranges(window.taps)), points(window.taps), number(window.element(padding)))
    finish(b, window.arrange(window.places, window.channel), value)


def attention(b: Builder) -> None:
    heads, length, depth = b.pick(1, 2, 3), max(b.extent(70), 1), b.extent(33)
    type_ = b.pick("f32", "f32", "f64")
    q, k, v = (b.input(type_, (heads, length, depth), is_finite=True).name for _ in range(3))
    h, i, j, d = (Index(name, extent) for name, extent in zip("hijd", (heads, length, length, depth), strict=True))
    mask, skip = b.pick(("", ""), (" if j <= i else -inf", ""), (" if j <= i else -inf", " if j <= i else 0"))
    score = b.write([h, i, j], f"sum[d]({q}[h, i, d] * {k}[h, j, d]) / 16{mask}")
    top = b.write([h, i], f"max[j]({score}[h, i, j])")
    weights = b.write([h, i, j], f"exp({score}[h, i, j] - {top}[h, i])")
    shares = b.write([h, i, j], f"{weights}[h, i, j] / sum[k]({weights}[h, i, k])")
    output = b.write([h, i, d], f"sum[j]({shares}[h, i, j] * {v}[h, j, d]{skip})")
    b.keep(output, Tolerance(64 + 2 * length, scale=9))


def softmax_weighted(b: Builder) -> None:
    """Sums weighted by a softmax, with the scores, the mask and the division each spelt in several ways."""
    i, j, d, e = (Index(b.name("x"), max(b.extent(limit), 1)) for limit in (40, 70, 17, 17))
    rows = [Index(b.name("x"), b.pick(1, 2, 3)), i] if b.chance(0.4) else [i]
    type_ = b.pick("f32", "f32", "f64")

    def fresh(*indices: Index) -> str:
        return b.input(type_, [index.extent for index in indices], is_finite=True).at(*indices).text

    def over(kind: str, term: str) -> str:
        return f"{kind}[{j.name} < {j.extent}]({term})"

    def define(indices: Sequence[Index], text: str) -> str:
        return b.write(indices, text) + brackets([index.name for index in indices])

    score = fresh(*rows, j) if b.chance(0.25) else f"sum[{d.name}]({fresh(*rows, d)} * {fresh(*rows[:-1], j, d)}) / 16"
    if b.chance(0.25):
        score += f" + {fresh(i, j)}"
    # The last two hide the whole of some rows, which are then NaN.
    masks = (
        "{j} <= {i}",
        "{j} <= {i} + 5",
        "{j} >= {i} % 2",
        "({i} + {j}) % 3 != 1",
        "{i} - 4 < {j} <= {i}",
        "{j} < {i}",
    )
    mask = b.pick(*masks).format(i=i.name, j=j.name) if b.chance(0.6) else None
    score = define([*rows, j], f"{score} if {mask} else -inf" if mask else score)
    weight = f"exp({score} - {define(rows, over('max', score))})"
    if b.chance(0.7):
        weight = define([*rows, j], weight)
    total = define(rows, over("sum", weight))
    columns = [e] if b.chance(0.8) else []
    value = fresh(*rows[:-1], j, *columns) + (f" if {mask} else 0" if mask and b.chance(0.5) else "")
    if b.chance(0.5):
        text = f"{over('sum', f'{weight} * {value}')} / {total}"
    else:
        text = over("sum", f"{define([*rows, j], f'{weight} / {total}')} * {value}")
    b.keep(b.write([*rows, *columns], text), Tolerance(64 + 2 * j.extent, scale=9))


def matrix_product(b: Builder, types: Sequence[str] = ("f16", "f16", "bf16", "i8", "f32")) -> None:
    """Large enough for several tiles of a matrix instruction."""
    i, j, k = (b.index(b.pick(24, 33, 47, 65, 72)) for _ in range(3))
    type_ = b.pick(*types)
    factors = [b.input(type_, [x.extent for x in own]).at(*own) for own in (b.shuffled([i, k]), b.shuffled([k, j]))]
    left, right = (convert(factor, "f32" if type_ in FLOATS else "i32") for factor in factors)
    b.define([i, j], decorate(b, reduce("sum", k.name, k.extent, arithmetic(left, "*", right)), [i, j], 1))
