"""Small kernels that between them use every part of a call on a GPU."""

import pytest

import tilewright as tw

AXPY = "kernel axpy(alpha: f32, X: f32[N], Y: f32[N]) -> Z { Z[i] = alpha * X[i] + Y[i] }"
ADD_TO = "kernel add_to(X: f32[N], inout Y: f32[N]) { for i < N { Y[i] += X[i] } }"
MATMUL = "kernel matmul<T>(A: T[M, K], B: T[K, N]) -> C { C[i, j] = sum[k](A[i, k] * B[k, j]) }"

# It has a checked subscript, and an intermediate that must be stored, since it is updated.
COUNT = """kernel count(I: i32[N], BINS: size = 4) -> Y {
  Bins[b < BINS] = i32(0)
  for i < N { Bins[I[i]] += 1 }
  Y[b < BINS] = Bins[BINS - 1 - b]
}"""


def refusal(function, *arguments, **keywords):
    with pytest.raises(tw.Error) as caught:
        function(*arguments, **keywords)
    return caught.value
