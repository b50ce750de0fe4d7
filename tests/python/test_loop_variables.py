"""What becomes of the `var`s of a loop nest: their copies, their memory, and the sums that they hold."""

import math
import re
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


def test_threads_do_not_copy_a_whole_tensor_to_add_to_one_element(command):
    source = """kernel f(inout A: i32[9000], inout B: i32[9000], inout S: i32[20000]) {
      for t < 20000 {
        for i < 9000 { var v = 3 * A[i] + B[8999 - i]; A[i] = v; S[t] += v }
        for i < 9000 { B[i] += S[t] * A[i] }
      }
    }"""
    assert "S_shares" not in loops_of(command, source)
    assert "S_shares" in loops_of(command, source.replace("20000", "20"))


NEAREST = """kernel f(X: i32[{points}, 8], C: i32[50, 8], inout L: i32[{points}]) {{
  for i < {points} {{
    var best = i32(1000000)
    for c < 50 {{
      var d = i32(0); for k < 8 {{ d += abs(X[i, k] - C[c, k]) }}
      if d < best {{ best = d; L[i] = i32(c) }}
    }}
  }}
}}"""


def test_a_var_of_an_inner_loop_leaves_the_outer_loop_parallel(command):
    loops = loops_of(command, NEAREST.format(points=1000000))
    assert "parallel i_" in loops
    assert "front" not in loops
    assert_agrees(NEAREST.format(points=1400), (1400, 8), (50, 8), 1400)


def test_expanded_vars_take_no_more_memory_than_the_tensors_warrant(command):
    source = """kernel f(X: f64[3000], W: u8[3000, 3000], inout Y: f64[3000]) {
      for i < 3000, j < 3000 {
        var a = X[i] - X[j]; var b = a * a; var c = a * b + W[i, j]
        Y[i] = Y[i] * a + b
        Y[j] += c
      }
    }"""
    shapes = re.findall(r"allocate \w+: f64\[(.*)\]", loops_of(command, source))
    assert sum(math.prod(map(int, re.findall(r"\d+", shape))) for shape in shapes) * 8 < 3 * 3000 * 3000


@pytest.mark.parametrize(
    ("with_var", "without"),
    [
        ("var p = A[i, k] * A[k, j]; D[i, j] += p", "D[i, j] += A[i, k] * A[k, j]"),
        (
            "var t = D[i, k] + D[k, j]; if t < D[i, j] { D[i, j] = t }",
            "if D[i, k] + D[k, j] < D[i, j] { D[i, j] = D[i, k] + D[k, j] }",
        ),
    ],
)
def test_naming_a_value_changes_neither_the_schedule_nor_the_result(with_var, without, command, tmp_path):
    schedules = []
    for body in (without, with_var):
        source = f"kernel f(A: i32[N, N], inout D: i32[N, N]) {{ for k < N, i < N, j < N {{ {body} }} }}"
        (tmp_path / "f.tw").write_text(source)
        schedules.append(command.schedule("f.tw", "--size", "N=500"))
    assert "vectorize" in schedules[0]
    assert schedules[1] == schedules[0]
    given = np.random.default_rng(0).integers(1, 99, (61, 61), dtype=np.int32)
    got, want = given.copy(), given.copy()
    tw.compile(source)(given, got)
    tw.compile(source, target="interp")(given, want)
    np.testing.assert_array_equal(got, want)


def test_a_choice_between_stores_to_one_element_takes_no_memory(command, tmp_path):
    source = """kernel f(inout D: i32[N, N], A: i32[N]) {
      for 1 <= i < N, 1 <= j < N {
        if A[i] == A[j] { D[i, j] = D[i - 1, j - 1] + 1 }
        else if D[i - 1, j] > D[i, j - 1] { D[i, j] = D[i - 1, j] }
        else { D[i, j] = D[i, j - 1] }
      }
    }"""
    (tmp_path / "f.tw").write_text(source)
    assert "polyhedral" in command.schedule("f.tw", "--size", "N=301")
    assert "allocate" not in command.text("emit", "f.tw", "--size", "N=301", "--stage", "loops")
    letters = np.random.default_rng(0).integers(0, 4, 301, dtype=np.int32)
    got, want = np.zeros((2, 301, 301), np.int32)
    tw.compile(source)(got, letters)
    tw.compile(source, target="interp")(want, letters)
    np.testing.assert_array_equal(got, want)
