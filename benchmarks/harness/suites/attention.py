"""The rows for attention and for attention.tw. Shapes are batch x heads x positions x features."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..attention_reference import Adjust, attend, operands
from ..libraries import functional, torch
from ..peers import torch_peer
from ..problem import Array, Contender, Data, Problem
from ..results import ATTENTION, ATTENTION_VARIANTS
from .cases import by_shape

_sdpa = functional.scaled_dot_product_attention


def _problem(
    arguments: Sequence[Array],
    peers: Sequence[Contender],
    allowed: Array | None = None,
    adjust: Adjust | None = None,
    **sizes: int,
) -> Problem:
    """Only the two products count as work, and only for the pairs of positions that are not masked."""
    q, k, v = arguments[:3]
    batch, heads, queries, depth = q.shape
    pairs = queries * k.shape[2] if allowed is None else int(allowed.sum())
    return Problem(arguments, attend(q, k, v, allowed, adjust), peers, 4 * batch * heads * pairs * depth, sizes)


def _by_products(q: Any, k: Any, v: Any, change: Callable[[Any], Any] = lambda scores: scores) -> Any:
    return torch.softmax(change((q * q.shape[-1] ** -0.5) @ k.mT), -1) @ v


def _causal_mask(positions: int, causal: bool) -> Array | None:
    return np.tri(positions, dtype=bool) if causal else None


def plain(batch: int, heads: int, positions: int, depth: int, causal: bool = False) -> Problem:
    qkv = operands(batch, heads, positions, positions, depth)
    peer = torch_peer(partial(_sdpa, is_causal=causal), *qkv, form="sdpa")
    return _problem(qkv, [peer], _causal_mask(positions, causal), CAUSAL=int(causal))


def biased(batch: int, heads: int, positions: int, depth: int) -> Problem:
    bias = Data().uniform(heads, positions, positions)
    arguments = [*operands(batch, heads, positions, positions, depth), bias]
    peers = [
        # With a mask of three dimensions it would leave its fused kernel.
        torch_peer(lambda q, k, v, b: _sdpa(q, k, v, b[None]), *arguments, form="sdpa"),
        torch_peer(lambda q, k, v, b: _by_products(q, k, v, lambda s: s.add_(b)), *arguments, form="products"),
    ]
    return _problem(arguments, peers, adjust=lambda scores, head: scores + bias[head])


def _in_bands(q: Any, k: Any, v: Any, mask: Any, width: int, rows: int) -> Any:
    """Gives each band of `rows` queries only the keys that it can see."""
    bands = []
    for first in range(0, q.shape[2], rows):
        queries, keys = slice(first, first + rows), slice(max(first - width + 1, 0), first + rows)
        bands.append(_sdpa(q[:, :, queries], k[:, :, keys], v[:, :, keys], mask[queries, keys]))
    return torch.cat(bands, 2)


def windowed(batch: int, heads: int, positions: int, depth: int, width: int) -> Problem:
    qkv = operands(batch, heads, positions, positions, depth)
    allowed = np.tri(positions, dtype=bool) & ~np.tri(positions, k=-width, dtype=bool)
    mask = np.where(allowed, np.float32(0), np.float32(-np.inf))
    peers = [torch_peer(_sdpa, *qkv, mask, form="sdpa")]
    peers += [
        torch_peer(partial(_in_bands, width=width, rows=rows), *qkv, mask, form=f"bands {rows}") for rows in (64, 256)
    ]
    return _problem(qkv, peers, allowed, W=width)


def grouped(batch: int, heads: int, positions: int, depth: int, groups: int) -> Problem:
    qkv = operands(batch, heads, positions, positions, depth, groups)

    def repeated(q: Any, k: Any, v: Any) -> Any:
        return _sdpa(q, *(x.repeat_interleave(heads // groups, 1) for x in (k, v)), is_causal=True)

    peers = [
        torch_peer(partial(_sdpa, is_causal=True, enable_gqa=True), *qkv, form="sdpa"),
        torch_peer(repeated, *qkv, form="repeated"),
    ]
    return _problem(qkv, peers, _causal_mask(positions, True), CAUSAL=1)


def capped(batch: int, heads: int, positions: int, depth: int, cap: int) -> Problem:
    qkv = operands(batch, heads, positions, positions, depth)
    whole = partial(_by_products, change=lambda scores: scores.div_(cap).tanh_().mul_(cap))

    def by_heads(q: Any, k: Any, v: Any) -> Any:
        return torch.stack([whole(q[:, h], k[:, h], v[:, h]) for h in range(heads)], 1)

    peers = [torch_peer(whole, *qkv, form="products"), torch_peer(by_heads, *qkv, form="by heads")]
    return _problem(qkv, peers, adjust=lambda scores, _: cap * np.tanh(scores / cap), CAP=cap)


def crossed(batch: int, heads: int, queries: int, depth: int, keys: int, groups: int | None = None) -> Problem:
    qkv = operands(batch, heads, queries, keys, depth, groups)

    def folded(function: Callable[..., Any], q: Any, k: Any, v: Any) -> Any:
        """The heads of a group become the rows of one."""
        return function(q.view(batch, groups or heads, -1, depth), k, v).reshape(q.shape)

    peers = [
        torch_peer(partial(_sdpa, enable_gqa=groups is not None), *qkv, form="sdpa"),
        torch_peer(partial(folded, _by_products), *qkv, form="products"),
    ]
    if groups is not None:
        peers.append(torch_peer(partial(folded, _sdpa), *qkv, form="folded"))
    return _problem(qkv, peers)


_SHAPES = ("8x12x128x64", "2x12x197x64", "1x12x512x64", "1x8x1024x128", "1x6x1021x80", "1x4x2048x64", "1x2x4096x128")
_PLAIN = (
    *by_shape(ATTENTION, "attention", plain, *_SHAPES),
    *by_shape(ATTENTION, "attention", partial(plain, causal=True), *_SHAPES, note="causal"),
)
_variant = partial(by_shape, ATTENTION_VARIANTS)

CASES = [
    *(replace(case, source="workloads") for case in _PLAIN),
    *_variant("attention_bias", biased, "2x8x512x64"),
    *_variant("attention_window", partial(windowed, width=256), "1x4x2048x64", note="of 256"),
    *_variant("attention_grouped", partial(grouped, groups=2), "1x8x1024x128", note="on 2, causal"),
    *_variant("attention_capped", partial(capped, cap=30), "1x8x1024x64", note="at 30"),
    *_variant("attention_cross", partial(crossed, keys=77), "1x8x4096x64", note="on 77 keys"),
    *_variant("attention_cross", partial(crossed, keys=1500), "1x8x100x64", note="on 1500 keys"),
    *_variant("attention_cross", partial(crossed, keys=4096), "1x16x1x128", note="on 4096 keys"),
    *_variant("attention_grouped", partial(crossed, keys=4096, groups=8), "1x32x1x128", note="on 8, 4096 keys"),
]
