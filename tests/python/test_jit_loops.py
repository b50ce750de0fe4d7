"""Loops that are long enough for threads and lanes: the benchmark's, random ones, and the manual's."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from jit_checks import agrees, integers, reals
from random_functions import random_function

import tilewright as tw

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "benchmarks"))

from harness.jit.cases import CASES, Maker  # noqa: E402
from harness.jit.measure import outcome, verify  # noqa: E402
from harness.results import BenchmarkError  # noqa: E402


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_benchmark_kernels_are_right_and_parallel(case):
    compiled, in_order = tw.jit(threads=2)(case.function), tw.jit(schedule="")(case.function)
    verify(case, *(outcome(function, case.arguments(Maker(0.21))) for function in (compiled, in_order)), "plain loops")
    # Each turn of Floyd-Warshall is a launch, which must pay for itself.
    loops = compiled.loops(*case.arguments(Maker(2 if case.name == "shortest_paths" else 0.7)))
    assert ("parallel" in loops) == (case.name != "prefix_sum")
    assert "lanes" in loops or case.name in ("prefix_sum", "sparse_matvec")


def test_the_benchmark_notices_one_wrong_element():
    with pytest.raises(BenchmarkError):
        verify(CASES[0], [np.array([1.0, np.nan])], [np.ones(2)], "")


@pytest.mark.parametrize(
    ("target", "seeds", "length"),
    [("interp", range(100, 125), 9), ("cpu", range(30), 70), ("cuda:sm_80+sim", [1], 9), ("opencl", [2, 3, 4], 70)],
)
@pytest.mark.slow
def test_random_functions(target, seeds, length):
    for seed in seeds:
        text, function, arguments = random_function(seed, length)
        print(seed, text)
        agrees(function, *arguments, target=target, threads=2)


def positives(x, k, out):
    for i in range(len(x)):
        if x[i] > 0:
            out[i] = x[k[i]]
            x_again = x[i]
            if i + 1 < len(out) and x_again > 1:
                out[i] += x[i + 1]


def test_only_the_lanes_that_a_guard_lets_through_are_checked():
    x, k = reals(1003), integers(1003, high=1003)
    compiled = agrees(positives, x, np.where(x > 0, k, 5000), np.zeros(1003))
    assert re.search(r"for .* lanes", compiled.loops(x, k, x))
    k[np.flatnonzero(x > 0)[100]] = 1003
    with pytest.raises(tw.Error, match="the subscript is 1003") as caught:
        compiled(x, k, np.zeros(1003))
    assert caught.value.code == "index"


def test_a_total_may_add_the_loop_s_index():
    def add_positions(x, bins):
        total = 0
        for i in range(1, len(x)):
            value = x[i]
            if value > 3:
                bins[value] -= i
                total += i
        return total

    x, bins = integers(40013, high=50), np.zeros(50, np.int64)
    assert "parallel" in agrees(add_positions, x, bins, threads=2).loops(x, bins)


def test_vectors_convert_integers_of_any_size():
    def convert(x, whole, real):
        for i in range(len(x)):
            whole[i] = int(x[i])
            real[i] = int(x[i]) + 1

    x = reals(1000) * 2.0 ** (np.arange(1000) // 17)
    x[:4] = [2.0**31, -(2.0**31), 2.0**31 - 0.5, -(2.0**31) - 1]
    agrees(convert, x, np.zeros(1000, np.int64), np.zeros(1000))


def test_a_new_array_is_filled_unless_all_of_it_is_set():
    def copied(x, start):
        out = np.ones_like(x)
        for i in range(start, len(x)):
            out[i] = x[i]
        return out

    x = reals(50)
    assert "= 1.0" not in agrees(copied, x, 0).loops(x, 0)
    assert "= 1.0" in agrees(copied, x, 1).loops(x, 1)


TOTALS = """kernel f(X: i32[100], inout Bins: i32[4], inout Last: i32[1]) -> S {
  S = i32(5)
  for i < 100 { var v = X[i]; S += v; Bins[v % 4] += 1; MORE }
}"""


def test_a_loop_with_totals_is_factored_and_vectorized_by_hand():
    steps = "factor i by 24 as part\nparallel part\nvectorize i by 8"
    x, bins, last = integers(100, dtype=np.int32), np.ones(4, np.int32), np.zeros(1, np.int32)
    assert tw.compile(TOTALS.replace("MORE", ""), schedule=steps)(x, bins, last) == 5 + x.sum()
    np.testing.assert_array_equal(bins, 1 + np.bincount(x % 4))
    for refused in ("factor i by 24 as part", "vectorize i by 8"):
        with pytest.raises(tw.Error) as caught:
            tw.compile(TOTALS.replace("MORE", "Last[0] = S"), schedule=refused)(x, bins, last)
        assert caught.value.code == "schedule"
