"""Random kernels in `f64` that are smooth almost everywhere and whose values stay moderate."""

import random
from dataclasses import dataclass

from gradients import Case

UNARY = (
    *(f"{name}({{0}})" for name in ("tanh", "sin", "cos", "erf", "sigmoid", "abs", "-")),
    *(f"{name}(1.5 + sin({{0}}))" for name in ("sqrt", "rsqrt", "log", "log1p", "exp", "expm1")),
    "max({0}, 0.125)",
    "tan(tanh({0}))",
    "({0} * 0.5)",
)
BINARY = (
    *(f"({{0}} {symbol} {{1}})" for symbol in "++-***"),
    "({0} / (2 + cos({1})))",
    "min({0}, {1} + 0.3)",
    "atan2({0}, 1.5 + sin({1}))",
    "pow(1.5 + sin({0}), tanh({1}))",
    "({0} * {1} if {0} > 0.2 else {1})",
)


@dataclass(frozen=True)
class Span:
    """An index, or a dimension, with its extent as written and as a number."""

    name: str
    extent: str
    count: int


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.sizes = {name: self.random.randint(2, 6) for name in ("L", "M", "N")}
        self.names = 0
        self.stride = self.random.randint(1, 3)
        self.tensors = {"A": [Span("", name, count) for name, count in self.sizes.items()]}
        self.tensors |= {name: self.spans(0, 2) for name in "BC"}

    def spans(self, least, most):
        choices = [*self.sizes.items(), ("3", 3), ("2 * M", 2 * self.sizes["M"]), ("N + 1", self.sizes["N"] + 1)]
        self.names += most
        count = self.random.randint(least, most)
        return [Span(f"x{self.names - each}", *self.random.choice(choices)) for each in range(count)]

    def subscript(self, dimension, scope, guards):
        if not scope:
            return self.random.choice(["0", f"{dimension.extent} - 1"])
        i, j = self.random.choice(scope), self.random.choice(scope)
        fitting = [index for index in scope if index.count <= dimension.count]
        if fitting and self.random.random() < 0.5:
            return self.random.choice(fitting).name
        text = self.random.choice(
            [
                f"{i.name} + {j.name} - 1",
                f"{i.name} - {j.name}",
                f"{self.random.randint(2, 3)} * {i.name} + {j.name} - {self.random.randint(-1, 2)}",
                f"S * {i.name} + {j.name}",
                f"2 * {i.name} + 3 * {j.name}",
                f"{i.name} * ({j.extent}) + {j.name}",
                f"{dimension.extent} - 1 - S * {i.name}",
                f"{i.name} // 2 + {j.name}",
                f"{i.name} % 3",
                f"{i.name} // S",
                f"{i.name} * {j.name}",
                f"I[{i.name}] - {j.name}",
            ]
        )
        if self.random.random() < 0.15:
            return self.random.choice([f"({text}) % ({dimension.extent})", f"clamp({text}, 0, {dimension.extent} - 1)"])
        guards.append(f"0 <= {text} < {dimension.extent}")
        return text

    def element(self, scope, guards, name=None):
        name = name or self.random.choice([*self.tensors, list(self.tensors)[-1]])
        subscripts = [self.subscript(dimension, scope, guards) for dimension in self.tensors[name]]
        return name + (f"[{', '.join(subscripts)}]" if subscripts else "")

    def reduction(self, scope, depth):
        inner = self.spans(1, 2)
        ranges = [f"{index.name} < {index.extent}" for index in inner]
        if scope and self.random.random() < 0.3:
            outer, last = self.random.choice(scope).name, inner[-1]
            begin = self.random.choice(["1", f"min({outer}, {last.extent} - 1)", f"I[{outer}] % 2"])
            ranges[-1] = f"{begin} <= {ranges[-1]}"
        kind = self.random.choice(["sum", "sum", "sum", "max", "min", "prod", "product"])
        if kind == "product":
            guards = []
            term = guarded(
                f"{self.element(scope + inner, guards)} * {self.element(scope + inner, guards)}", guards, "0"
            )
            return f"(sum[{', '.join(ranges)}]({term}) / 4)"
        term = self.expression(scope + inner, depth)
        term = {"sum": f"{term} / 4", "prod": f"1 + tanh({term}) / 8"}.get(kind, term)
        return f"{kind}[{', '.join(ranges)}]({term})"

    def expression(self, scope, depth):
        roll = self.random.random()
        if depth == 0 or roll < 0.15:
            guards = []
            return guarded(self.element(scope, guards), guards, "0.75")
        if roll < 0.45 and len(scope) < 4:
            return self.reduction(scope, depth - 1)
        form = self.random.choice(UNARY if roll < 0.65 else BINARY)
        return form.format(self.expression(scope, depth - 1), self.expression(scope, depth - 1))

    def statements(self, name):
        indices = self.spans(0, 2)
        ranges = ", ".join(f"{index.name} < {index.extent}" for index in indices)
        text = f"  {name}{f'[{ranges}]' if ranges else ''} = {self.expression(indices, self.random.randint(1, 3))}\n"
        loop, guards = self.spans(1, 2), []
        term = self.expression(loop, 1)
        self.tensors[name] = indices
        if self.random.random() < 0.2:
            update = f"{self.element(loop, guards, name)} {self.random.choice('+-')}= {term}"
            ranges = ", ".join(f"{index.name} < {index.extent}" for index in loop)
            text += f"  for {ranges} {{ if {' and '.join(guards) or 'true'} {{ {update} }} }}\n"
        return text


def guarded(value, guards, otherwise):
    return f"({value} if {' and '.join(guards)} else {otherwise})" if guards else value


def generate(seed):
    writer = Writer(seed)
    inputs = dict(writer.tensors)
    parameters = [
        f"{name}: f64" + (f"[{', '.join(span.extent for span in shape)}]" if shape else "")
        for name, shape in inputs.items()
    ]
    names = [f"T{number}" for number in range(writer.random.randint(1, 3))]
    body = "".join(writer.statements(name) for name in names)
    results = [name for name in names if name == names[-1] or writer.random.random() < 0.4]
    text = f"kernel f({', '.join(parameters)}, I: i64[U], S: size) -> ({', '.join(results)}) {{\n{body}}}\n"
    shapes = ["x".join(str(span.count) for span in shape) or "-" for shape in inputs.values()]
    return Case(text, "f", f"{' '.join(shapes)} 12<6 S={writer.stride}")
