"""Random graphs, compared with a replay in NumPy that unrolls every loop and counts the unavoidable transfers."""

import random
import re
from dataclasses import dataclass, field

import numpy as np
from gpu_kernels import refusal

import tilewright as tw
from graphs.kernels import MEANINGS, N, add_to, double, fold, mix, moves, total

VECTOR, MATRIX, SCALAR = (N,), (2, N), ()
SHAPES = {
    mix: ([VECTOR, VECTOR, SCALAR], [VECTOR]),
    add_to: ([VECTOR, VECTOR], []),
    double: ([VECTOR], [MATRIX, VECTOR]),
    fold: ([MATRIX], [VECTOR]),
    total: ([VECTOR], [SCALAR]),
}
HOST = "host"


class EmptyError(Exception):
    """A buffer is needed and holds nothing."""


@dataclass
class Value:
    array: np.ndarray
    places: set = field(default_factory=lambda: {HOST})


class Replay:
    def __init__(self, values, scalars):
        self.values = {name: Value(value.array, set(value.places)) for name, value in values.items()}
        self.scalars = scalars
        self.uploads = self.downloads = 0

    def fetch(self, name, place):
        if (value := self.values.get(name)) is None:
            raise EmptyError
        if place not in value.places:
            self.downloads += HOST not in value.places
            self.uploads += place != HOST
            value.places |= {HOST, place}
        return value.array

    def run(self, steps):
        for kind, *parts in steps:
            (self.call if kind == "task" else self.repeat)(*parts)

    def call(self, kernel, arguments, out, target):
        place = HOST if target.split(":")[0] in ("cpu", "interp") else target
        given = [self.scalars.get(each, each) for each in arguments]
        results = MEANINGS[kernel](*(self.fetch(each, place) if isinstance(each, str) else each for each in given))
        for name, result in zip(out or arguments[1:], results, strict=True):
            self.values[name] = Value(result, {place})

    def repeat(self, count, swaps, body):
        for _ in range(self.scalars.get(count, count)):
            self.run(body)
            for a, b in swaps:
                self.values[a], self.values[b] = self.values.get(b), self.values.get(a)


