"""Writes random Python functions of loops, branches, jumps and locals whose types change."""

import linecache
import math
import random

import numpy as np

TYPES = [np.float32, np.float64, np.int32, np.int64, np.uint8]


class Writer:
    """All values stay small multiples of a power of two, so that no order of operations rounds differently."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = ["def f(a, b, k, out, grid, n, scale):"]
        self.names = 0

    def pick(self, *options):
        return self.random.choice(options)

    def fresh(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    def subscript(self, indices):
        i, j = (self.pick(*indices or ["1"]) for _ in range(2))
        edges = [f"({i} + {j}) % n", f"min({i} + 2, n - 1)", f"max({i} - 1, 0)", f"({i} - 1) % n", f"{i} - 1"]
        return self.pick(i, i, i, i, f"n - 1 - {i}", f"k[{i}]", "-1", self.pick(*edges))

    def value(self, indices, locals_, depth=2):
        if depth == 0 or self.random.random() < 0.25:
            load = f"{self.pick('a', 'b', 'b', 'k')}[{self.subscript(indices)}]"
            return self.pick(load, load, load, self.pick("0", "1", "0.5", "3", "scale"), *locals_[-3:], *indices[-1:])
        x, y = (self.value(indices, locals_, depth - 1) for _ in range(2))
        return self.pick(
            f"({x} + {y})",
            f"(float({x}) - {y})",
            f"({x} * {self.pick('2', '0.5')})",
            f"{self.pick('min', 'max')}({x}, {y})",
            f"({x} if {self.condition(indices, locals_, depth - 1)} else {y})",
            f"{self.pick('abs', 'int', 'math.floor', 'np.float32')}({x})",
            f"({x} {self.pick('%', '//')} 4)",
        )

    def condition(self, indices, locals_, depth=1):
        x, y = (self.value(indices, locals_, depth) for _ in range(2))
        test = f"{x} {self.pick('<', '>', '<=', '!=')} {y}"
        on_index = f"{self.pick(*indices or ['n'])} {self.pick('% 3 == 1', '> 1', '< n - 2')}"
        return self.pick(test, test, test, on_index, f"{on_index} {self.pick('and', 'or')} {test}", f"not {x}")

    def block(self, depth, indices, locals_, own):
        """`own` are the locals that the outermost loop made: to set only those keeps its turns independent."""
        locals_, own = list(locals_), list(own)
        for _ in range(self.random.randint(1, 4)):
            self.statement(depth, indices, locals_, own)

    def statement(self, depth, indices, locals_, own):
        def line(text, deeper=0):
            self.lines.append("    " * (depth + deeper) + text)

        value = self.value(indices, locals_)
        kind = self.pick("new", "new", "set", "add", "total", "store", "store", "if", "if", "for", "for", "jump")
        if kind == "new" or (kind in ("set", "add") and not own):
            line(f"{(name := self.fresh('t'))} = {value}")
            locals_.append(name)
            own.append(name)
        elif kind == "set":
            first, second = self.pick(*own), self.pick(*own)
            line(self.pick(f"{first} = {value} % 16", f"{first}, {second} = {second}, {value} % 16"))
        elif kind == "add":
            line(f"{self.pick(*own)} += float({self.value(indices, [])})")
        elif kind == "total":
            line(self.pick(f"s += float({value})", f"m = max(m, {value})", f"counts[k[{indices[-1]}] % 4] += 1"))
        elif kind == "if" and depth < 5:
            line(f"if {self.condition(indices, locals_)}:")
            self.block(depth + 1, indices, locals_, own)
            if self.random.random() < 0.4:
                line("else:")
                self.block(depth + 1, indices, locals_, own)
        elif kind == "for" and len(indices) < 2 + (self.random.random() < 0.1):
            outer = indices[-1]
            bounds = self.pick("3", "3", "n", "n", "1, n - 1", "n - 1, -1, -5", outer, f"k[{outer}] % 5")
            line(f"for {(index := self.fresh('j'))} in range({bounds}):")
            self.block(depth + 1, [*indices, index], locals_, own)
        elif kind == "jump":
            line(f"if {self.condition(indices, locals_)}:")
            line(self.pick("continue", "break") if len(indices) > 1 else "continue", 1)
        else:
            target = self.pick(f"out[{indices[0]}]", f"grid[{indices[0]}, {indices[-1]}]")
            line(f"{target} {self.pick('=', '+=')} {value}")

    def write(self):
        self.lines += ["    s = 0", "    m = -1", "    counts = np.zeros(4, np.int32)"]
        self.lines.append(f"    for i in range({self.pick('n', 'len(a)', '1, n - 1', 'n - 1, 0, -1')}):")
        locals_, own = [], []
        for _ in range(self.random.randint(2, 5)):
            self.statement(2, ["i"], locals_, own)
        self.lines.append(f"        out[i] += {self.value(['i'], locals_)}")
        self.lines.append("    return s, m, counts")
        return "\n".join(self.lines) + "\n"


def random_function(seed, length):
    """Its text, the function and its arguments."""
    text = Writer(seed).write()
    name = f"<random function {seed}>"
    linecache.cache[name] = (0, None, text.splitlines(True), name)
    space = {"math": math, "np": np}
    exec(compile(text, name, "exec"), space)
    numbers = np.random.default_rng(seed)
    a, b = (numbers.integers(0, 24, length).astype(TYPES[position]) for position in numbers.integers(0, 5, 2))
    a = a / 4 - 2 if a.dtype.kind == "f" else a
    k = numbers.integers(0, length, length).astype(np.int32)
    return text, space["f"], (a, b, k, np.ones(length), np.ones((length, length)), length, 1.5)
