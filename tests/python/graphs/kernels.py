"""Small kernels on wrapping integers, so that every device gives the same bits after any number of steps."""

import numpy as np

import tilewright as tw

N = 6

mix = tw.compile("kernel mix(A: i32[N], B: i32[N], k: i32) -> C { C[i] = 3 * A[i] + B[N - 1 - i] + k }")
add_to = tw.compile("kernel add_to(A: i32[N], inout B: i32[N]) { for i < N { B[i] = 5 * B[i] + A[i] } }")
double = tw.compile("kernel double(A: i32[N]) -> (Y, Z) { Y[i < 2, j < N] = A[j] + i32(i); Z[j] = A[j] - 7 }")
fold = tw.compile("kernel fold(Y: i32[2, N]) -> A { A[j] = Y[0, j] + 2 * Y[1, j] }")
total = tw.compile("kernel total(A: i32[N]) -> S { S = sum[i](A[i]) }")
gather = tw.compile("kernel gather(A: i32[N], I: i32[N]) -> Y { Y[i] = A[I[i]] }")

# What each gives, its `inout` first.
MEANINGS = {
    mix: lambda a, b, k: [3 * a + b[::-1] + np.int32(k)],
    add_to: lambda a, b: [5 * b + a],
    double: lambda a: [np.stack([a, a + 1]), a - 7],
    fold: lambda y: [y[0] + 2 * y[1]],
    total: lambda a: [np.array(a.sum(dtype=np.int32))],
}


def numbers(start=0):
    return np.arange(start, start + N, dtype=np.int32)


def mixed(a, b, k, times=1):
    """`a` after `a = mix(a, b, k)`, again and again."""
    for _ in range(times):
        (a,) = MEANINGS[mix](a, b, k)
    return a


def moves(graph, action=None):
    """The uploads and downloads of one run, or of `action`."""
    before = graph.transfers()
    (action or graph.run)()
    after = graph.transfers()
    return after.uploads - before.uploads, after.downloads - before.downloads
