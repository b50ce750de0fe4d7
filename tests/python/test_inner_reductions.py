"""Reductions that are spelt as loops, stand inside loops, or have bounds that move."""

from pathlib import Path

import numpy as np
import pytest

import tilewright as tw

SQUARES = "kernel f(A: f64[N, N], B: f64[N, N], inout C: f64[N, N], inout H: f64[4, N, N], inout X: f64[N]) {{ {} }}"
SIZE = 37

PRODUCTS = [
    "for i < N, j < N { var s = f64(0); for k < N { s += A[i, k] * B[k, j] }; C[i, j] = tanh(s) + C[i, j] }",
    "for i < N, j < N { var s = f64(2); for k < N { var a = A[i, k]; s -= a * B[k, j] }; C[i, j] = s }",
    "for i < N, j < N { var m = C[i, j]; for k < N { m = min(m, A[i, k] + B[k, j]) }; C[i, j] = m }",
    "for t < 3, i < N, j < N { H[t + 1, i, j] = tanh(sum[k](H[t, i, k] * B[k, j]) + A[i, j]) }",
    "for t < 3, i < N, j < N, k < N { H[t + 1, i, j] += H[t, i, k] * B[k, j] }",
    """for t < 3 {
         for i < N, j < N { H[0, i, j] = tanh(sum[k](C[i, k] * B[k, j])) }
         for i < N, j < N { C[i, j] = H[0, i, j] }
       }""",
    "if X[0] < 2 { for i < N, j < N { C[i, j] = sum[k](A[i, k] * B[k, j]) } }",
    "for i < N, j < N { C[i, j] = sum[k <= i](A[i, k] * B[k, j]) }",
    "for i < N, j < N { C[i, j] = sum[j < k < N](A[i, k] * B[k, j]) }",
]
OTHERS = [
    "for i < N { var a = f64(0); var b = f64(1); for j < N { a += A[i, j]; b *= 1 + B[i, j] }; X[i] = a - b }",
    "for i < N { var a = f64(0); var b = f64(0); for j < N { a += A[i, j]; b += a }; X[i] = b }",
    "for i < N { var a = f64(0); for j < N { var old = a; a += A[i, j] * old + 1 }; X[i] = a }",
    "for i < N { var a = f64(0); for j < N { a += A[i, j]; a *= 0.5 }; X[i] = a }",
    """for i < N {
         var mean = f64(0); for j < N { mean += A[i, j] }; mean /= N
         var spread = f64(0); for j < N { spread += (A[i, j] - mean) ** 2 }
         X[i] = spread
       }""",
    "for i < N { var s = f64(0); for j < N { s += A[i, j] * X[j] }; X[i] = s / N }",
    "for i < N { var s = f64(0); for j < i, k <= j { s += A[j, k] }; X[i] = s }",
    "for t < 3, i < N, j < N { H[t, i, j] = sum[k](H[t, i, k] * B[k, j]) / N }",
    "for t < N { for i < t, j < N { C[i, j] += sum[k](A[t - 1, k] * B[k, j]) }; X[t] = C[0, 0] }",
    "for i < N { X[i] = sum[max(0, i - 3) <= j < min(N, i + 5)](A[i, j] * B[j, 0]) }",
    "for i < N - 8 { X[i] = prod[i <= j < i + 9](A[0, j]) }",
    "for i < N, j < N { C[i, j] = max[max(0, i - 2) <= p <= i, j <= q < min(N, j + 3)](A[p, q]) }",
    # Rows of every length, for the tails of vectors.
    "for i < N, j < i { C[i, j] += A[i, j] * B[i, i - j] }",
    "for i < N, j < i { X[i] = max(X[i], -A[i, j] * A[i, j] + 2) }",
    "for i < N, j < i, k < N { C[i, j] += A[i, k] * B[k, j] }",
]


def arguments():
    random = np.random.default_rng(0)
    return [random.uniform(-1, 1, shape) for shape in [(SIZE, SIZE)] * 3 + [(4, SIZE, SIZE), SIZE]]


def assert_agrees(body, target, values):
    want, got = [value.copy() for value in values], [value.copy() for value in values]
    tw.compile(SQUARES.format(body), target="interp")(*want)
    tw.compile(SQUARES.format(body), target=target)(*got)
    for ours, right in zip(got, want, strict=True):
        np.testing.assert_allclose(ours, right, rtol=1e-11, atol=1e-11)
        assert np.array_equal(np.signbit(ours[right == 0]), np.signbit(right[right == 0]))


@pytest.mark.parametrize("body", PRODUCTS + OTHERS)
def test_the_cpu_agrees_with_the_interpreter(body):
    assert_agrees(body, "cpu", arguments())


@pytest.mark.parametrize("body", [*PRODUCTS[3:5], PRODUCTS[7], OTHERS[8]])
def test_the_simulator_agrees_with_the_interpreter(body):
    assert_agrees(body, "cuda:sm_80+sim", arguments())


@pytest.mark.parametrize("body", PRODUCTS)
def test_a_product_is_a_contraction_however_it_is_spelt(body, command):
    Path("f.tw").write_text(SQUARES.format(body))
    Path("empty").touch()
    options = ["emit", "f.tw", "--size", "N=200", "--stage", "loops"]
    assert "mma" in command.text(*options)
    assert "mma" in command.text(*options, "--schedule", "empty", "--target", "cuda:sm_80")


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_80+sim"])
def test_what_lies_outside_a_triangle_does_not_reach_its_product(target):
    values = arguments()
    values[0][3, 20], values[1][30, 5] = np.nan, np.inf
    assert_agrees(PRODUCTS[7], target, values)


def test_an_accumulator_keeps_the_sign_of_zero():
    values = [np.full_like(value, -0.0) for value in arguments()]
    assert_agrees("for i < N { var s = X[i]; for j < N { s += A[i, j] }; C[i, 0] = s }", "cpu", values)


def test_an_accumulator_that_is_not_used_still_has_its_subscripts_checked():
    source = """kernel f(A: f32[N], I: i64[N], inout Y: f32[N]) {
      for i < N { var s = f32(0); for j < N { s += A[I[j]] }; Y[i] = 1 }
    }"""
    with pytest.raises(tw.Error, match="index"):
        tw.compile(source)(np.ones(3, np.float32), np.array([0, 3, 1]), np.ones(3, np.float32))
