"""Elementwise operations on matrices."""

import numpy as np

from ..libraries import functional, torch
from ..peers import node, numpy_peer, onnx_peer, torch_peer
from ..problem import Array, Data, Problem, in_float64


def numpy_gelu(x: Array) -> Array:
    """For references only. NumPy has no erf, so it borrows PyTorch's and is no peer for GELU."""
    y: Array = 0.5 * x * (1 + torch.erf(torch.from_numpy(x / np.sqrt(2))).numpy())
    return y


def add(m: int, n: int) -> Problem:
    data = Data()
    a, b = data.uniform(m, n), data.uniform(m, n)
    peers = [
        numpy_peer(np.add, a, b),
        torch_peer(torch.add, a, b),
        onnx_peer([node("Add", "a b")], {"a": a, "b": b}),
    ]
    return Problem([a, b], a + b, peers, exact=True)


def bias_gelu(m: int, n: int) -> Problem:
    data = Data()
    x, b = data.uniform(m, n, low=-3), data.uniform(n)
    peers = [
        torch_peer(lambda x, b: functional.gelu(x + b), x, b),
        onnx_peer([node("com.microsoft.BiasGelu", "x b")], {"x": x}, {"b": b}),
    ]
    return Problem([x, b], in_float64(lambda x, b: numpy_gelu(x + b), x, b), peers)


def swiglu(m: int, n: int) -> Problem:
    def with_numpy(gate: Array, up: Array) -> Array:
        y: Array = gate * up / (1 + np.exp(-gate))
        return y

    data = Data()
    gate, up = data.uniform(m, n, low=-3), data.uniform(m, n)
    graph = [node("com.microsoft.QuickGelu", "gate", "h", alpha=1.0), node("Mul", "h up")]
    peers = [
        numpy_peer(with_numpy, gate, up),
        torch_peer(lambda gate, up: functional.silu(gate).mul_(up), gate, up),
        onnx_peer(graph, {"gate": gate, "up": up}),
    ]
    return Problem([gate, up], in_float64(with_numpy, gate, up), peers)
