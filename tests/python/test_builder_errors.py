"""Each mistake is refused at the line that makes it, with a cure."""

import math
import pickle

import numpy as np
import pytest

import tilewright as tw

a, b = tw.placeholder("n", name="a"), tw.placeholder("n", name="b")
m, whole = tw.placeholder((2, 3), name="m"), tw.placeholder("n", "i8", "w")
k = tw.reduce_axis("n", "k")
inner = tw.reduce_axis(k, "r")
c = tw.compute("n", lambda i: a[i], "c")


def leaked_index():
    kept = []
    tw.compute(3, lambda row: kept.append(row) or 0)
    return kept[0]


def assign():
    a[0] = 1


USES_A_TENSOR = [
    lambda i: a + b[i],
    lambda i: b[i] + a,
    lambda i: a + b,
    lambda i: 2 * a,
    lambda i: np.float32(2) * a,
    lambda i: np.float64(2) < a,
    lambda i: -a,
    lambda i: a,
    lambda i: a == b[i],
    lambda i: tw.where(a == b, 1, 0),
    lambda i: tw.where(b[i] > 0, a, 0),
    lambda i: tw.exp(a),
    lambda i: np.exp(a),
    lambda i: math.exp(a),
    lambda i: tw.sum(a, k),
    lambda i: tw.sum(a),
    lambda i: tw.max(a, axis=0),
    lambda i: tw.max(b[i], a),
    lambda i: a.astype("i32"),
    lambda i: b[a],
    lambda i: 1 if a else 0,
    lambda i: tw.reduce_axis(a),
]


@pytest.mark.parametrize("function", USES_A_TENSOR)
def test_a_tensor_where_an_element_is_meant(function):
    with pytest.raises(tw.Error, match="the tensor 'a' is used without subscripts, where one element is") as caught:
        tw.compute("n", function)
    assert caught.value.code == "shape"
    assert "`a[i]`" in caught.value.hint


