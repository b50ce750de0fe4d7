"""For each verb, steps that are well formed and name things that exist. Whether they are legal is left to chance."""

import itertools

FACTORS = (1, 2, 2, 3, 3, 4, 5, 7, 8, 16)


class Proposals:
    """Each public method is named after a verb. It gives that step, or several lines with those that it needs."""

    def __init__(self, random, intermediates):
        self._random = random
        self._intermediates = intermediates
        self._names = (f"new{number}" for number in itertools.count())
        self._operations = []

    def propose(self, verb, operations):
        self._operations = operations
        return getattr(self, verb)().splitlines()

    def _pick(self, items):
        return self._random.choice(list(items) or ["missing"])

    def _chance(self, probability):
        return self._random.random() < probability

    def _factor(self):
        return self._pick(FACTORS)

    def _some(self, items, least):
        """Usually neighbours, in their order."""
        count = self._random.randint(min(least, len(items)), min(3, len(items)))
        if self._chance(0.2):
            return self._random.sample(items, count)
        start = self._random.randint(0, len(items) - count)
        return items[start : start + count]

    def _op(self, suits=lambda op: op.axes or op.loops):
        """Nearly always one that suits the step."""
        suited = [op for op in self._operations if suits(op)]
        return self._pick(suited if suited and self._chance(0.95) else self._operations)

    def _reduction(self):
        return self._op(lambda op: op.reduced)

    def _update(self):
        return self._op(lambda op: "_update" in op.name).name

    def _loops(self, op):
        return [name if "." in name or self._chance(0.5) else f"{op.name}.{name}" for name in op.loops]

    def _levels(self, op=None):
        op = op or self._op()
        return self._loops(op) + [f"{op.name}.{axis}" for axis in op.axes]

    def _nest(self):
        return self._levels(self._op(lambda op: len(op.loops) + len(op.axes) > 1))

    def _level(self):
        """The innermost are the likeliest to take lanes and threads."""
        levels = self._levels()
        return self._pick(levels + levels[-2:])

    def _loop_names(self):
        return self._op(lambda op: op.loops).loops

    def _reduced_axis(self):
        op = self._reduction()
        return f"{op.name}.{self._pick(op.reduced)}"

    def _tensor(self, op=None):
        op = op or self._op()
        return f"{op.name}.{self._pick(op.tensors)}"

    def _intermediate(self):
        """Fusion may have inlined it, and would then not."""
        return self._pick(self._intermediates + [op.name for op in self._operations[:-1]])

    def _layout(self, axes, with_windows):
        axes, digits = self._random.sample(axes, len(axes)), []
        while axes:
            axis, factor = axes.pop(), self._factor()
            if self._chance(0.3):
                digits += [f"{axis}/{factor}", f"{axis}%{factor}"]
            elif with_windows and axes and self._chance(0.15):
                digits.append(self._pick(("", "", "2*")) + axis + self._pick(("+", "+", "-", "+2*")) + axes.pop())
            elif self._chance(0.9):
                digits.append(axis)
        self._random.shuffle(digits)
        return " ".join(digits)

    def split(self):
        levels = self._pick(self._levels())
        if self._chance(0.3):
            position = self._random.randrange(3)
            ops = self._some([op for op in self._operations if op.axes], 2)
            levels = " ".join(f"{op.name}.{(op.axes * 3)[position]}" for op in ops)
        return f"split {levels} by {self._factor()} as {next(self._names)}"

    def tile(self):
        levels = self._some(self._nest(), 2)
        sizes, names = (" ".join(str(draw()) for _ in levels) for draw in (self._factor, self._names.__next__))
        return f"tile {' '.join(levels)} by {sizes} as {names}"

    def reorder(self):
        levels = self._some(self._nest(), 2)
        return "reorder " + " ".join(levels[::-1] if self._chance(0.6) else self._random.sample(levels, len(levels)))

    def fuse(self):
        return f"fuse {' '.join(self._some(self._nest(), 2))} as {next(self._names)}"

    def unfuse(self):
        op = self._op(lambda op: op.axes)
        axis = self._pick(op.axes)
        divisors = [size for size in range(1, 17) if op.extents.get(axis, 0) % size == 0]
        return f"unfuse {op.name}.{axis} by {self._pick([*divisors, *divisors[1:], 2])} as {next(self._names)}"

    def skew(self):
        levels = self._some(self._nest(), 2) or ["missing"]
        step = f"skew {levels[-1]} along {levels[0]} by {self._pick((1, 1, 2, 3))}"
        wavefront = f"\nreorder {levels[-1]} {levels[0]}\nparallel {levels[0]}"
        return step + wavefront * self._chance(0.5)

    def distribute(self):
        return f"distribute {self._pick(self._loop_names())}"

    def parallel(self):
        if self._chance(0.4):
            step = self.split()
            return f"{step}\nparallel {step.split()[-1]}"
        levels = self._levels()
        return "parallel " + " ".join(self._some(levels, 1) if self._chance(0.6) else levels[:1])

    def vectorize(self):
        return f"vectorize {self._level()} by {self._pick((2, 3, 4, 4, 8, 8, 16, 32))}"

    def unroll(self):
        return f"unroll {self._level()} by {self._pick((2, 2, 3, 4))}"

    def polyhedral(self):
        depth = self._pick((0, 0, 0, 1))
        names = list(dict.fromkeys([*op.loops, op.name][min(depth, len(op.loops))] for op in self._operations))
        first, *others = self._some(names, 1)
        step = f"polyhedral {first}" + "".join(f" to {last}" for last in others[-1:])
        step += f" cache {self._pick((64, 256, 1024, 4096))}" * self._chance(0.5)
        step += f" threads {self._pick((1, 2, 3, 8))}" * self._chance(0.6)
        step += f" blocks {self._pick((1, 2, 132))}" * self._chance(0.2)
        for _ in range(self._pick((0, 1, 1, 2))):
            step += " tile " + " ".join(str(self._factor()) for _ in range(self._pick((1, 2, 3))))
        return step + f" budget {self._pick((100, 10_000))}" * self._chance(0.05)

    def _in_a_loop(self, write_step):
        """A step for one of the last operations, and for one of its levels or a new loop."""
        op = self._pick(self._operations[-2:])
        level = self._pick(self._levels(op))
        if self._chance(0.4):
            return write_step(op, level)
        loop = next(self._names)
        return f"split {level} by {self._factor()} as {loop}\n{write_step(op, loop)}"

    def compute_at(self):
        return self._in_a_loop(lambda _, level: f"compute_at {self._intermediate()} {level}")

    def inline(self):
        return f"inline {self._intermediate()}"

    def cache_read(self):
        op, name = self._op(), next(self._names)
        if self._chance(0.35):
            return self._in_a_loop(lambda op, level: f"cache_read {self._tensor(op)} as {name} at {level}")
        step = f"cache_read {self._tensor(op)} as {name}"
        step += f" type {self._pick(('f16', 'bf16', 'i16', 'f32'))}" * self._chance(0.1)
        step += f" align {self._pick((4, 16, 64))}" * self._chance(0.15)
        return step + f" layout {self._layout(op.axes, with_windows=True)}" * self._chance(0.5)

    def cache_write(self):
        return f"cache_write {self._op().name} as {next(self._names)}"

    def keep(self):
        return f"keep {self._tensor()} as {next(self._names)}"

    def arrange(self):
        op = self._op(lambda op: op.axes and op is not self._operations[-1])
        axes = [axis for axis in op.axes if axis not in op.reduced]
        return f"arrange {op.name} layout {self._layout(axes, with_windows=False)}"

    def overlay(self):
        names = {op.name for op in self._operations}
        pairs = [f"{op.name}.{name}" for op in self._operations for name in op.tensors if name in names - {op.name}]
        return f"overlay {self._pick(pairs)}"

    def factor(self):
        name = next(self._names)
        step = f"factor {self._reduced_axis()} by {self._factor()} as {name}"
        return step + f"\nparallel {name}_parts" * self._chance(0.4)

    def online(self):
        return f"online {self._reduced_axis()} by {self._factor()} as {next(self._names)}"

    def pair(self):
        return f"pair {self._reduced_axis()}"

    def prefetch(self):
        op = self._op()
        return f"prefetch {self._tensor(op)} along {self._pick(op.axes + op.loops)} by {self._factor()}"

    def stream(self):
        return f"stream {self._op().name}"

    def bind(self):
        unit = self._pick(("blocks", "blocks", "threads", "threads", "threads", "warps"))
        if self._chance(0.5):
            step = self.split()
            return f"{step}\nbind {step.split()[-1]} to {unit}"
        return f"bind {' '.join(self._some(self._levels(), 1))} to {unit}"

    def spread(self):
        threads = self._pick((2, 3, 4, 4, 6, 8, 16, 32, 64))
        if self._chance(0.7):
            return f"spread {self._level()} over {threads}"
        # Sharing an axis of neighbouring operations in one way can leave their data in registers.
        lanes, count, position = self._pick((1, 1, 2, 4)), self._pick((1, 2, 16)), self._random.randrange(-2, 1)
        axes = [f"{op.name}.{(op.axes * 2)[position]}" for op in self._operations[:6] if op.axes]
        return "\n".join(f"vectorize {a} by {lanes}\nspread {a} over {threads}\nunroll {a} by {count}" for a in axes)

    def atomic(self):
        return f"atomic {self._update()}"

    def privatize(self):
        op = self._update()
        return f"atomic {op}\nprivatize {op} as {next(self._names)}"

    def elect(self):
        return f"elect {self._update()} as {next(self._names)}"

    def interleave(self):
        op = self._op(lambda op: op.inner_indices)
        return f"interleave {op.name}.{self._pick(op.inner_indices)} by {self._factor()} as {next(self._names)}"

    def batch(self):
        loops, name = self._some(self._loop_names(), 1) or ["missing"], next(self._names)
        step = f"batch {' '.join(loops)} by {self._factor()} as {name}"
        return step + f"\nparallel {name}" * self._chance(0.7) + f"\nbind {loops[0]} to threads" * self._chance(0.7)

    def instruction(self):
        return f"instruction {self._reduction().name} {self._pick(('1x1x1', '16x8x8', '16x8x16', '16x8x32'))}"

    def pipeline(self):
        return f"pipeline {self._pick(self._reduction().loops)} by {self._pick((1, 2, 3, 5))}"

    def group(self):
        return f"group {self._pick(self._loop_names()[:2])} by {self._pick((2, 3, 4))}"

    def persist(self):
        return f"persist {self._pick(self._loop_names()[:1])}" + " by 2" * self._chance(0.2)
