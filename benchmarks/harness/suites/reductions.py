"""Softmax, normalisations and plain reductions of a matrix."""

from functools import partial
from typing import Any

import numpy as np

from ..libraries import functional, torch
from ..peers import node, numpy_peer, onnx_peer, torch_peer
from ..problem import Array, Data, Problem, in_float64

_EPSILON = 1e-5


def softmax(m: int, n: int, axis: int = 1) -> Problem:
    def with_numpy(x: Array) -> Array:
        y: Array = x - x.max(axis, keepdims=True)
        np.exp(y, out=y)
        y /= y.sum(axis, keepdims=True)
        return y

    x = Data().uniform(m, n, low=-7)
    peers = [
        numpy_peer(with_numpy, x),
        torch_peer(partial(torch.softmax, dim=axis), x),
        onnx_peer([node("Softmax", "x", axis=axis)], {"x": x}),
    ]
    return Problem([x], in_float64(with_numpy, x), peers)


def log_softmax(m: int, n: int) -> Problem:
    def with_numpy(x: Array) -> Array:
        y: Array = x - x.max(1, keepdims=True)
        y -= np.log(np.exp(y).sum(1, keepdims=True))
        return y

    x = Data().uniform(m, n, low=-7)
    peers = [
        numpy_peer(with_numpy, x),
        torch_peer(partial(torch.log_softmax, dim=1), x),
        onnx_peer([node("LogSoftmax", "x", axis=1)], {"x": x}),
    ]
    return Problem([x], in_float64(with_numpy, x), peers)


def _numpy_rmsnorm(x: Array, gain: Array) -> Array:
    mean_square = np.einsum("ij,ij->i", x, x)[:, None] / x.shape[1]
    y: Array = x * (1 / np.sqrt(mean_square + _EPSILON))
    y *= gain
    return y


def _numpy_layernorm(x: Array, gain: Array, bias: Array) -> Array:
    y = _numpy_rmsnorm(x - x.mean(1, keepdims=True), gain)
    y += bias
    return y


def _torch_layernorm(x: Any, gain: Any, bias: Any) -> Any:
    return functional.layer_norm(x, gain.shape, gain, bias, _EPSILON)


def rmsnorm(m: int, n: int) -> Problem:
    data = Data()
    x, g = data.uniform(m, n), data.uniform(n)
    graph = [node("SimplifiedLayerNormalization", "x g", epsilon=_EPSILON)]
    peers = [
        numpy_peer(_numpy_rmsnorm, x, g),
        torch_peer(lambda x, g: functional.rms_norm(x, (n,), g, _EPSILON), x, g),
        onnx_peer(graph, {"x": x}, {"g": g}),
    ]
    return Problem([x, g], in_float64(_numpy_rmsnorm, x, g), peers)


def layernorm(m: int, n: int) -> Problem:
    data = Data()
    x, g, b = data.uniform(m, n), data.uniform(n), data.uniform(n)
    graph = [node("LayerNormalization", "x g b", epsilon=_EPSILON)]
    peers = [
        numpy_peer(_numpy_layernorm, x, g, b),
        torch_peer(_torch_layernorm, x, g, b),
        onnx_peer(graph, {"x": x}, {"g": g, "b": b}),
    ]
    return Problem([x, g, b], in_float64(_numpy_layernorm, x, g, b), peers)


def add_layernorm(m: int, n: int) -> Problem:
    def with_numpy(x: Array, r: Array, g: Array, b: Array) -> Array:
        return _numpy_layernorm(x + r, g, b)

    data = Data()
    x, r, g, b = data.uniform(m, n), data.uniform(m, n), data.uniform(n), data.uniform(n)
    inputs, weights = {"x": x, "r": r}, {"g": g, "b": b}
    separate = [node("Add", "x r", "z"), node("LayerNormalization", "z g b", epsilon=_EPSILON)]
    fused = [node("com.microsoft.SkipLayerNormalization", "x r g b", epsilon=_EPSILON)]
    peers = [
        numpy_peer(with_numpy, x, r, g, b),
        torch_peer(lambda x, r, g, b: _torch_layernorm(x + r, g, b), x, r, g, b),
        onnx_peer(separate, inputs, weights),
        onnx_peer(fused, inputs, weights, form="SkipLayerNorm"),
    ]
    return Problem([x, r, g, b], in_float64(with_numpy, x, r, g, b), peers)


def sums(m: int, n: int, axes: tuple[int, ...]) -> Problem:
    # Terms of one sign keep a lone total away from zero, where no tolerance would fit.
    x = Data().uniform(m, n, low=0)
    with_numpy = partial(np.sum, axis=axes)
    peers = [
        numpy_peer(with_numpy, x),
        torch_peer(partial(torch.sum, dim=axes), x),
        onnx_peer([node("ReduceSum", "x axes", keepdims=0)], {"x": x}, {"axes": np.array(axes)}),
    ]
    return Problem([x], in_float64(with_numpy, x), peers)


def row_argmax(m: int, n: int) -> Problem:
    x = Data().uniform(m, n)
    peers = [
        numpy_peer(partial(np.argmax, axis=1), x),
        torch_peer(partial(torch.argmax, dim=1), x),
        onnx_peer([node("ArgMax", "x", axis=1, keepdims=0)], {"x": x}),
    ]
    return Problem([x], x.argmax(1), peers)
