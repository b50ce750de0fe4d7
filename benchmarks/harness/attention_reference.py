"""Attention's right answer, in `float64`."""

from collections.abc import Callable

import numpy as np

from .problem import Array, Data

# Changes the scores of one head, given the head's number.
Adjust = Callable[[Array, int], Array]

# Uniform queries of this size give scores with a deviation of 2, so that a few keys dominate each row.
_QUERY_SCALE = 6


def operands(batch: int, heads: int, queries: int, keys: int, depth: int, groups: int | None = None) -> list[Array]:
    """Q, K and V."""
    data = Data()
    q = data.uniform(batch, heads, queries, depth)
    q *= _QUERY_SCALE
    return [q, *(data.uniform(batch, groups or heads, keys, depth) for _ in "kv")]


def attend(q: Array, k: Array, v: Array, allowed: Array | None = None, adjust: Adjust | None = None) -> Array:
    """`allowed` says which keys each query sees. It takes one head at a time, to keep the scores small."""
    result = np.empty_like(q)
    heads_a_group = q.shape[1] // k.shape[1]
    for b, h in np.ndindex(q.shape[:2]):
        keys, values = (x[b, h // heads_a_group].astype(np.float64) for x in (k, v))
        scores = q[b, h] @ keys.T / np.sqrt(q.shape[3])
        if adjust is not None:
            scores = adjust(scores, h)
        if allowed is not None:
            scores[~allowed] = -np.inf
        scores -= scores.max(axis=1, keepdims=True)
        weights = np.exp(scores, out=scores)
        result[b, h] = weights @ values / weights.sum(axis=1, keepdims=True)
    return result