class Case:
    def __init__(self, seed, targets, counts):
        self.random = random.Random(seed)
        self.targets = self.random.sample(targets, self.random.randint(1, len(targets)))
        self.counts = counts
        self.graph = tw.Graph()
        self.scalars = {"k": 1, "turns": 2}
        self.shapes, self.arrays, self.values, self.kept = {}, {}, {}, []
        for name, value in self.scalars.items():
            self.graph.bind(name, value)
        for name in ["bound0", "bound1", "bound2", "constant", "state"]:
            self.shapes[name] = VECTOR
            self.give(name)
        self.steps = self.add_steps(self.random.randint(1, 7), depth=0)
        for name in self.shapes:
            if name not in self.arrays and self.random.random() < 0.3:
                self.kept.append(name)
                self.graph.keep(name)

    def give(self, name):
        """Binds a new array, which may be strided or of the other byte order."""
        array = self.random.choice([np.zeros(N, np.int32)] * 3 + [np.zeros(2 * N, np.int32)[::-2], np.zeros(N, ">i4")])
        array[:] = [self.random.randint(-99, 99) for _ in range(N)]
        {"constant": self.graph.constant, "state": self.graph.keep}.get(name, self.graph.bind)(name, array)
        self.arrays[name] = array
        self.values[name] = Value(array.astype(np.int32))

    def pick(self, shape, *, to_write=False, but=()):
        names = [name for name in self.shapes if self.shapes[name] == shape and name not in but]
        names = [name for name in names if not (to_write and name == "constant")]
        return self.random.choice(names + names[-2:] * 2) if names else None

    def add_steps(self, count, depth):
        adders = [self.add_task] * 3 + [self.add_repeat] * (depth < 3)
        return [self.random.choice(adders)(depth) for _ in range(count)]

    def add_task(self, depth):
        kernel = self.random.choice([mix, mix, add_to, double, total] + [fold] * 2 * (MATRIX in self.shapes.values()))
        takes, gives = SHAPES[kernel]
        arguments = [self.pick(shape) for shape in takes]
        if kernel is mix:
            arguments[2] = self.random.choice([arguments[2] or 4, "k", -3])
        if kernel is add_to:
            arguments[1] = self.pick(VECTOR, to_write=True, but=arguments[:1])
        out = []
        for shape in gives:
            old = self.pick(shape, to_write=True) if self.random.random() < 0.5 else None
            out.append(old or f"made{len(self.shapes)}")
            self.shapes[out[-1]] = shape
        target = self.random.choice(self.targets)
        self.graph.task(kernel, *arguments, out=out, target=target)
        return "task", kernel, arguments, out, target

    def add_repeat(self, depth):
        count = self.random.choice([*self.counts, "turns"] if depth == 0 else [1, 2, 3, "turns"])
        swaps = []
        for _ in range(self.random.randint(0, 2)):
            first = self.pick(VECTOR, to_write=True)
            swaps.append((first, self.pick(VECTOR, to_write=True, but=[first])))
        is_time_loop = self.random.random() < 0.5
        if is_time_loop:
            swaps.append((self.pick(VECTOR, to_write=True), f"next{len(self.shapes)}_{depth}"))
        with self.graph.repeat(count, swap=swaps):
            body = self.add_steps(self.random.randint(0, 3), depth + 1)
            if is_time_loop:
                now, new = swaps[-1]
                body.append(("task", mix, [now, self.pick(VECTOR), "k"], [new], self.random.choice(self.targets)))
                self.graph.task(mix, *body[-1][2], out=new, target=body[-1][4])
                self.shapes[new] = VECTOR
        return "repeat", count, swaps, body

    def change_something(self):
        """Returns whether the graph may now need a new plan, and with it every upload again."""
        choice = self.random.randrange(6)
        name = self.random.choice([*self.arrays])
        if choice < 2 and name.startswith("bound"):
            self.arrays[name][self.random.randrange(N)] += 1
            self.values[name] = Value(self.arrays[name].astype(np.int32))
        elif choice in (2, 3):
            name = "k" if choice == 2 else "turns"
            self.scalars[name] = self.random.randrange(4)
            self.graph.bind(name, self.scalars[name])
        elif choice == 4:
            old = self.arrays[name]
            self.give(name)
            layouts = {each.flags.c_contiguous and each.dtype.isnative for each in (old, self.arrays[name])}
            return name != "state" and len(layouts) > 1
        return False

    def check_run(self, is_counted, is_first):
        """Returns whether the graph could run."""
        replay = Replay({name: self.values[name] for name in self.arrays}, self.scalars)
        try:
            replay.run(self.steps)
            for name in self.arrays:
                if name.startswith("bound") or not replay.values.get(name):
                    replay.fetch(name, HOST)
        except EmptyError:
            assert refusal(self.graph.run).code == "name"
            return False
        if is_first:
            said = re.search(r"makes (\d+) upload.* (\d+) download", self.graph.plan())
            assert tuple(map(int, said.groups())) == (replay.uploads, replay.downloads)
        made = moves(self.graph, self.graph.profile if self.random.random() < 0.1 else None)
        assert not is_counted or made == (replay.uploads, replay.downloads)
        self.values = replay.values
        for name, array in self.arrays.items():
            assert name == "state" or array.tolist() == self.values[name].array.tolist(), name
        if self.random.random() < 0.5:
            assert self.graph.read("state").tolist() == replay.fetch("state", HOST).tolist()
        for name in self.kept:
            if self.values.get(name):
                assert self.graph.read(name).tolist() == self.values[name].array.tolist(), name
            else:
                assert refusal(self.graph.read, name).code == "name"
        return True


def check(seed, targets, counts=(0, 1, 2, 3, 4, 7), runs=6):
    """Returns how many of the runs were possible."""
    case = Case(seed, targets, counts)
    is_counted, made = True, 0
    with np.errstate(over="ignore"):
        for run in range(runs):
            made += case.check_run(is_counted, is_first=run == 0)
            is_counted &= not case.change_something()
    return made
