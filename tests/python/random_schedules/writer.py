"""Grows a schedule from random proposals, and judges each refusal."""

import random
import re

import tilewright as tw
from random_schedules.outline import read_outline
from random_schedules.proposals import FACTORS, Proposals

# Any other verb has the weight 1.
WEIGHTS = {"split": 5, "parallel": 4, "vectorize": 4, "spread": 7, "reorder": 3, "cache_read": 3}
WEIGHTS |= dict.fromkeys(("tile", "fuse", "unroll", "factor", "compute_at", "bind", "keep"), 2)
MOST_LOOPS = 7
# They belong to the launch of a matrix instruction, which has one form that chance would never find.
MATRIX_VERBS = ("instruction", "pipeline", "group", "persist")


class ScheduleWriter:
    """`intermediates` are the names of the tensors that the source defines."""

    def __init__(self, compiler, seed, intermediates=()):
        self.compiler = compiler
        self.random = random.Random(seed)
        self.proposals = Proposals(self.random, list(intermediates))
        self.steps = []
        self.refusals = []
        self.operations = read_outline(compiler.emit("loops", []))

    def attempt(self, steps):
        """Takes the steps if the compiler does, and otherwise returns its refusal."""
        try:
            self.operations = read_outline(self.compiler.emit("loops", steps))
        except tw.Error as error:
            if error.code not in ("schedule", "limit") or not error.hint or not 1 <= (error.line or 0) <= len(steps):
                raise AssertionError("\n".join([*steps, str(error)])) from None
            self.refusals.append((steps, error))
            return error
        self.steps = steps
        return None

    def start_from_automatic(self):
        """With some of its numbers changed, and without the steps that this makes illegal."""

        def changed(number):
            value = int(number[0])
            choices = (value, 2 * value, max(value // 2, 1), self.random.choice(FACTORS))
            return str(self.random.choices(choices, (12, 2, 2, 1))[0])

        steps = re.sub(r"(?<= )\d+\b", changed, self.compiler.emit("schedule")).splitlines()
        while refusal := self.attempt(steps):
            del steps[refusal.line - 1]

    def is_closed(self):
        """Only one step follows `polyhedral`, which is by far the slowest to replay."""
        return uses(self.steps[:-1], "polyhedral") or (uses(self.steps, "polyhedral") and self.random.random() < 0.6)

    def add(self, verb):
        # Each proposal replays the list, and exact checks of a deep nest take seconds.
        if self.operations and max(len(op.loops) for op in self.operations) <= MOST_LOOPS and not self.is_closed():
            for step in self.proposals.propose(verb, self.operations):
                self.attempt([*self.steps, step])

    def write(self, verbs, wanted=None):
        """A list of steps, or None if the verb `wanted` could not be put into it."""
        count = self.random.choice((2, 4, 8, 14))
        verbs = [verb for verb in verbs if verb != "polyhedral"]
        if wanted == "polyhedral":
            count = 2
        if wanted in MATRIX_VERBS:
            verbs, count = MATRIX_VERBS, 2
        if not self.operations:
            return None
        if wanted in MATRIX_VERBS or self.random.random() < 0.08:
            self.start_from_automatic()
        plan = self.random.choices(verbs, [WEIGHTS.get(verb, 1) for verb in verbs], k=count)
        # Many steps apply only before any split, so half of the time the wanted one comes first.
        before = self.random.choice((0, self.random.randint(1, count)))
        for verb in plan[:before]:
            self.add(verb)
        if wanted and not self.insist_on(wanted):
            return None
        for verb in plan[before:]:
            self.add(verb)
        return self.steps

    def insist_on(self, verb):
        for _ in range(4):
            self.add(verb)
            if uses(self.steps, verb):
                return True
        return False


def uses(steps, verb):
    return any(step.split()[0] == verb for step in steps)


def run_what_fits(call, steps, wanted=None):
    """Only a whole schedule can be judged to fit a GPU, so this drops steps until it does.

    Returns those that ran and the result of `call(schedule=text)`, or None once the verb `wanted` is lost.
    """
    steps = list(steps)
    while wanted is None or uses(steps, wanted):
        print(*steps, "", sep="\n")  # pytest shows it on failure
        try:
            return steps, call(schedule="\n".join(steps))
        except tw.Error as error:
            if error.code not in ("schedule", "resources", "unsupported") or not error.hint or not steps:
                raise
            del steps[error.line - 1 if error.line else -1]
    return None
