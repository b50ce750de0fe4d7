"""Random programs and random steps on the simulator, which also reports races and stray accesses.

RANDOM_GPU_PROGRAMS sets how many of each are tried, and FIRST_SEED where they start.
"""

import os
import re

import pytest
from known_kernels import Problem
from random_programs import generate
from random_programs.comparison import difference, run
from random_steps import GPU_FORMS, RandomSteps
from test_schedules import SMALL

import tilewright as tw

FIRST_SEED = int(os.environ.get("FIRST_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("RANDOM_GPU_PROGRAMS", "16")))
HOPPER = "cuda:sm_90a+sim"


def unless_refused(call, schedule):
    """Only a whole schedule can be judged to fit, so this drops steps from its end until it does."""
    steps = schedule.splitlines()
    while True:
        print(*steps, "", sep="\n")  # pytest shows it on failure
        try:
            return call("\n".join(["# steps", *steps]))
        except tw.Error as error:
            if error.code not in ("schedule", "resources") or not error.hint or not steps:
                raise
        steps.pop()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_automatic_schedule_agrees_with_the_interpreter(seed, targets):
    program = generate(seed)
    print(program.source)
    target = HOPPER if seed % 2 else targets.named("small-gpu") + "+sim"
    assert difference(program, run(program, target), run(program, "interp")) is None


@pytest.mark.parametrize("seed", SEEDS)
def test_random_steps_on_random_programs_are_refused_or_right(seed, targets):
    program, target = generate(seed), targets.named("small-gpu") + "+sim"
    print(program.source)
    indices = re.findall(r"<= (\w+) <", program.source) or ["k"]
    schedule = RandomSteps(lambda text: run(program, target, None, text), seed, GPU_FORMS, indices).write()
    got = unless_refused(lambda text: run(program, target, None, text), schedule)
    assert difference(program, got, run(program, "interp")) is None


@pytest.mark.parametrize("seed", SEEDS)
def test_random_steps_on_known_kernels_are_refused_or_right(seed):
    problem = Problem(SMALL[-1 - seed % len(SMALL)], seed // len(SMALL))
    print(problem.kernel, problem.size_option)
    arguments = problem.arguments()
    schedule = RandomSteps(lambda text: problem.run(arguments, target=HOPPER, schedule=text), seed, GPU_FORMS).write()
    unless_refused(lambda text: problem.check(target=HOPPER, schedule=text), schedule)
