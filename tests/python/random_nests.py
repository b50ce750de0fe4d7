"""Random affine loop nests over integers, whose results no legal order can change by a bit."""

import random

import numpy as np

# Indices stay below SIDE, and subscripts within MARGIN of them or of their sums.
SIDE = 23
MARGIN = 2
EXTENT = 2 * (SIDE + MARGIN)
TENSORS = {"A": 2, "B": 2, "U": 1, "V": 1, "W": 3, "S": 0}
INDICES = "ijkl"


class Nest:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.variables = 0
        # Few tensors make many dependences, and few odd subscripts leave some of those regular.
        self.names = self.random.sample(["A", "A", "B", "U", "V", "W"], self.random.randint(1, 3))
        self.oddness = self.random.choice([0, 0, 0.1, 0.3])
        self.offsets = self.random.choice([[0], [0, 0, 0, 1, -1], [0, 1, -1, 2, -2]])
        style = self.random.choice([self.anything, self.anything, self.stencil, self.algebra])
        parameters = ", ".join(
            f"inout {name}: i32[{', '.join([str(EXTENT)] * rank or ['1'])}]" for name, rank in TENSORS.items()
        )
        self.source = f"kernel nest({parameters}, X: i32[{EXTENT}, {EXTENT}]) {{\n{style()}\n}}\n"

    def arguments(self):
        numbers = np.random.default_rng(self.random.getrandbits(32))
        shapes = [(EXTENT,) * rank or (1,) for rank in [*TENSORS.values(), 2]]
        return [numbers.integers(-99, 99, shape, dtype=np.int32) for shape in shapes]

    def step(self):
        """Tiny tiles, so that each has edges."""
        pick = self.random.choice
        text = f"polyhedral t cache {pick([16, 256, 4096])} threads {pick([1, 2, 3])}"
        for level in range(pick([0, 1, 1, 1, 2])):
            sizes = [[3, 4, 5, 8, 8], [1, 2, 3]][level]
            text += " tile" + "".join(f" {pick(sizes)}" for _ in range(pick([1, 1, 3])))
        return text

    def chance(self, probability):
        return self.random.random() < probability

    def extent(self):
        return self.random.choice([7, 13, 17, 19, SIDE])

    def outermost(self, turns, body):
        """The statement that the step names. Its second statement keeps it a loop."""
        return f"for t < {turns} {{\n{body}\nS[0] += 1\n}}"

    def subscript(self, index, indices):
        offset = MARGIN + self.random.choice(self.offsets)
        if self.chance(self.oddness):
            other = self.random.choice(indices)
            odd = [f"{index} + {other}", f"{SIDE} - {index}", f"2 * {index}", f"{index} // 2", f"{index} % 3", "3"]
            index = self.random.choice([*odd, other, f"{SIDE} + {index} - {other}", f"i64(X[{index}, 0] & 7)"])
        return f"{index} + {offset}"

    def element(self, indices, name=None):
        name = name or self.random.choice(self.names)
        rank = TENSORS.get(name, 2)
        chosen = ([indices[0]] * rank + indices)[-rank:]
        if len(indices) > rank and self.chance(0.4):
            chosen = self.random.sample(indices, rank)
        return f"{name}[{', '.join(self.subscript(index, indices) for index in chosen)}]"

    def range(self, index, indices):
        end = self.extent()
        if self.chance(0.55):
            return self.random.choice([f"{index} < {end}", f"1 <= {index} < {end}"])
        outer = self.random.choice(indices)
        window = f"max({outer} - 3, 0) <= {index} < min({outer} + 3, {end})"
        return self.random.choice([f"{index} < {outer}", f"{index} <= {outer}", f"{outer} < {index} < {end}", window])

    def value(self, indices, scalars):
        terms = []
        for _ in range(self.random.randint(1, 3)):
            if scalars and self.chance(0.4):
                terms.append(self.random.choice(scalars))
            elif len(indices) < 4 and self.chance(0.1):
                kind, inner = self.random.choice(["sum", "max"]), [*indices, "r"]
                terms.append(f"{kind}[{self.range('r', indices)}]({self.element(inner)} * {self.element(inner, 'X')})")
            else:
                terms.append(self.element(indices, "X" if self.chance(0.2) else None))
        return self.random.choice([" + ", " * ", " - 3 * "]).join(terms)

    def update(self, indices, scalars):
        target = self.random.choice(scalars) if scalars and self.chance(0.35) else self.element(indices)
        value = self.value(indices, scalars)
        operator = self.random.choice(["=", "=", "+=", "+=", "-=", "*=", "min"])
        text = f"{target} = min({target}, {value})" if operator == "min" else f"{target} {operator} {value}"
        if self.chance(0.15):
            a, b = self.random.choice(indices), self.random.choice(indices)
            condition = self.random.choice([f"{a} < {b} + 2", f"({a} + {b}) % 2 == 0", f"{a} != 4", f"X[{a}, {b}] > 0"])
            otherwise = f" else {{ {self.element(indices)} += 1 }}" if self.chance(0.3) else ""
            return f"if {condition} {{ {text} }}{otherwise}"
        return text

    def block(self, indices, scalars, room):
        lines = []
        for _ in range(self.random.randint(1, room)):
            if self.chance(0.2):
                self.variables += 1
                lines.append(f"var v{self.variables} = {self.value(indices, scalars)}")
                scalars = [*scalars, f"v{self.variables}"]
            if len(indices) < 3 and self.chance(0.75):
                index = INDICES[len(indices) - 1]
                lines.append(f"for {self.range(index, indices)} {{\n{self.block([*indices, index], scalars, 2)}\n}}")
            else:
                lines.append(self.update(indices, scalars))
        return "\n".join(lines)

    def anything(self):
        return self.outermost(self.extent(), self.block(["t"], [], 2))

    def stencil(self):
        """Sweeps in time, in place or from one tensor to another."""
        names = self.random.choice([["U"], ["U", "V"], ["A"], ["A", "B"]])
        indices = list(INDICES[: TENSORS[names[0]]])
        self.offsets, self.oddness = [0, 1, -1, self.random.choice([0, 2, -2])], self.oddness / 4
        sweeps = []
        for _ in range(self.random.randint(1, 2)):
            reads = " + 3 * ".join(self.element(indices, self.random.choice(names)) for _ in range(3))
            ranges = ", ".join(f"{self.random.randint(0, 1)} <= {index} < {self.extent()}" for index in indices)
            target = self.element(indices, self.random.choice(names))
            sweeps.append(f"for {ranges} {{ {target} {self.random.choice(['=', '-='])} {reads} }}")
        return self.outermost(self.random.choice([3, 9]), "\n".join(sweeps))

    def algebra(self):
        """Products over triangles, which may read what they write, as solves and factorisations do."""
        pick, end = self.random.choice, self.extent()
        columns = pick(["j < t", "j <= t", f"t <= j < {end}", f"j < {end}"])
        terms = pick(["k < j", "k < t", "k < min(t, j)", f"t < k < {end}", "t < k < j", f"k < {end}"])
        term = f"{pick('AAX')}[{pick(['t, k', 'k, t'])}] * {pick('AAX')}[{pick(['k, j', 'j, k'])}]"
        body = pick(
            [
                f"for {terms} {{ A[t, j] -= {term} }}\nA[t, j] *= {pick(['3', 'A[j, j]'])}",
                f"A[t, j] = 3 * A[t, j] + sum[{terms}]({term})",
                f"var s = A[t, j]\nfor {terms} {{ s = max(s, {term}) }}\nA[t, j] = s\nB[j, t] = s",
            ]
        )
        return self.outermost(end, f"for {columns} {{\n{body}\n}}")
