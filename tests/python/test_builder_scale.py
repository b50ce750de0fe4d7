"""Graphs that are deep, long or much shared, and the benchmark workloads rebuilt."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw

WORKLOADS = Path(__file__).parents[2] / "benchmarks/workloads.tw"
X = np.array([3, 1, 4, 1, 5], np.int64)
a = tw.placeholder("n", "i64", "a")


def repeated(function, times, start):
    return functools.reduce(lambda value, _: function(value), range(times), start)


@pytest.mark.parametrize(
    ("step", "times", "target"),
    [
        (lambda x: x * x + x, 60, "cpu"),
        (lambda x: x + 3, 10_000, "interp"),
        (lambda x: 3 - x * 5, 2_000, "interp"),
    ],
    ids=["shared", "flat", "nested"],
)
def test_a_long_expression_is_split_into_parts(step, times, target):
    kernel = tw.build([a], [tw.compute("n", lambda i: repeated(step, times, a[i]), "y")], target)
    np.testing.assert_array_equal(kernel(X), repeated(step, times, X))
    assert "y_part[i] = " in kernel.source
    assert len(kernel.source) < 200 * times


def test_a_small_stack_is_enough():
    def build():
        return tw.build([a], [tw.compute("n", lambda i: repeated(lambda x: x + 1, 1_150, a[i]))], "interp")(X)

    usual = threading.stack_size(128 << 10)
    try:
        with ThreadPoolExecutor(1) as thread:
            np.testing.assert_array_equal(thread.submit(build).result(), X + 1_150)
    finally:
        threading.stack_size(usual)


def test_a_little_sharing_is_written_out():
    y = tw.compute("n", lambda i: repeated(lambda x: x * x, 2, a[i] - 1), "y")
    assert str(y) == "y[i] = (a[i] - 1) * (a[i] - 1) * ((a[i] - 1) * (a[i] - 1))"


def test_an_expression_too_long_to_write_is_shown_in_part():
    text = str(repeated(lambda x: x * x, 100, a[0]))
    assert "..." in text
    assert len(text) < 10_000


def test_a_part_is_not_evaluated_where_its_reduction_is_empty():
    def element(i):
        k = tw.reduce_axis(i)
        return tw.sum(repeated(lambda x: x * x + x, 20, a[i - 1]) + k, k)

    before = repeated(lambda x: x * x + x, 20, np.roll(X, 1))
    counts = np.arange(5)
    result = tw.build([a], [tw.compute("n", element)], "interp")(X)
    np.testing.assert_array_equal(result, before * counts + counts * (counts - 1) // 2)


def test_sharing_that_no_tensor_can_hold_is_refused_at_once():
    def element(i):
        k = tw.reduce_axis(i)
        return tw.sum(repeated(lambda x: x * x, 100, a[k]), k)

    with pytest.raises(tw.Error, match="`compute` of their own") as caught:
        tw.compute("n", element)
    assert caught.value.code == "limit"


def test_thousands_of_tensors_that_are_each_read_twice():
    last = repeated(lambda x: tw.compute(x.shape, lambda i: x[i] + x[i] // 7), 3_000, a)
    np.testing.assert_array_equal(tw.build([a], [last], "interp")(X), repeated(lambda x: x + x // 7, 3_000, X))


def inputs(**shapes):
    return [tw.placeholder(shape.split(), "i64" if name == "I" else "f32", name) for name, shape in shapes.items()]


def matmul(combine=lambda x, y, k: tw.sum(x * y, k)):
    a, b = inputs(A="M K", B="K N")
    k = tw.reduce_axis("K", "k")
    return [a, b], tw.compute(("M", "N"), lambda i, j: combine(a[i, k], b[k, j], k), "C")


def min_plus():
    return matmul(lambda x, y, k: tw.min(x + y, k))


def dense_gelu():
    x, w, b = inputs(X="M K", W="K N", B="N")
    k = tw.reduce_axis("K", "k")
    h = tw.compute(("M", "N"), lambda i, j: tw.sum(x[i, k] * w[k, j], k), "H")

    def gelu(x):
        return 0.5 * x * (1 + tw.erf(x / tw.sqrt(2)))

    return [x, w, b], tw.compute(h.shape, lambda i, j: gelu(h[i, j] + b[j]), "Y")


def conv2d():
    x, weights = inputs(X="N IH IW C", W="R S C F")
    (batch, height, width, channels), (rows, columns, _, filters) = x.shape, weights.shape
    stride, pad = tw.size("STRIDE", 1), tw.size("PAD", 0)

    def pad_element(n, h, w, c):
        inside = (pad <= h) & (h < height + pad) & (pad <= w) & (w < width + pad)
        return tw.where(inside, x[n, h - pad, w - pad, c], 0)

    padded = tw.compute((batch, height + 2 * pad, width + 2 * pad, channels), pad_element, "Padded")
    r, s, c = tw.reduce_axis(rows, "r"), tw.reduce_axis(columns, "s"), tw.reduce_axis(channels, "c")
    return [x, weights], tw.compute(
        (batch, (padded.shape[1] - rows) // stride + 1, (padded.shape[2] - columns) // stride + 1, filters),
        lambda n, p, q, f: tw.sum(padded[n, p * stride + r, q * stride + s, c] * weights[r, s, c, f], [r, s, c]),
        "Y",
    )


def add_layernorm():
    x, r, g, b = inputs(X="M N", R="M N", G="N", B="N")
    n, k = tw.size("N"), tw.reduce_axis("N", "j")
    z = tw.compute(x.shape, lambda i, j: x[i, j] + r[i, j], "Z")
    mean = tw.compute("M", lambda i: tw.sum(z[i, k], k) / n, "Mean")
    variance = tw.compute("M", lambda i: tw.sum((z[i, k] - mean[i]) * (z[i, k] - mean[i]), k) / n, "Variance")
    y = tw.compute(x.shape, lambda i, j: (z[i, j] - mean[i]) * tw.rsqrt(variance[i] + 1e-5) * g[j] + b[j], "Y")
    return [x, r, g, b], y


def transpose():
    (x,) = inputs(X="M N")
    return [x], tw.compute(("N", "M"), lambda j, i: x[i, j], "Y")


def scatter_add():
    d, rows, v = inputs(D="N C", I="U", V="U C")
    return [d, rows, v], tw.scatter(d, v.shape, lambda u, c: ((rows[u], c), v[u, c]), "add", "Y")


def attention():
    q, keys, v = inputs(Q="B H S D", K="B H S D", V="B H S D")
    depth, key, other = tw.reduce_axis("D", "d"), tw.reduce_axis("S", "j"), tw.reduce_axis("S", "k")

    def masked(i, j, value, otherwise):
        return tw.where((tw.size("CAUSAL", 0) == 0) | (j <= i), value, otherwise)

    def score_of(b, h, i, j):
        return masked(i, j, tw.sum(q[b, h, i, depth] * keys[b, h, j, depth], depth) / tw.sqrt(tw.size("D")), -np.inf)

    score = tw.compute(("B", "H", "S", "S"), score_of, "Score")
    top = tw.compute(("B", "H", "S"), lambda b, h, i: tw.max(score[b, h, i, key], key), "Top")
    e = tw.compute(score.shape, lambda b, h, i, j: tw.exp(score[b, h, i, j] - top[b, h, i]), "E")
    p = tw.compute(score.shape, lambda b, h, i, j: e[b, h, i, j] / tw.sum(e[b, h, i, other], other), "P")
    o = tw.compute(q.shape, lambda b, h, i, d: tw.sum(masked(i, key, p[b, h, i, key] * v[b, h, key, d], 0), key), "O")
    return [q, keys, v], o


@pytest.mark.parametrize(
    ("make", "sizes"),
    [
        (matmul, "M=200,K=300,N=100"),
        (min_plus, "M=200,K=300,N=100"),
        (dense_gelu, "M=128,K=256,N=512"),
        (conv2d, "N=1,IH=28,IW=28,C=32,R=3,S=3,F=64,PAD=1"),
        (add_layernorm, "M=512,N=768"),
        (transpose, "M=512,N=768"),
        (scatter_add, "N=1000,C=64,U=4000"),
        (attention, "B=1,H=4,S=256,D=64,CAUSAL=1"),
    ],
)
def test_a_workload_gets_the_schedule_of_its_text(make, sizes, command):
    Path("built.tw").write_text(tw.build(*make()).source)
    expected = command.schedule(WORKLOADS, "--kernel", make.__name__, "--type", "T=f32", "--size", sizes)
    if make is scatter_add:  # The indices of a scatter's copy have the default names.
        expected = expected.replace("Y.n Y.c", "Y.i Y.j").replace("nc", "ij")
    assert command.schedule("built.tw", "--size", sizes) == expected != ""
