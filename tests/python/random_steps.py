"""Writes random schedules for any kernel, learning the names of its parts from the hints of refused steps."""

import random
import re

import tilewright as tw

FACTORS = (1, 2, 2, 3, 3, 4, 5, 7, 8, 16)
COMMON_FORMS = {
    "split {axis} by {factor} as {name}": 4,
    "split {neighbours} by {factor} as {name}": 3,
    "parallel {loops}": 3,
    "fuse {axes} as {name}": 2,
    "unfuse {axis} by {factor} as {name}": 1.5,
    "reorder {axes}": 2,
    "vectorize {axis} by {lanes}": 4,
    "unroll {axis} by {count}": 2,
    "cache_read {operand} as {name}": 1,
    "cache_read {operand} as {name} layout {layout}": 3,
    "cache_write {op} as {name}": 1,
    "factor {axis} by {factor} as {name}": 2,
    "overlay {operand}": 1,
}
CPU_FORMS = COMMON_FORMS | {
    "pair {axis}": 1,
    "prefetch {operand} along {along} by {factor}": 1.5,
    "stream {op}": 0.7,
}
GPU_FORMS = COMMON_FORMS | {
    "spread {axis} over {threads}": 8,
    "{alike}": 4,
    "keep {operand} as {name}": 2,
    "{everywhere}": 10,
    "split {axis} by {factor} as {name}\nparallel {name}": 2,
    "split {neighbours} by {factor} as {name}\nparallel {name}": 3,
    "split {axis} by {factor} as {name}\nbind {name} to threads": 0.7,
    "persist {loops}": 0.7,
    "group {loops} by {count}": 0.7,
}


class RandomSteps:
    """`call(schedule)` must run the kernel. Each refusal is checked, and the refused step is left out."""

    def __init__(self, call, seed, forms=CPU_FORMS, indices=("k",)):
        self.call = call
        self.forms = forms
        self.indices = indices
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
        return self.choices(f"unroll {op}.? by 1")

    def loops(self):
        return [name for name in self.choices("parallel ?") if "." not in name] or ["?"]

    def ops(self):
        return self.choices("cache_write ? as probe")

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
        return " ".join(f"{op}.{(self.axes(op) * 3)[position]}" for op in self.some(self.ops(), 2))

    def alike(self):
        """Steps that share an axis of neighbouring operations in one way, which can leave their data in registers."""
        pick = self.random.choice
        lanes, threads, count = pick((1, 1, 2, 4)), pick((1, 2, 3, 4, 8, 32)), pick((1, 2, 16))
        position = self.random.randrange(-2, 1)
        axes = [f"{op}.{(self.axes(op) * 2)[position]}" for op in self.ops()[:8]]
        return "\n".join(f"vectorize {a} by {lanes}\nspread {a} over {threads}\nunroll {a} by {count}" for a in axes)

    def everywhere(self):
        """A step that suits few statements, tried on each."""
        pick, name = self.random.choice, f"new{len(self.steps)}"
        factor, index = pick(FACTORS), pick(self.indices)
        if self.random.random() < 0.3:
            then = pick(("parallel {new}", "bind {old} to threads", "parallel {new}\nbind {old} to threads"))
            form, olds = f"batch {{old}} by {factor} as {{new}}\n{then}", self.loops()
        else:
            forms = ("inline {old}", "atomic {old}", "atomic {old}\nprivatize {old} as {new}", "elect {old} as {new}")
            form, olds = pick((*forms, f"interleave {{old}}.{index} by {factor} as {{new}}")), self.ops()
        return "\n".join(form.format(old=old, new=f"{name}_{turn}") for turn, old in enumerate(olds))

    def draw(self):
        pick = self.random.choice
        form = self.random.choices(list(self.forms), list(self.forms.values()))[0]
        op = pick(self.ops())
        parts = {
            "op": lambda: op,
            "axis": lambda: f"{op}.{pick(self.axes(op))}",
            "axes": lambda: " ".join(f"{op}.{axis}" for axis in self.some(self.axes(op), 2)),
            "neighbours": self.neighbours,
            "operand": lambda: f"{op}.{pick(self.choices(f'cache_read {op}.? as probe'))}",
            "layout": lambda: self.layout(self.axes(op)),
            "loops": lambda: " ".join(self.some(self.loops(), 1)),
            "along": lambda: pick(self.axes(op) + self.loops()),
            "factor": lambda: pick(FACTORS),
            "lanes": lambda: pick((2, 3, 4, 8, 8, 16, 32)),
            "threads": lambda: pick((2, 3, 4, 4, 6, 8, 16, 32, 64)),
            "alike": self.alike,
            "everywhere": self.everywhere,
            "count": lambda: pick((2, 2, 3, 4)),
            "name": lambda: f"new{len(self.steps)}",
        }
        return re.sub(r"{(\w+)}", lambda field: str(parts[field[1]]()), form)

    def write(self):
        for _ in range(self.random.choice((6, 12, 24))):
            for step in self.draw().splitlines():
                if self.refusal(step, "?").line > len(self.steps) + 1:
                    self.steps.append(step)
        return "\n".join(self.steps)
