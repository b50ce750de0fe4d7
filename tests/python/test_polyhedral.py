"""The `polyhedral` step, and the recipe that writes it."""

import numpy as np
import pytest
from random_nests import Nest

import tilewright as tw


@pytest.mark.parametrize("seed", range(20))
def test_a_random_nest_agrees_with_the_interpreter(seed):
    nest = Nest(seed)
    step, want = nest.step(), nest.arguments()
    got = [array.copy() for array in want]
    tw.compile(nest.source, target="interp")(*want)
    tw.compile(nest.source, schedule=step, threads=3)(*got)
    for a, b in zip(got, want, strict=True):
        np.testing.assert_array_equal(a, b, err_msg=f"{step}\n{nest.source}")
