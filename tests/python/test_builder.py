"""What the builder makes: values, types and text."""

import copy
import functools
import math
import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tilewright as tw

ROOT = Path(__file__).parents[2]
X = np.array([3, -1, 4, 1, -5, 9], np.float32)


def run(inputs, outputs, *arguments, **sizes):
    return tw.build(inputs, outputs, target="interp")(*arguments, **sizes)


def test_a_size_may_be_left_open():
    a = tw.placeholder("n")
    twice = [tw.compute("n", lambda i: 2 * a[i])]
    assert tw.build([a], twice, dynamic="n")(X).tolist() == (2 * X).tolist()
    with pytest.raises(tw.Error, match="'m'"):
        tw.build([a], twice, dynamic="m")(X)


def test_a_kernel_is_its_source_and_pickles():
    a = tw.placeholder((6,), np.float32, name="a")
    c = tw.compute((6,), lambda i: a[i] + a[5 - i], name="c")
    kernel = tw.build([a], [c], target="cpu", threads=1, schedule=tw.Schedule().vectorize("c.i", 4))
    assert kernel.source == "kernel c(a: f32[6]) -> c {\n  c[i] = a[i] + a[5 - i]\n}\n"
    restored = pickle.loads(pickle.dumps(kernel))
    assert (restored.source, restored.threads) == (kernel.source, 1)
    for each in kernel, restored, tw.compile(kernel.source):
        np.testing.assert_array_equal(each(X), X + X[::-1])


def test_tensors_know_their_shapes_and_types():
    n = tw.size("n")
    a = tw.placeholder([np.int64(4), "n", n + 1], "float16", "a")
    assert (a.name, a.dtype, a.ndim) == ("a", "f16", 3)
    assert a.shape == (4, n, n + 1)
    assert type(a.shape[0]) is int
    assert (str(a), repr(a)) == ("a: f16[4, n, n + 1]", "<tilewright.Tensor 'a': f16[4, n, n + 1]>")
    assert tw.placeholder(3, ml_dtypes.bfloat16).dtype == "bf16"
    assert tw.placeholder(np.array([2, 3]), "i8").shape == (2, 3)
    assert tw.placeholder("n", bool).shape == (n,) == ("n",) != ("m",)
    assert n not in (None, "m")
    assert a in [tw.placeholder(()), a]
    assert {a: 1}[copy.deepcopy(a)] == 1


@pytest.mark.parametrize("number", [0.1, -0.0, 5e-324, 1e300, -math.inf, math.nan, np.float32(0.1), np.float16(1e-7)])
def test_real_numbers_keep_their_exact_values(number):
    x = tw.placeholder((), "f64")
    result = run([x], [tw.compute((), lambda: number * x)], 1.0)
    assert result.tobytes() == np.float64(number).tobytes()


@pytest.mark.parametrize(
    ("number", "dtype"),
    [(-(2**63), "i64"), (2**63 - 1, "i64"), (2**64 - 1, "u64"), (np.uint64(2**63), "u64"), (np.int64(-128), "i8")],
)
def test_integers_keep_their_exact_values_and_take_the_other_type(number, dtype):
    x = tw.placeholder((), dtype)
    y = tw.compute((), lambda: number + x)
    assert y.dtype == dtype
    assert run([x], [y], 0).item() == int(number)


def test_numpy_numbers_are_literals_on_either_side():
    x = tw.placeholder((), "f16", "x")
    half = ml_dtypes.bfloat16(0.5)
    assert [
        str(each) for each in (np.float64(2) * x, x / np.int8(3), np.float32(1) < x, half - x, x + np.array(1))
    ] == [
        "2.0 * x",
        "x / 3",
        "1.0 < x",
        "0.5 - x",
        "x + 1",
    ]
    assert (np.float64(2) * x).dtype == "f16"
    assert str(np.True_ & (x > 0)) == "true and x > 0"


def test_pythons_own_functions_of_numbers():
    x = tw.placeholder((), name="x")
    made = abs(x), round(x), math.floor(x), math.ceil(x), *divmod(x, 2), *divmod(2, x), sum([x, x]), pow(x, 2)
    assert list(map(str, made)) == (
        "abs(x);round(x);floor(x);ceil(x);x // 2;x % 2;2 // x;2 % x;0 + x + x;x ** 2".split(";")  # noqa: SIM905
    )


def test_conditions_guard_subscripts():
    a = tw.placeholder("n")
    before = tw.compute("n", lambda i: tw.where(i > 0, a[i - 1], 0))
    rises = tw.compute("n", lambda i: (i > 0) & (a[i - 1] < a[i]))
    peaks = tw.compute("n", lambda i: (i + 1 == a.shape[0]) | ~(a[i + 1] >= a[i]))
    results = run([a], [before, rises, peaks], X)
    assert [each.tolist() for each in results] == [[0, 3, -1, 4, 1, -5], [0, 0, 1, 0, 0, 1], [1, 0, 1, 1, 0, 1]]


@pytest.mark.parametrize("name", ["sum", "prod", "min", "max", "argmin", "argmax"])
def test_each_reduction(name):
    a = tw.placeholder((2, 3))
    k, r = tw.reduce_axis(3), tw.reduce_axis((0, 2), name="r")
    reduce, expected = getattr(tw, name), getattr(np, name)
    rows = tw.compute(2, lambda i: reduce(a[i, k], k))
    columns = tw.compute(3, lambda j: reduce(a[r, j], axis=[r]))
    outputs, references = [rows, columns], [expected(X.reshape(2, 3), 1), expected(X.reshape(2, 3), 0)]
    if not name.startswith("arg"):
        outputs += [tw.compute((), lambda: reduce(a[r, k], [r, k])), tw.compute(2, lambda i: reduce(a[i, 0], axis=[]))]
        references += [expected(X), X[::3]]
    for result, reference in zip(run([a], outputs, X.reshape(2, 3)), references, strict=True):
        np.testing.assert_array_equal(result, reference, strict=True)


