"""Each kernel's arguments, and its equivalent in PyTorch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..imports import load

torch = load("torch")
functional = torch.nn.functional
backends = load("torch.nn.attention")

Tensor = Any
Tensors = tuple[Tensor, ...]


@dataclass(frozen=True)
class Problem:
    arguments: Tensors
    # PyTorch's form of the kernel. On `float64` arguments it also gives the right answer.
    peer: Callable[..., Tensor]
    flops: int | None = None
    sizes: Mapping[str, int] = field(default_factory=dict)
    # The arguments in the layout that suits PyTorch, where that is another. Preparing them is not timed.
    peer_arguments: Tensors | None = None
    # For a peer that takes no `float64`.
    reference: Callable[..., Tensor] | None = None
    exact: bool = False
    # Library kernels that PyTorch uses only when told to.
    other_peers: Mapping[str, Callable[..., Tensor]] = field(default_factory=dict)
    # False for a peer that is one chosen library kernel, which `torch.compile` could only call or replace.
    compiles_peer: bool = True
    # The least magnitude that each element's error is judged by, for results whose terms are rounded.
    magnitude: Callable[..., Tensor] | None = None


class Data:
    """Seeded tensors, the same whichever rows are selected."""

    def __init__(self, dtype: Any, device: Any) -> None:
        self._dtype = dtype
        self._place = {"device": device, "generator": torch.Generator(device).manual_seed(0)}

    def values(self, *shape: int, scale: float = 1) -> Tensor:
        """Normal floats, or integers from all of their type's range."""
        if self._dtype.is_floating_point:
            return (scale * torch.randn(shape, **self._place)).to(self._dtype)
        limits = torch.iinfo(self._dtype)
        return torch.randint(limits.min, limits.max + 1, shape, **self._place).to(self._dtype)

    def subscripts(self, count: int, end: int) -> Tensor:
        return torch.randint(0, end, (count,), **self._place)


def matmul(data: Data, m: int, n: int, k: int) -> Problem:
    return Problem((data.values(m, k), data.values(k, n)), lambda a, b: a @ b, 2 * m * n * k)


def matmul_nt(data: Data, m: int, n: int, k: int) -> Problem:
    return Problem((data.values(m, k), data.values(n, k)), lambda a, b: a @ b.T, 2 * m * n * k)


def matmul_tn(data: Data, m: int, n: int, k: int) -> Problem:
    return Problem((data.values(k, m), data.values(k, n)), lambda a, b: a.T @ b, 2 * m * n * k)


def matmul_int8(data: Data, m: int, n: int, k: int) -> Problem:
    """The right operand is stored by columns, as the integer matrix instructions read it."""
    arguments = (data.values(m, k), data.values(n, k).T)
    return Problem(arguments, lambda a, b: torch._int_mm(a, b), 2 * m * n * k, reference=torch.matmul, exact=True)


def batch_matmul(data: Data, batch: int, m: int, n: int, k: int) -> Problem:
    return Problem((data.values(batch, m, k), data.values(batch, k, n)), lambda a, b: a @ b, 2 * batch * m * n * k)


def dense_gelu(data: Data, m: int, n: int, k: int) -> Problem:
    # With larger weights nearly every sum would be on a straight part of the GELU.
    arguments = (data.values(m, k), data.values(k, n, scale=k**-0.5), data.values(n))
    return Problem(arguments, lambda x, w, b: functional.gelu(torch.addmm(b, x, w)), 2 * m * n * k)


def conv2d(data: Data, batch: int, image: int, channels: int, filters: int, side: int, stride: int) -> Problem:
    x, w = data.values(batch, image, image, channels), data.values(side, side, channels, filters)
    pad = side // 2
    positions = batch * ((image + 2 * pad - side) // stride + 1) ** 2
    channels_last = (x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last))
    return Problem(
        (x, w),
        lambda x, w: functional.conv2d(x, w, stride=stride, padding=pad).permute(0, 2, 3, 1),
        2 * positions * w.numel(),
        {"STRIDE": stride, "PAD": pad},
        channels_last,
    )


def softmax(data: Data, m: int, n: int) -> Problem:
    return Problem((data.values(m, n),), lambda x: torch.softmax(x, 1))


def add_layernorm(data: Data, m: int, n: int) -> Problem:
    arguments = (data.values(m, n), data.values(m, n), data.values(n), data.values(n, scale=0.25))
    return Problem(arguments, lambda x, r, gain, bias: functional.layer_norm(x + r, (n,), gain, bias))


def transpose(data: Data, m: int, n: int) -> Problem:
    return Problem((data.values(m, n),), lambda x: x.T.contiguous(), exact=True)


def scatter_add(data: Data, rows: int, columns: int, count: int) -> Problem:
    arguments = (data.values(rows, columns), data.subscripts(count, rows), data.values(count, columns))
    return Problem(arguments, lambda table, places, updates: table.index_add(0, places, updates))


def attention(data: Data, batch: int, heads: int, positions: int, depth: int, causal: int) -> Problem:
    sdpa = partial(functional.scaled_dot_product_attention, is_causal=bool(causal))

    def on_backend(backend: Any, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        with backends.sdpa_kernel(backend):
            return sdpa(q, k, v)

    def reference(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """One head at a time, since `float64` has no kernel that does without the scores."""
        each_head = zip(*(x.flatten(0, 1) for x in (q, k, v)), strict=True)
        return torch.stack([sdpa(*head) for head in each_head]).view(q.shape)

    pairs = positions * (positions + 1) // 2 if causal else positions**2
    return Problem(
        tuple(data.values(batch, heads, positions, depth) for _ in "qkv"),
        partial(on_backend, backends.SDPBackend.FLASH_ATTENTION),
        4 * batch * heads * pairs * depth,
        {"CAUSAL": causal},
        reference=reference,
        other_peers={"cuDNN": partial(on_backend, backends.SDPBackend.CUDNN_ATTENTION)},
        compiles_peer=False,
        # The weights are rounded for the second product, and a row with few keys does not average that away.
        magnitude=lambda q, k, v: reference(q, k, v.abs()) / 4,
    )
