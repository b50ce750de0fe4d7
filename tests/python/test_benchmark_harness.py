"""The benchmark harness's judgements, none of which needs the peers or a clock."""

import sys
from pathlib import Path

import numpy as np
import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "benchmarks"))

from harness.problem import Checker
from harness.results import FUSED, Peaks, Row
from harness.summary import summarize
from harness.timing import OURS, estimates, still_in_the_running

EXPECTED = np.array([[1, -2], [0, 3]], np.float32)


def row(kernel, ratio, flops=0, element_bytes=4):
    return Row(kernel, kernel, FUSED, flops, 10, element_bytes, 1, {"a": ratio, "b": 99}, 0)


def test_rounding_passes_unless_the_result_must_be_exact():
    rounded = EXPECTED + np.float32(1e-6)
    assert Checker(EXPECTED, exact=False).mismatch(rounded) is None
    assert "4 of 4" in Checker(EXPECTED, exact=True).mismatch(rounded)


@pytest.mark.parametrize("value", [0.001, np.nan, np.inf])
def test_one_wrong_element_is_found(value):
    result = EXPECTED.copy()
    result[1, 0] = value
    assert "at [1, 0]" in Checker(EXPECTED, exact=False).mismatch(result)


@pytest.mark.parametrize("result", [EXPECTED.astype(np.float64), EXPECTED[None]])
def test_a_wrong_type_or_shape_is_found(result):
    assert "not float32(2, 2)" in Checker(EXPECTED, exact=False).mismatch(result)


def test_a_slow_spell_leaves_the_ratio_alone():
    turns = {OURS: [1, 1, 3, 3, 3], "steady": [2, 6, 6, 6, 6], "dropped": [10]}
    assert estimates(turns) == {OURS: 1, "steady": 2, "dropped": 10}


def test_our_slow_start_does_not_make_a_drop_out_the_fastest_peer():
    turns = {OURS: [9, 9, 1, 1, 1], "steady": [1, 1, 1, 1, 1], "dropped": [2, 2, 2]}
    assert estimates(turns) == {OURS: 1, "steady": 1, "dropped": 2}


def test_slow_peers_drop_out_but_tilewright_never_does():
    turns = {OURS: [100], "best": [1], "slow": [2], "hopeless": [5]}
    assert still_in_the_running(turns, rounds=1) == [OURS, "best", "slow"]
    assert still_in_the_running(turns, rounds=3) == [OURS, "best"]


def test_the_mean_is_also_given_without_min_plus():
    whole, contested = summarize([row("softmax", 0.5), row("transpose", 2), row("min_plus", 8)])
    assert (whole.geometric_mean, contested.geometric_mean) == pytest.approx((2, 1))
    assert (whole.minimum, whole.slowest_row) == (0.5, "softmax")


def test_a_row_is_compared_with_the_peak_that_limits_it():
    peaks = Peaks(flops_per_second=1000, bytes_per_second=40)
    assert row("streams", 1, flops=5).share_of_peak(peaks) == 0.25
    assert row("f32", 1, flops=100).share_of_peak(peaks) == 0.1
    assert row("f64", 1, flops=100, element_bytes=8).share_of_peak(peaks) == 0.2
