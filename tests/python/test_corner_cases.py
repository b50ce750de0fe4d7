"""Kernels at the edges of what fusion, the recipes and lowering assume."""

import numpy as np
import pytest

import tilewright as tw


def ones(*shape):
    """Takes no memory: every stride is 0."""
    return np.broadcast_to(np.float32(1), shape)


def run(source, *arguments):
    return tw.compile(source, target="cpu")(*arguments)


@pytest.mark.parametrize(
    "body",
    [
        "Y[i] = A[I[i], 0]",
        "Y[i, c] = A[I[i], c]",
        "Y[c] = sum[i](A[I[i], c])",
        "Y[i] = A[0, I[i]] if I[i] > 0 else 1",
    ],
)
def test_a_subscript_of_a_broadcast_dimension_is_checked(body):
    source = f"kernel gather(A: f32[N, C], I: i64[M]) -> Y {{ {body} }}"
    rows = np.arange(19) % 5
    assert np.all(run(source, ones(5, 9), rows) == (19 if "sum" in body else 1))
    rows[11] = 99
    with pytest.raises(tw.Error, match="99") as caught:
        run(source, ones(5, 9), rows)
    assert caught.value.code == "index"


def test_a_guard_keeps_a_loaded_bound_from_running():
    source = "kernel f(L: i64[N]) -> Y { Y[i] = sum[k < 8](sum[j < L[i]](f32(j * k))) if L[i] < 10 else 0 }"
    assert run(source, np.array([3, 2**60])).tolist() == [84, 0]


def test_nothing_is_hoisted_out_of_a_loop_whose_bounds_cancel():
    source = """kernel f(X: f32[N]) -> Y {
      Y[i] = X[i]
      for i < N, i <= j < i { Y[i] = sum[k < N](X[i + k + 10000000000]) * max[k < N](X[i + k + 10000000000]) }
    }"""
    assert run(source, np.arange(100, dtype=np.float32)).tolist() == list(range(100))


@pytest.mark.parametrize("name", ["Y_sum", "Y_sum_term", "Y_sum_reciprocal", "Y_i", "by"])
def test_a_tensor_may_have_a_name_that_the_compiler_makes(name):
    source = f"""kernel f(X: f32[M, N]) -> (Y, {name}) {{
      {name}[i, j] = X[i, j] + 1
      Y[i, j] = exp(X[i, j]) / sum[k](exp(X[i, k]))
    }}"""
    softmax, other = run(source, np.zeros((300, 256), np.float32))
    assert np.all(softmax == 1 / 256)
    assert np.all(other == 1)


@pytest.mark.parametrize("name", ["Y_total", "Y_total_parts"])
def test_an_index_may_have_a_name_that_the_compiler_makes(name):
    source = f"kernel f(X: f32[K, N]) -> Y {{ Y[j] = sum[{name}](X[{name}, j]) }}"
    assert np.all(run(source, np.ones((20000, 16), np.float32)) == 20000)


@pytest.mark.parametrize("condition", ["C[0, {}]", "C[i, {}]"])
def test_nested_choices_share_what_both_sides_need(condition):
    value = "A[i]"
    for level in range(14):
        value = f"step({value}, {condition.format(level)})"
    source = f"""fn step(x, c) = x + 1 if c else x * 2
    kernel f(A: f32[N], C: bool[N, 14]) -> Y {{ Y[i] = {value} }}"""
    start = np.arange(38, dtype=np.float32)[::2]
    choices = np.random.default_rng(0).random((19, 14)) < 0.5
    expected = start
    for column in choices.T:
        expected = np.where(column if "i" in condition else column[0], expected + 1, expected * 2)
    assert np.array_equal(run(source, start, choices), expected)


@pytest.mark.parametrize(
    "body",
    [
        "Y[j] = sum[k](A[k, j])",
        "Y[i, j] = sum[k](A[k, i] * A[k, j])",
        "Y[j < 3] = sum[k < K + j](A[k, j] if k < K else 0)",
        "var s = f32(0); for k < K { s += A[k, 0] }; Y = s",
    ],
)
def test_a_long_sum_of_ones_is_exact(body):
    assert np.all(run(f"kernel f(A: f32[K, 3]) -> Y {{ {body} }}", ones(2**25, 3)) == 2**25)
