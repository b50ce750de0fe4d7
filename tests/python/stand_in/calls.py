"""Calls from Python on the stand-in driver. test_cuda_driver.py runs these in a process of their own.

The GPUs are an sm_80, an sm_90, and two more sm_80s that are each left fresh for one test.
"""

import gc
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import libraries
import numpy as np
import pytest
from gpu_kernels import ADD_TO, AXPY, COUNT, MATMUL, refusal
from libraries import CupyArray, StandardTensor, Tensor, TorchTensor, calls, capture, context, fetch, new_stream

import tilewright as tw

X = np.arange(40, dtype=np.float32)
Y = X * X
INDICES = np.array([0, 3, 3, 1, 3], np.int32)
COUNTS = [3, 0, 1, 1]
axpy, count = tw.compile(AXPY), tw.compile(COUNT)


@pytest.fixture(autouse=True)
def _libraries(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", libraries.torch)
    monkeypatch.setitem(sys.modules, "cupy", libraries.cupy)
    for library in TorchTensor, CupyArray, StandardTensor:
        monkeypatch.setattr(library, "stream", new_stream())
    yield
    assert fetch("cuCtxGetCurrent") == 0


def test_host_arrays_of_any_layout_are_copied_and_the_copies_freed():
    kernel = tw.compile(AXPY, target="cuda")
    assert kernel(2, X, Y).tolist() == (2 * X + Y).tolist()
    out = np.zeros(80, np.float32)
    kernel(np.array(3, ">f4"), X[::-1], Y.astype(">f4"), out=out[1::2])
    assert (out[1::2].tolist(), out[::2].any()) == ((3 * X[::-1] + Y).tolist(), False)
    updated = Y.copy()
    tw.compile(ADD_TO, target="cuda:sm_80")(X, updated[::-1])
    assert updated.tolist() == (X[::-1] + Y).tolist()
    assert kernel(2, X[:0], Y[:0]).shape == (0,)
    assert calls("cuMemAllocFromPoolAsync") == calls("cuMemFreeAsync") > 0


@pytest.mark.parametrize("library", [TorchTensor, CupyArray])
def test_a_warm_call_is_one_launch_on_the_current_stream(library):
    x, y = library.of(X), library.of(Y)
    axpy(1, x, y)
    watched = "cuLaunchKernel", "cuStreamSynchronize", "cuMemcpyHtoDAsync", "cuModuleLoadData", "cuMemFreeAsync"
    before = np.array([calls(name) for name in watched])
    z = axpy(2, x, y)
    assert ([calls(name) for name in watched] - before).tolist() == [1, 0, 0, 0, 0]
    assert (type(z), z.tolist()) == (library, (2 * X + Y).tolist())


def test_a_pytorch_without_the_quick_way_to_its_stream(monkeypatch):
    monkeypatch.delattr(libraries.torch._C, "_cuda_getCurrentRawStream")
    assert axpy(2, TorchTensor.of(X), TorchTensor.of(Y)).tolist() == (2 * X + Y).tolist()


def test_alignment_strides_and_a_scalar_on_the_gpu_select_the_code():
    x, y, alpha = TorchTensor.of(np.append(X, X)), TorchTensor.of(Y), TorchTensor.of(np.array(5, np.float32))
    assert axpy(5, x[:40], y).tolist() == (5 * X + Y).tolist()
    assert axpy(5, x[1:41], y).tolist() == (5 * np.roll(X, -1) + Y).tolist()
    assert axpy(np.array(5, ">f4"), x[:40], y).tolist() == (5 * X + Y).tolist()
    assert axpy(alpha, x[:40], y[::-1]).tolist() == (5 * X + Y[::-1]).tolist()


def test_cupys_negative_strides():
    assert axpy(2, CupyArray.of(X)[::-1], CupyArray.of(Y)).tolist() == (2 * X[::-1] + Y).tolist()


def test_out_and_inout():
    x, y, wide = CupyArray.of(X), CupyArray.of(Y), CupyArray.of(np.zeros(80, np.float32))
    for out in wide[:40], wide[::2]:
        assert axpy(2, x, y, out=out) is out
        assert out.tolist() == (2 * X + Y).tolist()
    tw.compile(ADD_TO)(x, y)
    assert y.tolist() == (X + Y).tolist()
    assert refusal(axpy, 2, x, y, out=x).code == "shape"


def test_libraries_on_different_streams_are_ordered():
    out = CupyArray.of(X)
    axpy(2, TorchTensor.of(X), CupyArray.of(Y), out=out)
    assert out.tolist() == (2 * X + Y).tolist()
    z = axpy(3, StandardTensor.of(X), StandardTensor.of(Y))
    assert (type(z), z.tolist()) == (StandardTensor, (3 * X + Y).tolist())


def test_a_library_that_cannot_allocate_needs_out():
    x, y, z = Tensor.of(X), Tensor.of(Y), Tensor.of(X)
    assert "out=" in refusal(axpy, 2, x, y).hint
    assert axpy(2, x, y, out=z).tolist() == (2 * X + Y).tolist()


def test_tensors_must_be_on_one_gpu_that_the_target_allows(monkeypatch):
    monkeypatch.setattr(TorchTensor, "stream", 0)
    here, there = TorchTensor.of(X), TorchTensor.of(X, gpu=1)
    for target, y, words in [
        (None, Y, "'X' is on cuda:0, but 'Y' is in the host's memory"),
        (None, there, "but 'Y' is on cuda:1"),
        ("cpu", here, "takes tensors in the host's memory"),
        ("cuda:sm_80+sim", here, "takes tensors in the host's memory"),
        ("cuda:1", here, "its tensors are on cuda:0"),
        ("cuda:sm_90a", here, "does not match cuda:0"),
    ]:
        error = refusal(tw.compile(AXPY, target=target), 2, here, y)
        assert error.code == "device"
        assert words in error.message
    for target in "cuda", "cuda:sm_90a":
        with context(0):
            callers = fetch("cuCtxGetCurrent")
            z = tw.compile(AXPY, target=target)(2, there, there)
            assert fetch("cuCtxGetCurrent") == callers
        assert (z.device.index, z.tolist()) == (1, (3 * X).tolist())


def test_a_tensor_that_is_not_aligned_to_its_elements_is_refused():
    whole = TorchTensor.of(X)
    odd = TorchTensor(np.ndarray((8,), np.float32, whole.base, 2), 0, whole.base)
    assert "multiple of 4 bytes" in refusal(axpy, 2, odd, odd).message


def test_an_index_error_is_the_cpus_and_does_not_stay():
    wrong = np.array([0, 3, 7, 1, 3], np.int32)
    expected = str(refusal(count, wrong))
    assert str(refusal(count, TorchTensor.of(wrong))) == expected
    assert str(refusal(tw.compile(COUNT, target="cuda"), wrong)) == expected
    assert count(TorchTensor.of(INDICES)).tolist() == COUNTS


def test_a_first_call_is_captured_and_outlives_its_kernel(monkeypatch):
    monkeypatch.setattr(TorchTensor, "stream", new_stream(2))
    indices, kernel = TorchTensor.of(INDICES, gpu=2), tw.compile(COUNT)
    with capture(TorchTensor.stream, gpu=2) as replay:
        counts = kernel(indices)
    del kernel
    gc.collect()
    assert counts.tolist() == [-1] * 4
    for values, expected in (INDICES, COUNTS), (INDICES + 9, None), (INDICES * 0, [0, 0, 0, 5]):
        indices.upload(values)
        replay()
        assert expected in (counts.tolist(), None)


def test_work_outside_a_capture_does_not_spoil_it():
    x, other = TorchTensor.of(X), CupyArray.of(X)
    with capture(TorchTensor.stream) as replay:
        z = axpy(2, x, x)
        assert tw.compile(COUNT, target="cuda")(INDICES).tolist() == COUNTS
        assert "different streams" in refusal(axpy, 2, x, other).message
        assert "different streams" in refusal(axpy, 2, other, x).message
    replay()
    assert z.tolist() == (3 * X).tolist()


def test_a_gpu_without_pools(monkeypatch):
    monkeypatch.setenv("STAND_IN_NO_POOLS", "1")
    monkeypatch.setattr(TorchTensor, "stream", new_stream(3))
    indices, counts = TorchTensor.of(INDICES, gpu=3), TorchTensor.of(INDICES[:4], gpu=3)
    before = libraries.free_bytes(3)
    assert count(indices, out=counts).tolist() == COUNTS
    assert libraries.free_bytes(3) == before
    with capture(TorchTensor.stream, gpu=3):
        assert refusal(count, indices).code == "unsupported"


def test_running_out_of_memory():
    indices = TorchTensor.of(INDICES)
    result, scratch = refusal(count, indices, BINS=1 << 25), refusal(count, indices, BINS=10 << 20)
    assert (result.code, scratch.code) == ("resources", "resources")
    assert "no room for 'Y'" in result.message
    assert "40 MiB on cuda:0 for intermediate tensors" in scratch.message


def test_tensor_maps_and_large_shared_memory(monkeypatch):
    monkeypatch.setattr(TorchTensor, "stream", 0)
    a, b = (np.random.default_rng(0).integers(-2, 3, shape).astype(np.float16) for shape in [(136, 256), (256, 144)])
    kernel = tw.compile(MATMUL, tile="block=128x128x64,instruction=64x128x16,stages=3")
    c = kernel(TorchTensor.of(a, gpu=1), TorchTensor.of(b, gpu=1))
    assert np.array_equal(c.numpy(), a @ b)
    assert calls("cuTensorMapEncodeTiled") >= 2
    assert calls("cuFuncSetAttribute") >= 1


def test_a_convolution_takes_an_im2col_map():
    source = """kernel conv(X: f16[N, H, W, C], F: f16[3, 2, C, K]) -> Y {
      Y[n, p < H, q < W // 2, k] = sum[r, s, c](
        (X[n, p + r - 1, 2 * q + s, c] if 0 <= p + r - 1 < H else 0) * F[r, s, c, k])
    }"""
    shapes = (2, 9, 16, 64), (3, 2, 64, 64)
    x, f = (np.random.default_rng(0).integers(-1, 2, shape).astype(np.float16) for shape in shapes)
    assert np.array_equal(tw.compile(source, target="cuda:1")(x, f), tw.compile(source)(x, f))
    assert calls("cuTensorMapEncodeIm2col") >= 1


def test_threads_share_a_kernel_and_kernels_share_code():
    kernel = tw.compile(AXPY, target="cuda")
    axpy(1, TorchTensor.of(X), TorchTensor.of(Y))
    loads = calls("cuModuleLoadData")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda alpha: kernel(alpha, X, Y).tolist(), range(16)))
    assert results == [(alpha * X + Y).tolist() for alpha in range(16)]
    assert calls("cuModuleLoadData") == loads


def test_a_child_of_fork_is_told_what_to_do():
    kernel = tw.compile(AXPY, target="cuda")
    kernel(2, X, Y)
    if (child := os.fork()) == 0:
        told = False
        try:
            errors = refusal(kernel, 2, X, Y), refusal(tw.compile, AXPY, target="cuda")
            told = all(error.code == "device" and "spawn" in error.hint for error in errors)
        finally:
            os._exit(0 if told else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_tuning_copies_tensors_from_their_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(TorchTensor, "stream", 0)
    kernel = tw.compile(COUNT, records=tmp_path / "records")
    assert kernel.tune(TorchTensor.of(INDICES, gpu=1), trials=1, progress=False).failures == {}
    stray = TorchTensor.of(np.array([0, 9, 1, 9, 77, 9], np.int32), gpu=1)
    assert "77" in refusal(kernel.tune, stray[::2], trials=1).message
