"""What becomes of the `var`s of a loop nest: their copies, their memory, and the sums that they hold."""

from pathlib import Path

import numpy as np
import pytest

import tilewright as tw


def loops_of(command, source):
    Path("f.tw").write_text(source)
    return command.text("emit", "f.tw", "--threads", "3", "--target", "cpu:x86-64-v3", "--stage", "loops")


def assert_agrees(source, *shapes, **options):
    random = np.random.default_rng(0)
    want = [random.integers(-99, 99, shape, dtype=np.int32) for shape in shapes]
    got = [array.copy() for array in want]
    tw.compile(source, target="interp")(*want)
    tw.compile(source, threads=3, **options)(*got)
    for ours, right in zip(got, want, strict=True):
        np.testing.assert_array_equal(ours, right)


def test_threads_add_to_a_var_that_lives_for_one_turn():
    source = """kernel f(inout A: i32[N], inout B: i32[N]) {
      for t < 12 {
        var total = B[t]
        var largest = B[t + 1]
        for i < N { var v = 3 * A[i] + B[N - 1 - i]; A[i] = v; total += v; largest = max(largest, v) }
        for i < N { B[i] += total * A[i] - largest }
      }
    }"""
    assert_agrees(source, 2000, 2000)


@pytest.mark.parametrize(("first", "second"), [("k <= r", "k <= r"), ("k < 900", "k <= r"), ("k <= r", "k < 900")])
def test_a_sum_is_not_computed_again_for_each_term_of_the_next(first, second, command):
    source = f"""kernel f(V: f32[900, 900], inout Y: f32[900]) {{
      for r < 900 {{
        var mean = f32(0); for {first} {{ mean += V[r, k] }}
        var spread = f32(0); for {second} {{ spread += (V[r, k] - mean) ** 2 }}
        Y[r] = spread
      }}
    }}"""
    loops = loops_of(command, source)
    assert "reduce mean_update" in loops
    assert "reduce spread_update" in loops
