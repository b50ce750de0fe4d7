"""Matrix products. Shapes are M x N x K, after the batch."""

import platform
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..libraries import functional, torch
from ..peers import node, numpy_peer, onnx_peer, onnx_session, torch_peer
from ..problem import Array, Contender, Data, Problem, in_float64, placed
from .elementwise import numpy_gelu

# The min-plus peers work on blocks of rows whose sums stay in a second-level cache.
_BLOCK_ELEMENTS = 1 << 17


def _matmul_peers(a: Array, b: Array) -> list[Contender]:
    return [
        numpy_peer(np.matmul, a, b),
        torch_peer(torch.matmul, a, b),
        onnx_peer([node("MatMul", "a b")], {"a": a}, {"b": b}),
    ]


def matmul(m: int, n: int, k: int, dtype: DTypeLike = np.float32) -> Problem:
    data = Data()
    a, b = data.uniform(m, k, dtype=dtype), data.uniform(k, n, dtype=dtype)
    linear = torch_peer(functional.linear, a, placed(b.T), form="linear")
    peers = [*_matmul_peers(a, b), linear]
    return Problem([a, b], in_float64(np.matmul, a, b), peers, flops=2 * m * n * k)


def transposed_matmul(m: int, n: int, k: int, layout: str, as_views: bool = False) -> Problem:
    """`layout` has a letter for each operand, "t" if it is stored transposed and "n" if not."""
    data = Data()
    flip_a, flip_b = (letter == "t" for letter in layout)
    stored_a = data.uniform(k, m) if flip_a else data.uniform(m, k)
    stored_b = data.uniform(n, k) if flip_b else data.uniform(k, n)
    a = stored_a.T if flip_a else stored_a
    b = stored_b.T if flip_b else stored_b
    gemm = node("Gemm", "a b", transA=int(flip_a), transB=int(flip_b))
    peers = [
        numpy_peer(np.matmul, a, b),
        torch_peer(torch.matmul, a, b),
        onnx_peer([gemm], {"a": stored_a}, {"b": stored_b}),
    ]
    arguments = [a, b] if as_views else [stored_a, stored_b]
    return Problem(arguments, in_float64(np.matmul, a, b), peers, flops=2 * m * n * k)


def matrix_vector(m: int, k: int) -> Problem:
    data = Data()
    a, x = data.uniform(m, k), data.uniform(k)
    peers = [
        *_matmul_peers(a, x),
        onnx_peer([node("MatMul", "x a")], {"x": x}, {"a": a.T}, form="packed"),
    ]
    return Problem([a, x], in_float64(np.matmul, a, x), peers, flops=2 * m * k)


def vector_matrix(k: int, n: int) -> Problem:
    data = Data()
    x, a = data.uniform(k), data.uniform(k, n)
    return Problem([x, a], in_float64(np.matmul, x, a), _matmul_peers(x, a), flops=2 * k * n)


def batch_matmul(batch: int, m: int, n: int, k: int) -> Problem:
    data = Data()
    a, b = data.uniform(batch, m, k), data.uniform(batch, k, n)
    expected = in_float64(np.matmul, a, b)
    return Problem([a, b], expected, _matmul_peers(a, b), flops=2 * batch * m * n * k)


def matmul_int8(m: int, n: int, k: int) -> Problem:
    data = Data()
    a = data.integers(m, k, low=-128, end=128, dtype=np.int8)
    b = data.integers(k, n, low=-128, end=128, dtype=np.int8)

    def through_floats(a: Array, b: Array) -> Array:
        """Exact while every partial sum is below 2^24, and NumPy's only route to a BLAS."""
        product: Array = a.astype(np.float32) @ b.astype(np.float32)
        return product.astype(np.int32)

    peers = [
        numpy_peer(through_floats, a, b, form="via f32"),
        onnx_peer([node("MatMulInteger", "a b")], {"a": a}, {"b": b}),
    ]
    if platform.machine() == "x86_64":
        # ONNX Runtime's fast exact kernel there takes unsigned operands with zero points.
        shifted_a, shifted_b = (x.view(np.uint8) ^ np.uint8(128) for x in (a, b))
        weights = {"b": shifted_b, "zero": np.array(128, np.uint8)}
        product = node("MatMulInteger", "a b zero zero")
        peers.append(onnx_peer([product], {"a": shifted_a}, weights, form="u8"))
    peers.append(torch_peer(lambda a, b: (a.float() @ b.float()).int(), a, b, form="via f32"))
    expected = (a.astype(np.float64) @ b.astype(np.float64)).astype(np.int32)
    return Problem([a, b], expected, peers, flops=2 * m * n * k)


def dense_gelu(m: int, n: int, k: int) -> Problem:
    data = Data()
    # Scaled like trained weights, so that the sums fall where GELU curves.
    x, w, b = data.uniform(m, k), placed(data.uniform(k, n) * (3 / k**0.5)), data.uniform(n)
    weights = {"w": w, "b": b}
    gemm = [node("Gemm", "x w b", "h"), node("Gelu", "h")]
    fused = [node("MatMul", "x w", "h"), node("com.microsoft.BiasGelu", "h b")]
    peers = [
        torch_peer(lambda x, w, b: functional.gelu(torch.addmm(b, x, w)), x, w, b),
        torch_peer(
            lambda *each: functional.gelu(functional.linear(*each)),
            x,
            placed(w.T),
            b,
            form="linear",
        ),
        onnx_peer(gemm, {"x": x}, weights),
        onnx_peer(fused, {"x": x}, weights, form="BiasGelu"),
    ]
    expected = in_float64(lambda x, w, b: numpy_gelu(x @ w + b), x, w, b)
    return Problem([x, w, b], expected, peers, flops=2 * m * n * k)


def _by_row_blocks(
    block: Callable[[Any, Any], Any], join: Callable[[list[Any]], Any], rows: int
) -> Callable[[Array, Array], Array]:
    return lambda a, b: join([block(a[i : i + rows, :, None], b) for i in range(0, len(a), rows)])


def min_plus(m: int, n: int, k: int) -> Problem:
    data = Data()
    a, b = data.uniform(m, k), data.uniform(k, n)
    rows = max(_BLOCK_ELEMENTS // (k * n), 1)
    with_numpy = _by_row_blocks(lambda a, b: (a + b).min(1), np.concatenate, rows)
    with_torch = _by_row_blocks(lambda a, b: (a + b).amin(1), torch.cat, 4 * rows)
    graph = [node("Add", "a b", "sums"), node("ReduceMin", "sums axes", keepdims=0)]
    session = onnx_session(graph, {"a": a[:1, :, None]}, {"b": b, "axes": np.array([1])})
    with_onnx = _by_row_blocks(lambda a, _: session.run(["y"], {"a": a})[0], np.concatenate, 1)
    peers = [
        numpy_peer(with_numpy, a, b),
        torch_peer(with_torch, a, b),
        Contender("ort", lambda: with_onnx(a, b)),
    ]
    return Problem([a, b], with_numpy(a, b), peers, flops=2 * m * n * k, exact=True)
