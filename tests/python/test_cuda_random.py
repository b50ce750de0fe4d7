"""Random programs on the simulator, which also reports races and stray accesses.

RANDOM_GPU_PROGRAMS sets how many are tried, and FIRST_SEED where they start.
"""

import os

import pytest
from random_programs import generate
from random_programs.comparison import difference, run

FIRST_SEED = int(os.environ.get("FIRST_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("RANDOM_GPU_PROGRAMS", "16")))
HOPPER = "cuda:sm_90a+sim"


@pytest.mark.parametrize("seed", SEEDS)
def test_the_automatic_schedule_agrees_with_the_interpreter(seed, targets):
    program = generate(seed)
    print(program.source)
    target = HOPPER if seed % 2 else targets.named("small-gpu") + "+sim"
    assert difference(program, run(program, target), run(program, "interp")) is None