MISTAKES = [
    (lambda: m[k], "shape", "'m' has 2 dimensions, but is given 1 subscript"),
    (lambda: a[k, k], "shape", "write `a[i]`"),
    (lambda: a[k][k], "shape", "takes no subscripts"),
    (lambda: tw.placeholder(())[0], "shape", "takes no subscripts"),
    (lambda: a[1:], "shape", "no slices"),
    (lambda: m[..., 0], "shape", "no slices"),
    (lambda: m @ m, "shape", "tw.sum("),
    (lambda: a[k] + np.ones(3), "shape", "tw.placeholder"),
    (lambda: np.ones(3) + a[k], "shape", "tw.placeholder"),
    (lambda: list(a), "shape", "tw.sum(a[k], axis=k)"),
    (lambda: sum(a), "shape", "iterates"),
    (lambda: len(a), "shape", ".shape"),
    (lambda: tw.compute((2, 3), lambda i: 0), "shape", "has 2 dimensions, but its function takes 1 parameter"),
    (lambda: tw.compute((), lambda i, *more: 0), "shape", "has 0 dimensions"),
    (lambda: tw.placeholder((2, -1)), "shape", "0 or more"),
    (lambda: tw.placeholder(whole[0]), "shape", "uses data"),
    (lambda: tw.compute(3, lambda i: tw.compute(i, lambda j: 0)[0]), "shape", "uses an index"),
    (lambda: tw.reduce_axis((1, 2, 3)), "shape", "two bounds"),
    (lambda: tw.argmax(a[k], [k, inner]), "shape", "one axis"),
    (lambda: tw.scatter(m, 2, lambda u: (u, 0)), "shape", "is given 1 subscript"),
    (lambda: tw.size("n", default=-1), "shape", "0 or more"),
    (lambda: 1 if a[k] > 0 else 0, "type", "tw.where(c, a, b)"),
    (lambda: 1 if a[k] == b[k] else 0, "type", "`a[k] == b[k]`"),
    (lambda: 1 if tw.size("p") == tw.size("q") else 0, "type", "tw.where"),
    (lambda: k > 0 and k < 3, "type", "`&`"),
    (lambda: 0 <= k < 3, "type", "(a < b) & (b < c)"),
    (lambda: max(a[k], 0), "type", "tw.maximum"),
    (lambda: math.exp(a[k]), "type", "tw.exp(x)"),
    (lambda: np.exp(a[k]), "type", "tw.exp(x)"),
    (lambda: np.where(a[k] > 0, 1, 0), "type", "Tilewright's functions"),
    (lambda: np.ones(3)[k], "type", "tw.placeholder"),
    (lambda: int(k), "type", "astype"),
    (lambda: range(a.shape[0]), "type", "tw.reduce_axis(n)"),
    (lambda: [1, 2][k], "type", "tw.placeholder"),
    (lambda: a[k / 2], "type", "`//`"),
    (lambda: a[a[k]], "type", 'cast(x, "i64")'),
    (lambda: tw.placeholder(2.0), "type", "an extent must be an integer"),
    (lambda: tw.where(a[k], 1, 0), "type", "write `a[k] != 0`"),
    (lambda: a[k] ^ 2, "type", "`**`"),
    (lambda: whole[k] + 300, "type", "300 does not fit i8"),
    (lambda: a[k] + 2**64, "type", "does not fit"),
    (lambda: a[k] + 1j, "type", "not complex"),
    (lambda: a[k] + "n", "type", "tw.size('n')"),
    (lambda: tw.where(k == "m", 1, 0), "type", "tw.size('m')"),
    (lambda: tw.where(k != None, 1, 0), "type", "not NoneType"),  # noqa: E711
    (lambda: tw.compute(3, lambda i: None), "type", "`return`"),
    (lambda: tw.compute(3, lambda i: (i, i)), "type", "one value for each element"),
    (lambda: tw.compute(3, a[k]), "type", "a function of the indices"),
    (lambda: tw.placeholder(3, "complex64"), "type", "no element type 'complex64'"),
    (lambda: tw.placeholder(3, "x"), "type", "no element type 'x'"),
    (lambda: tw.placeholder(3, name=1), "type", "a name must be a str"),
    (lambda: tw.sum(a[k]), "type", "needs an axis"),
    (lambda: tw.sum(a[k], axis=0), "type", "`0` is not one"),
    (lambda: tw.compute("n", lambda i: tw.sum(a[i], i)), "type", "reduce_axis"),
    (lambda: tw.max(0, k), "type", "use `maximum`"),
    (lambda: tw.scatter(whole, 2, lambda u: (u, 0.5)), "type", "cannot be updated with a float"),
    (lambda: tw.scatter(whole, 2, lambda u: (u, 300)), "type", "does not fit"),
    (lambda: tw.scatter(a, 2, lambda u: u), "type", "subscripts and a value"),
    (lambda: tw.scatter(a, 2, lambda u: (u, 0), "mean"), "type", "'mean'"),
    (lambda: tw.build([a, c], [c]), "type", "'c' is computed"),
    (lambda: tw.build([a], []), "type", "needs an output"),
    (lambda: tw.build([a], [a[0]]), "type", "tw.compute((), "),
    (lambda: tw.build([np.ones(3)], [c]), "type", "pass arrays to the kernel"),
    (lambda: tw.compute(3, lambda i: a[k]), "name", "the axis 'k' is used, but nothing reduces over it"),
    (lambda: tw.compute((), lambda: tw.sum(a[inner], inner)), "name", "the axis 'k'"),
    (lambda: tw.compute(3, lambda i: a[leaked_index()]), "name", "the index 'row' is used outside"),
    (lambda: tw.sum(a[k], [k, k]), "name", "twice"),
    (lambda: tw.sum(a[inner], k), "name", "reduce over 'r' first"),
    (lambda: tw.build([b], [c]), "name", "'a' is read, but is not among the inputs"),
    (lambda: tw.build([tw.placeholder("n", name="a")], [c]), "name", "still different tensors"),
    (lambda: tw.build([a, a], [c]), "name", "twice"),
    (lambda: tw.build([], [tw.compute(tw.size("s", 1), lambda i: tw.size("s", 2))]), "name", "two defaults"),
    (assign, "name", "tw.scatter"),
    (lambda: tw.placeholder((1,) * 33), "limit", "33 dimensions"),
    (lambda: pickle.dumps(a), "unsupported", "tw.build"),
]


@pytest.mark.parametrize(("mistake", "code", "words"), MISTAKES, ids=[words for _, _, words in MISTAKES])
def test_a_mistake(mistake, code, words):
    with pytest.raises(tw.Error) as caught:
        mistake()
    assert caught.value.code == code
    assert words in str(caught.value)


def test_an_error_from_compiling_quotes_the_printed_text():
    kernel = tw.build([a], [tw.compute("n", lambda i: a[i + 1], "c")])
    with pytest.raises(tw.Error) as caught:
        kernel(np.ones(3, np.float32))
    assert (caught.value.code, caught.value.line) == ("bounds", 2)
    assert "2 |   c[i < n] = a[i + 1]" in str(caught.value)
