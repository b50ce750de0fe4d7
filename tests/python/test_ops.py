"""`tilewright.ops` against NumPy. ONNX's node tests cover their settings further."""

from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tilewright as tw
from tilewright import ops

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.standard_normal((2, 2, 4, 37), np.float32)
V = RANDOM.standard_normal(37, np.float32)
CHANNELS = RANDOM.uniform(1, 2, 4).astype(np.float32)
FILTER = RANDOM.standard_normal((6, 4, 3), np.float32)
PICKS = RANDOM.integers(-37, 37, (2, 4, 5))
ROWS = np.array([[0, 1], [-1, 3], [0, 1]])


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def standard(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def windows(x, pads=(0, 0), value=0):
    return sliding_window_view(np.pad(x, [(0, 0), (0, 0), pads], constant_values=value), 3, -1)


def spread(x, weights):
    result = np.zeros((2, 4, 75), np.float32)
    for tap in range(3):
        result[..., tap : tap + 73 : 2] += np.einsum("nci,cf->nfi", x, weights[..., tap])
    return result


def updated(function, x, places, values):
    result = x.copy()
    function.at(result, places, values)
    return result


CASES = {
    "arithmetic": (
        lambda x, v: ops.divide(ops.subtract(ops.add(x, v), 1), ops.multiply(2, v)),
        (X, V),
        (X + V - 1) / (2 * V),
    ),
    "where": (
        lambda c, x: ops.cast(ops.where(c, ops.relu(x), 7), "i32"),
        (V > 0, X),
        np.where(V > 0, np.maximum(X, 0), 7).astype(np.int32),
    ),
    "elementwise": (lambda x, v: ops.elementwise(tw.atan2, x, v), (X, V), np.arctan2(X, V)),
    "sum": (lambda x: ops.sum(x, (0, -1), keepdims=True), (X,), X.sum((0, -1), keepdims=True)),
    "mean of integers": (ops.mean, (np.full(4, 2**30, np.int32),), np.float32(2**30)),
    "softmax of bytes": (ops.softmax, (np.uint8([1, 2, 3]),), softmax(np.float32([1, 2, 3]))),
    "residual": (
        lambda x, w: ops.add(ops.conv(x, w, pads=1), x),
        (X, FILTER[:4]),
        np.einsum("ncit,fct->nfi", windows(X, (1, 1)), FILTER[:4]) + X,
    ),
    "neighbours": (lambda v: ops.add(ops.slice(v, 0, 1), ops.slice(v, 0, None, -1)), (V,), V[1:] + V[:-1]),
    "mirror": (lambda v: ops.add(ops.slice(v, 0, step=-1), v), (V,), V[::-1] + V),
    "prod": (lambda x: ops.prod(x, 1), (X,), X.prod(1)),
    "mean": (ops.mean, (X,), X.mean()),
    "extremes": (lambda x: ops.min(ops.max(x, 0), -1), (X,), X.max(0).min(-1)),
    "positions": (lambda x: ops.subtract(ops.argmax(x, 2), ops.argmin(x, 2)), (X,), X.argmax(2) - X.argmin(2)),
    "cumsum": (lambda x: ops.cumsum(x, -1, reverse=True), (X,), X[..., ::-1].cumsum(-1)[..., ::-1]),
    "cumprod": (lambda x: ops.cumprod(x, 1), (X,), X.cumprod(1)),
    "matmul": (lambda x, y: ops.matmul(x, ops.transpose(y)), (X, Y[0]), X @ Y[0].T),
    "matmul of bytes": (ops.matmul, (np.int8([[-128, 127]]), np.int8([[-128], [127]])), np.int32([[32513]])),
    "einsum": (
        lambda x, y, v: ops.einsum("...ik,...jk,k->...ji", x, y, v),
        (X, Y, V),
        np.einsum("bik,bjk,k->bji", X, Y, V),
    ),
    "conv": (
        lambda x, w: ops.conv(x, w, strides=2, pads=[(1, 2)]),
        (X, FILTER),
        np.einsum("ncit,fct->nfi", windows(X, (1, 2))[:, :, ::2], FILTER),
    ),
    "conv_transpose": (lambda x, w: ops.conv_transpose(x, w, strides=2), (X, FILTER[:4]), spread(X, FILTER[:4])),
    "max_pool": (lambda x: ops.max_pool(x, 3, pads=1), (X,), windows(X, (1, 1), -np.inf).max(-1)),
    "average_pool": (lambda x: ops.average_pool(x, 3, pads=1), (X,), np.nanmean(windows(X, (1, 1), np.nan), -1)),
    "layer_norm": (lambda x, v: ops.layer_norm(x, v, v), (X, V), standard(X) * V + V),
    "rms_norm": (ops.rms_norm, (X, V), X / np.sqrt((X * X).mean(-1, keepdims=True) + 1e-5) * V),
    "group_norm": (
        lambda x, c: ops.group_norm(x, c, c, 2),
        (X, CHANNELS),
        (standard(X.reshape(2, 2, -1)).reshape(X.shape) + 1) * CHANNELS[:, None],
    ),
    "batch_norm": (
        lambda x, c: ops.batch_norm(x, c, c, c, c, epsilon=0),
        (X, CHANNELS),
        (X - CHANNELS[:, None]) * CHANNELS[:, None] ** 0.5 + CHANNELS[:, None],
    ),
    "softmaxes": (lambda x: ops.log_softmax(ops.softmax(x)), (X,), np.log(softmax(softmax(X)))),
    "attention": (
        lambda x, y: ops.attention(x, y, y, causal=True),
        (X, Y),
        softmax(np.where(np.tri(4, dtype=bool), X @ Y.swapaxes(1, 2) / 37**0.5, -np.inf)) @ Y,
    ),
    "reshape": (lambda x: ops.reshape(x, (x.shape[0] * x.shape[1], x.shape[2])), (X,), X.reshape(8, 37)),
    "broadcast_to": (lambda v: ops.broadcast_to(v, (3, *v.shape)), (V,), np.tile(V, (3, 1))),
    "slice": (lambda x: ops.slice(x, 2, -2, 3, -4), (X,), X[..., -2:3:-4]),
    "concat": (lambda x, y: ops.concat([x, y, x], 1), (X, Y), np.concatenate([X, Y, X], 1)),
    "pad": (
        lambda x: ops.pad(x, [(0, 0), (5, 5), (2, 0)], "reflect"),
        (X,),
        np.pad(X, [(0, 0), (5, 5), (2, 0)], "reflect"),
    ),
    "resize": (
        lambda v: ops.resize(v, 2 * v.shape[0] - 1, "linear", coordinates="align_corners"),
        (V,),
        np.interp(np.arange(73) / 2, np.arange(37), V).astype(np.float32),
    ),
    "quantize": (
        lambda x, s, z: ops.dequantize(ops.quantize(x, s, z), s, z),
        (X, CHANNELS / 9, np.int8([0, 1, 2, 3])),
        np.round(X / (CHANNELS / 9)[:, None]) * (CHANNELS / 9)[:, None],
    ),
    "gather": (lambda x, p: ops.gather(x, p, 2), (X, PICKS), X.take(PICKS, 2)),
    "gather_elements": (lambda x, p: ops.gather_elements(x, p, 2), (X, PICKS), np.take_along_axis(X, PICKS, 2)),
    "gather_nd": (ops.gather_nd, (X, ROWS), X[tuple(ROWS.T)]),
    "scatter_elements": (
        lambda v, p, u: ops.scatter_elements(v, p, u, combine="add"),
        (V, PICKS[0, 0], V[:5]),
        updated(np.add, V, PICKS[0, 0], V[:5]),
    ),
} | {
    f"scatter_nd {name}": (
        lambda x, r, u, name=name: ops.scatter_nd(x, r, u, name),
        (X, ROWS, Y[0, :3]),
        updated(function, X, tuple(ROWS.T), Y[0, :3]),
    )
    for name, function in {"add": np.add, "multiply": np.multiply, "min": np.minimum, "max": np.maximum}.items()
}


@pytest.mark.parametrize("has_sizes", [False, True], ids=["numbers", "sizes"])
@pytest.mark.parametrize("name", CASES)
def test_it_agrees_with_numpy(name, has_sizes):
    function, arrays, want = CASES[name]
    inputs = [
        tw.placeholder([f"N{n}" if has_sizes and n > 3 else n for n in each.shape], each.dtype) for each in arrays
    ]
    got = tw.build(inputs, function(*inputs))(*arrays)
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("mistake", "code", "words"),
    [
        (lambda x: ops.add(x, ops.transpose(x)), "shape", "cannot broadcast the shapes [2, 3] and [3, 2]"),
        (lambda x: ops.sum(x, 2), "shape", "sum is given the axis 2 of a tensor of rank 2"),
        (lambda x: ops.einsum("ij->k", x), "shape", "the result's 'k'"),
        (lambda x: ops.reshape(x, (4,)), "shape", "cannot make the shape [4]"),
        (lambda x: ops.gather(x, x), "type", "integer indices"),
        (lambda x: ops.pad(x, 1, "mirror"), "type", "'mode' cannot be 'mirror'"),
        (lambda x: ops.softmax(x, 0.5), "type", "'axis' must be an int"),
        (lambda x: ops.pad(x, (1, 2)), "shape", "a pair for each dimension"),
        (lambda x: ops.einsum("ii", x), "shape", "einsum cannot"),
        (lambda x: ops.einsum("...i->i", x), "shape", "lacks `...`"),
        (lambda x: ops.reshape(tw.placeholder(("N", 3)), ("N", 3, 2)), "shape", "cannot make the shape"),
        (lambda x: ops.conv(tw.placeholder((1, "C", 5)), tw.placeholder((2, 2, 3)), groups=2), "shape", "in 2 groups"),
        (lambda x: ops.sum(x, keepdims=X), "type", "True or False"),
        (lambda x: ops.relu(X), "type", "not ndarray"),
    ],
)
def test_mistakes(mistake, code, words):
    with pytest.raises(tw.Error) as caught:
        mistake(tw.placeholder((2, 3)))
    assert (caught.value.code, words in caught.value.message) == (code, True), caught.value


def test_a_long_transposed_window_takes_no_scratch_for_each_tap(command):
    x, w = tw.placeholder((1, 1, 20_000)), tw.placeholder((1, 1, 4096))
    Path("k.tw").write_text(tw.build([x, w], ops.conv_transpose(x, w, strides=2)).source)
    assert command.json("check", "k.tw")["scratch_bytes"] < 1 << 20
