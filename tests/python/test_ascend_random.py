"""Random programs on the simulated Ascends, in the types that they have and with finite floats.

RANDOM_ASCEND_PROGRAMS sets how many are tried, and FIRST_SEED where they start.
"""

import os

import pytest
from random_programs import generate
from random_programs.comparison import difference, run, undo_saturation

import tilewright as tw

FIRST_SEED = int(os.environ.get("FIRST_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("RANDOM_ASCEND_PROGRAMS", "40")))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_result_agrees_with_the_interpreter(seed):
    program = generate(seed, is_for_ascend=True)
    print(program.source)
    try:
        got = run(program, "ascend:310+sim" if seed % 3 == 0 else "ascend:910+sim")
    except tw.Error as error:
        if error.code != "unsupported":
            raise
        pytest.skip(error.message)
    want = run(program, "interp")
    undo_saturation(program, got, want)
    assert difference(program, got, want) is None
