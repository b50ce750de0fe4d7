"""Loop nests whose bounds and subscripts are affine and whose iterations do depend on each other."""

from collections.abc import Sequence

from random_programs.builder import Builder, Tensor
from random_programs.values import EXACT, FLOATS, Value, largest

# Every loop stays this far from both ends of every dimension.
MARGIN = 2


class Nest:
    """Triangular and imperfect loops that sweep over a few square arrays."""

    def __init__(self, b: Builder) -> None:
        self.b = b
        self.type = b.pick("i32", "i32", "i64", "f32", "f64")
        self.depth = b.pick(1, 2, 2, 2, 3)
        self.end = MARGIN + b.pick(*((5, 7, 9, 13) if self.depth == 3 else (5, 7, 11, 19, 37)))
        side = self.end + MARGIN
        ranks = [min(self.depth, 2), *(b.pick(1, 2, 2) for _ in range(b.pick(0, 1, 1, 2)))]
        self.written = [b.input(self.type, [side] * rank, is_inout=True, is_finite=True) for rank in ranks]
        self.constant = b.input(self.type, [side] * 2, is_finite=True)
        for tensor in self.written:
            tensor.bound = EXACT if self.type in FLOATS else largest(self.type)

    def write(self) -> list[str]:
        b = self.b
        lines = [line for _ in range(b.pick(1, 1, 2)) for line in self.loop([], [])]
        if b.chance(0.3):
            lines = [f"for 0 <= {b.name('t')} < {b.pick(2, 3, 5)} {{", *indented(lines), "}"]
        return lines

    def span(self, index: str, outer: Sequence[str]) -> str:
        if not outer or self.b.chance(0.65):
            return f"{MARGIN} <= {index} < {self.end}"
        other = self.b.pick(*outer)
        low, high = self.b.pick(
            (MARGIN, other), (MARGIN, f"{other} + 1"), (other, self.end), (f"{other} + 1", self.end)
        )
        return f"{low} <= {index} < {high}"

    def loop(self, outer: list[str], scalars: list[str]) -> list[str]:
        b, index = self.b, self.b.name("x")
        indices, body = [*outer, index], []
        is_innermost = len(indices) == self.depth
        local = b.name("s") if b.chance(0.15) else None
        if local:
            body.append(f"var {local} = {self.value(indices, scalars)}")
            scalars = [*scalars, local]
        parts = b.shuffled([is_innermost, *(is_innermost or b.chance(0.6) for _ in range(b.pick(0, 0, 0, 1, 1, 2)))])
        for is_statement in parts:
            body += self.statement(indices, scalars) if is_statement else self.loop(indices, scalars)
        if local:
            body.append(f"{self.element(b.pick(*self.written), indices)} = {self.bounded(local)}")
        return [f"for {self.span(index, outer)} {{", *indented(body), "}"]

    def element(self, tensor: Tensor, indices: Sequence[str], offsets: Sequence[int] = (0,)) -> str:
        b, rank = self.b, len(tensor.shape)
        chosen = list(indices[-rank:]) if b.chance(0.6) else b.shuffled(indices)[:rank]
        chosen += [b.pick(*indices, str(MARGIN)) for _ in range(rank - len(chosen))]
        if b.chance(0.05):
            chosen[0] = f"{self.end + MARGIN - 1} - {chosen[0]}"
        return tensor.at(*(f"{i} + {b.pick(*offsets)}".removesuffix(" + 0") for i in chosen)).text

    def operand(self, indices: Sequence[str], scalars: Sequence[str]) -> str:
        if scalars and self.b.chance(0.3):
            return self.b.pick(*scalars)
        return self.element(self.b.pick(*self.written, self.constant), indices, (0, 0, 0, 0, -1, -1, 1, -2, 2))

    def bounded(self, text: str) -> str:
        """Integers may wrap, but floats must stay exact."""
        return f"({text}) % 13" if self.type in FLOATS else text

    def value(self, indices: Sequence[str], scalars: Sequence[str]) -> str:
        terms = [f"{weight} * {self.operand(indices, scalars)}" for weight in (3, 5, -1)[: self.b.pick(1, 2, 2, 3)]]
        return self.bounded(" + ".join(terms))

    def statement(self, indices: Sequence[str], scalars: Sequence[str]) -> list[str]:
        b = self.b
        target = b.pick(*scalars) if scalars and b.chance(0.5) else self.element(b.pick(*self.written), indices)
        if b.chance(0.5):
            line = f"{target} = {self.value(indices, scalars)}"
        elif b.chance(0.3):
            factors = [self.element(self.constant, indices) for _ in range(2)]
            if self.type not in FLOATS:
                factors = [b.pick(factor, self.operand(indices, [])) for factor in factors]
            line = f"{target} {b.pick('+=', '-=')} {' * '.join(factors)}"
        elif b.chance(0.2):
            k = b.name("x")
            line = f"{target} -= sum[{self.span(k, indices)}]({self.value([*indices, k], [])})"
        else:
            line = f"{target} += {self.value(indices, scalars)}"
        if b.chance(0.9):
            return [line]
        i, j = b.pick(*indices), b.pick(*indices, "4")
        return [f"if {b.pick(f'{i} != {j}', f'{i} >= {j}', f'({i} + {j}) % 3 == 0')} {{", f"  {line}", "}"]


def indented(lines: Sequence[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def affine_nest(b: Builder) -> None:
    b.lines += Nest(b).write()


def stencil_chain(b: Builder) -> None:
    """Definitions that each read a neighbourhood of the one before."""
    type_ = b.pick("f32", "f32", "i32", "f64")
    tensor = b.input(type_, [b.extent(25) + 8 for _ in range(b.pick(1, 2, 2))])
    for _ in range(b.pick(2, 2, 3)):
        reach = [b.pick(0, 1, 2) for _ in tensor.shape]
        stride = b.pick(1, 1, 1, 1, 2)
        indices = [b.index(max((n - r - 1) // stride + 1, 0)) for n, r in zip(tensor.shape, reach, strict=True)]
        taps = []
        for _ in range(b.pick(2, 3)):
            places = [f"{stride} * {i.name} + {b.random.randint(0, r)}" for i, r in zip(indices, reach, strict=True)]
            if b.chance(0.2):
                places[0] = f"clamp({indices[0].name} - 1, 0, {tensor.shape[0] - 1})"
            taps.append(f"{b.pick(1, 2, -3)} * {tensor.at(*places).text}")
        tensor = b.define(indices, Value(" + ".join(taps), type_, 9 * tensor.bound))