def test_bounds_use_outer_indices_and_loaded_integers():
    values, starts = tw.placeholder("n", name="v"), tw.placeholder(tw.size("rows") + 1, "i32", "p")

    def row(r):
        k = tw.reduce_axis((starts[r], starts[r + 1]), "k")
        return tw.sum(values[k], k)

    def running(i):
        k = tw.reduce_axis(i + 1)
        return tw.max(values[k], axis=k)

    totals = tw.compute("rows", row, "t")
    assert str(totals) == "t[r < rows] = sum[p[r] <= k < p[r + 1]](v[k])"
    results = run([values, starts], [totals, tw.compute("n", running)], X, np.int32([0, 2, 2, 6]), rows=3)
    assert [each.tolist() for each in results] == [[2, 0, 9], [3, 3, 4, 4, 4, 9]]


def test_one_axis_serves_nested_reductions():
    a = tw.placeholder("n", name="a")
    k = tw.reduce_axis("n", "k")
    total = tw.compute((), lambda: tw.sum(a[k] - tw.max(a[k], k) + a[k], k), "s")
    assert str(total) == "s = sum[k](a[k] - max[k_2](a[k_2]) + a[k])"
    assert run([a], [total], X) == (2 * X - 9).sum()


def test_a_range_is_written_unless_every_subscript_gives_it():
    a, b = tw.placeholder(6, name="a"), tw.placeholder(4, name="b")
    c = tw.compute(4, lambda i: b[i] + a[i], "c")
    assert str(c) == "c[i < 4] = b[i] + a[i]"
    np.testing.assert_array_equal(run([a, b], [c], X, X[2:]), X[:4] + X[2:])


def test_sizes_are_given_by_name_or_by_default():
    a, step, unnamed = tw.placeholder("n", name="a"), tw.size("step", default=2), tw.size()
    c = tw.compute((a.shape[0] + step - 1) // step, lambda i: a[i * step] + unnamed, "c")
    kernel = tw.build(a, c, "interp", name="every other")
    assert kernel.source.startswith("kernel every_other(a: f32[n], step: size = 2, N: size) -> c {")
    assert (kernel(X, N=0).tolist(), kernel(X, step=4, N=1).tolist()) == ([3, 4, -5], [4, -4])


def test_an_output_may_be_an_input_a_repeat_or_read_by_another():
    a, unused = tw.placeholder("n", name="a"), tw.placeholder(())
    b = tw.compute("n", lambda i: a[i] + 1)
    c = tw.compute("n", lambda i: b[i] * 2)
    results = run([unused, a], [c, a, b, c], 0, X)
    np.testing.assert_array_equal(results, [(X + 1) * 2, X, X + 1, (X + 1) * 2])


def test_functions_of_any_kind_give_indices():
    a = tw.placeholder((2, 3), name="a")
    scaled = functools.partial(lambda by, row, column: by * a(row, column), 2)
    assert str(tw.compute(a.shape, scaled, "c")) == "c[row, column] = 2 * a[row, column]"
    assert str(tw.compute((3, 2), lambda *at: a[at[::-1]], "c")) == "c[i, j] = a[j, i]"
    assert str(tw.compute(3, lambda j, row=1: a[row, j], "c")) == "c[j] = a[1, j]"
    assert str(tw.compute(a.shape, a, "c")) == "c[i, j] = a[i, j]"


@pytest.mark.parametrize(
    ("combine", "function"),
    [("set", None), ("add", np.add), ("multiply", np.multiply), ("min", np.minimum), ("max", np.maximum)],
)
def test_a_scatter_updates_a_copy_in_order(combine, function):
    data, at, values = tw.placeholder((2, 3)), tw.placeholder(("u", 2), "i32"), tw.placeholder("u")
    updated = tw.scatter(data, "u", lambda u: ((at[u, 0], at[u, 1]), values[u]), combine)
    change = tw.compute(data.shape, lambda i, j: updated[i, j] - data[i, j])
    places, given, expected = np.int32([[1, 2], [0, 0], [1, 2]]), np.float32([20, 2, -3]), X.reshape(2, 3).copy()
    for place, value in zip(map(tuple, places), given, strict=True):
        expected[place] = function(expected[place], value) if function else value
    result = tw.build([data, at, values], [change])(X.reshape(2, 3), places, given)
    np.testing.assert_array_equal(result, expected - X.reshape(2, 3))


NAMES = ["sum", "f32", "size", "for", "exp", "i", "k", "out", "a b", "a_b", "1x", "x\n}\nkernel y", "é", "é", "\0#", ""]


@pytest.mark.parametrize("name", [*NAMES, "\ud800", "while", "\u202e", pytest.param("é" * 2000, id="long")])
def test_any_name_is_made_legal_and_unique(name):
    n = tw.size(name)
    a, b, k = tw.placeholder(n, name=name), tw.placeholder(n, name=name), tw.reduce_axis(n, name)
    total = tw.compute((), lambda: tw.sum(a[k], k), name)
    kernel = tw.build([a, b], [tw.compute(n, lambda i: b[i] - total, name)], "interp", name=name)
    np.testing.assert_array_equal(kernel(X, 2 * X), 2 * X - X.sum())
    assert sum(" = " in line for line in kernel.source.splitlines()) == 2


def test_a_made_up_name_never_displaces_a_given_one():
    tensors = [tw.placeholder((), name=name) for name in (None, "a b", "x", "x", "X", "a_b", "x_2")]
    assert str(sum(tensors)) == "0 + X_2 + a_b_2 + x + x_3 + X + a_b + x_2"
