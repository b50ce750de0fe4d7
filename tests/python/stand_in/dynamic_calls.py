"""Calls with a dynamic size on the stand-in driver. test_cuda_driver.py runs these in a process of their own."""

import sys

import libraries
import numpy as np
from libraries import TorchTensor, calls, new_stream

import tilewright as tw

# A negative element would be so much work that there are few pieces. Slices start off the alignment of a vector.
TWICE = """kernel twice(X: f32[M, 6]) -> Y {
  Y[i, j] = 2 * X[i, j] if X[i, j] >= 0 else sum[k < 1 << 29](X[i, i64(X[i, j]) + k])
}"""


def test_pieces_are_launched_on_tensors_where_they_lie(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", libraries.torch)
    monkeypatch.setattr(TorchTensor, "stream", new_stream())
    kernel, x = tw.compile(TWICE, dynamic="M"), np.arange(42, dtype=np.float32).reshape(7, 6)
    kernel(TorchTensor.of(x[:1]))
    modules = calls("cuModuleLoadData")
    for rows in (0, 3, 7):
        assert kernel(TorchTensor.of(x[:rows])).tolist() == (2 * x[:rows]).tolist()
    assert calls("cuModuleLoadData") == modules
