"""Writes random schedules for any kernel, learning the names of its parts from the hints of refused steps."""

import random
import re

import tilewright as tw

FACTORS = (1, 2, 2, 3, 3, 4, 5, 7, 8, 16)
FORM_WEIGHTS = {
    "split {axis} by {factor} as {name}": 4,
    "split {neighbours} by {factor} as {name}": 3,
    "parallel {loops}": 3,
    "fuse {axes} as {name}": 2,
    "unfuse {axis} by {factor} as {name}": 1.5,
    "reorder {axes}": 2,
    "vectorize {axis} by {lanes}": 4,
    "unroll {axis} by {count}": 2,
    "stage {operand} as {name}": 1,
    "stage {operand} as {name} layout {layout}": 3,
    "accumulate {op} as {name}": 1,
    "factor {axis} by {factor} as {name}": 2,
    "overlay {operand}": 1,
    "pair {axis}": 1,
    "prefetch {operand} along {along} by {factor}": 1.5,
    "stream {op}": 0.7,
}


class RandomSteps:
    """`call(schedule)` must run the kernel. Each refusal is checked, and the refused step is left out."""

    def __init__(self, call, seed):
        self.call = call
        self.random = random.Random(seed)
        self.steps = []

    def refusal(self, *steps):
        """The error for the first of `steps` that is refused. The last must be, so that no code is generated."""
        lines = [*self.steps, *steps]
        try:
            self.call("\n".join(lines))
        except tw.Error as error:
            refusal = error
        assert refusal.code == "schedule", "\n".join([*lines, str(refusal)])
        assert len(self.steps) < refusal.line <= len(lines), refusal
        assert refusal.hint, refusal
        return refusal

    def choices(self, step):
        hint = self.refusal(step).hint
        names = hint.removeprefix("choose from ").split(", ") if hint.startswith("choose from ") else []
        return [name for name in names if name != "..."] or ["?"]

    def axes(self, op):
        return self.choices(f"pair {op}.?")

    def some(self, names, least):
        count = self.random.randint(min(least, len(names)), min(3, len(names)))
        if self.random.random() < 0.3:
            return self.random.sample(names, count)
        start = self.random.randint(0, len(names) - count)
        return names[start : start + count]

    def layout(self, axes):
        axes, digits = self.random.sample(axes, len(axes)), []
        while axes:
            axis, factor, kind = axes.pop(), self.random.choice(FACTORS), self.random.random()
            if kind < 0.3:
                digits += [f"{axis}/{factor}", f"{axis}%{factor}"]
            elif kind < 0.45 and axes:
                stride, step = self.random.choice(("", "", "2*")), self.random.choice(("+", "+", "-", "+2*"))
                digits.append(f"{stride}{axis}{step}{axes.pop()}")
            elif kind < 0.95:
                digits.append(axis)
        self.random.shuffle(digits)
        return " ".join(digits)

    def neighbours(self):
        position = self.random.randrange(3)
        return " ".join(f"{op}.{(self.axes(op) * 3)[position]}" for op in self.some(self.choices("stream ?"), 2))

    def draw(self):
        pick = self.random.choice
        form = self.random.choices(list(FORM_WEIGHTS), list(FORM_WEIGHTS.values()))[0]
        op = pick(self.choices("stream ?"))
        parts = {
            "op": lambda: op,
            "axis": lambda: f"{op}.{pick(self.axes(op))}",
            "axes": lambda: " ".join(f"{op}.{axis}" for axis in self.some(self.axes(op), 2)),
            "neighbours": self.neighbours,
            "operand": lambda: f"{op}.{pick(self.choices(f'stage {op}.? as probe'))}",
            "layout": lambda: self.layout(self.axes(op)),
            "loops": lambda: " ".join(self.some(self.choices("parallel ?"), 1)),
            "along": lambda: pick(self.axes(op) + self.choices("parallel ?")),
            "factor": lambda: pick(FACTORS),
            "lanes": lambda: pick((2, 3, 4, 8, 8, 16, 32)),
            "count": lambda: pick((2, 2, 3, 4)),
            "name": lambda: f"new{len(self.steps)}",
        }
        return re.sub(r"{(\w+)}", lambda field: str(parts[field[1]]()), form)

    def write(self):
        for _ in range(self.random.choice((6, 12, 24))):
            step = self.draw()
            if self.refusal(step, "?").line > len(self.steps) + 1:
                self.steps.append(step)
        return "\n".join(self.steps)
