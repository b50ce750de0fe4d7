"""The workloads, written once for any compiler that defines a tensor by a function of its indices."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

Shape = Sequence[int]
# It has a `shape`, and is read by calling it with indices.
Tensor = Any
Element = Callable[..., Any]


class Dialect(Protocol):
    def define(self, shape: Shape, element: Element) -> Tensor: ...

    def reduce(self, kind: str, shape: Shape, extents: Shape, term: Element) -> Tensor:
        """`kind` is sum, min or max. `term` takes the result's indices, and then the reduced ones."""

    def apply(self, function: str, value: Any) -> Any: ...

    def pad(self, images: Tensor, width: int) -> Tensor: ...


def matmul(d: Dialect, a: Tensor, b: Tensor) -> Tensor:
    return d.reduce("sum", (a.shape[0], b.shape[1]), a.shape[1:], lambda i, j, k: a(i, k) * b(k, j))


def min_plus(d: Dialect, a: Tensor, b: Tensor) -> Tensor:
    return d.reduce("min", (a.shape[0], b.shape[1]), a.shape[1:], lambda i, j, k: a(i, k) + b(k, j))


def batch_matmul(d: Dialect, a: Tensor, b: Tensor) -> Tensor:
    return d.reduce("sum", (*a.shape[:2], b.shape[2]), a.shape[2:], lambda n, i, j, k: a(n, i, k) * b(n, k, j))


def dense_gelu(d: Dialect, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    h = matmul(d, x, w)
    return d.define(h.shape, lambda i, j: (h(i, j) + b(j)) * 0.5 * (d.apply("erf", (h(i, j) + b(j)) * 0.5**0.5) + 1))


def _convolve(is_depthwise: bool, d: Dialect, x: Tensor, w: Tensor, **sizes: int) -> Tensor:
    padded, stride = d.pad(x, sizes["PAD"]), sizes["STRIDE"]
    sides = [(padded.shape[at + 1] - w.shape[at]) // stride + 1 for at in (0, 1)]

    def term(n: Any, p: Any, q: Any, f: Any, r: Any, s: Any, *c: Any) -> Any:
        return padded(n, p * stride + r, q * stride + s, f if is_depthwise else c[0]) * w(r, s, *c, f)

    return d.reduce("sum", (x.shape[0], *sides, w.shape[-1]), w.shape[:-1], term)


def softmax(d: Dialect, x: Tensor) -> Tensor:
    top = d.reduce("max", x.shape[:1], x.shape[1:], x)
    e = d.define(x.shape, lambda i, j: d.apply("exp", x(i, j) - top(i)))
    total = d.reduce("sum", x.shape[:1], x.shape[1:], e)
    return d.define(x.shape, lambda i, j: e(i, j) / total(i))


def add_layernorm(d: Dialect, x: Tensor, r: Tensor, g: Tensor, b: Tensor) -> Tensor:
    share = 1 / x.shape[1]
    z = d.define(x.shape, lambda i, j: x(i, j) + r(i, j))
    total = d.reduce("sum", x.shape[:1], x.shape[1:], z)
    centred = d.define(x.shape, lambda i, j: z(i, j) - total(i) * share)
    squares = d.reduce("sum", x.shape[:1], x.shape[1:], lambda i, j: centred(i, j) * centred(i, j))
    spread = d.define(x.shape[:1], lambda i: d.apply("sqrt", squares(i) * share + 1e-5))
    return d.define(x.shape, lambda i, j: centred(i, j) / spread(i) * g(j) + b(j))


def transpose(d: Dialect, x: Tensor) -> Tensor:
    return d.define(x.shape[::-1], lambda j, i: x(i, j))


DEFINITIONS: dict[str, Callable[..., Tensor]] = {
    "matmul": matmul,
    "min_plus": min_plus,
    "batch_matmul": batch_matmul,
    "dense_gelu": dense_gelu,
    "conv2d": partial(_convolve, False),
    "depthwise": partial(_convolve, True),
    "softmax": softmax,
    "add_layernorm": add_layernorm,
    "transpose": transpose,
}
