"""Exported CUDA libraries, on whichever driver is found: NVIDIA's, or the stand-in. test_export_cuda.py runs this."""

import ctypes
import json
import subprocess
import threading

import numpy as np
import pytest
from exported import COMMAND, DEVICE, INDEX, RESOURCES, SHAPE, UNSUPPORTED, Allocate, Deallocate, Library, whole_numbers

driver = ctypes.CDLL("libcuda.so.1")
GPU = next(
    device
    for device in json.loads(subprocess.check_output([COMMAND, "devices", "--json"]))["devices"]
    if device["target"] == "cuda"
)
needs_hopper = pytest.mark.skipif(GPU["capability"] != 90, reason="only sm_90a has tensor maps")

KERNELS = """
kernel axpy(a: f32, X: f32[N], inout Y: f32[N], h: f16) { for i < N { Y[i] += a * X[i] + h } }
kernel pick(X: f32[N], I: i32[N]) -> Y { Y[i] = X[I[i]] }
kernel shift(inout X: f32[L]) {
  T[i < L] = X[i]
  for t < 3 {
    for i < L { T[i] = X[(i + 1) % L] + f32(t) }
    for i < L { X[i] = T[i] }
  }
}
"""
MATMUL = "kernel matmul(A: f16[M, K], B: f16[K, N]) -> C { C[i, j] = sum[k](A[i, k] * B[k, j]) }"
N = 300
X = whole_numbers(N)
# Too long for one block, so the host runs the loop.
LONG = whole_numbers(20000)


def cu(name, *arguments):
    """Integers go as 64 bits, which suits every parameter here."""
    assert driver[name](*(ctypes.c_uint64(each) if isinstance(each, int) else each for each in arguments)) == 0, name


def made(name, *arguments):
    handle = ctypes.c_uint64()
    cu(name, ctypes.byref(handle), *arguments)
    return handle.value


@pytest.fixture
def stream():
    """It does not wait for the default stream, so work that went there would be missed."""
    cu("cuInit", 0)
    cu("cuCtxPushCurrent_v2", made("cuDevicePrimaryCtxRetain", 0))
    yield made("cuStreamCreate", 1)
    made("cuCtxPopCurrent_v2")


def upload(array, stream, offset=0):
    address = made("cuMemAlloc_v2", array.nbytes + offset) + offset
    cu("cuMemcpyHtoDAsync_v2", address, array.ctypes.data, array.nbytes, stream)
    cu("cuStreamSynchronize", stream)
    return address


def download(address, like, stream):
    array = np.empty_like(like)
    cu("cuMemcpyDtoHAsync_v2", array.ctypes.data, address, array.nbytes, stream)
    cu("cuStreamSynchronize", stream)
    return array


def shifted(x):
    return np.roll(x, -3) + 3


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return Library(tmp_path_factory.mktemp("kernels"), KERNELS, "--size", f"N={N},L={len(LONG)}", "--target", "cuda")


@pytest.mark.parametrize("offset", [0, 4])
def test_scalars_and_tensors_with_any_alignment(library, stream, offset):
    y = upload(X, stream)
    assert library.axpy(2, upload(X, stream, offset), y, 0.5, stream=stream) == 0, library.error
    assert np.array_equal(download(y, X, stream), 3 * X + 0.5)
    assert library.axpy(2, upload(X, stream, 2), y, 0.5, stream=stream) == UNSUPPORTED
    assert library.error == "own_axpy: 'X' must start on a multiple of 4 bytes"
    assert library.axpy(2, y, y, 0.5, stream=stream) == SHAPE


def test_a_checked_subscript(library, stream):
    order = np.arange(N, dtype=np.int32)[::-1].copy()
    x, y = upload(X, stream), upload(X, stream)
    assert library.pick(x, upload(order, stream), y, stream=stream) == 0, library.error
    assert np.array_equal(download(y, X, stream), X[order])
    order[7] = -5
    assert library.pick(x, upload(order, stream), y, stream=stream) == INDEX
    assert "the subscript is -5" in library.error


def test_loops_on_the_host_and_the_callers_allocator(library, stream):
    x, memory, returned = upload(LONG, stream), made("cuMemAlloc_v2", 1 << 20) + 4, []
    assert library.shift(x, stream=stream) == 0, library.error
    own = {"allocate": Allocate(lambda *_: memory), "deallocate": Deallocate(lambda _, block: returned.append(block))}
    assert library.shift(x, stream=stream, **own) == 0, library.error
    assert np.array_equal(download(x, LONG, stream), shifted(shifted(LONG)))
    assert returned == [memory]
    assert library.shift(x, stream=stream, allocate=Allocate(lambda *_: None)) == RESOURCES


@pytest.mark.parametrize("has_stream", [True, False])
def test_threads_that_have_no_context(library, stream, has_stream):
    own_stream = stream if has_stream else 0
    tensors, statuses = [upload(LONG, stream) for _ in range(3)], []
    shift = library.shift
    threads = [threading.Thread(target=lambda x=x: statuses.append(shift(x, stream=own_stream))) for x in tensors]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert statuses == [0, 0, 0]
    assert all(np.array_equal(download(x, LONG, own_stream), shifted(LONG)) for x in tensors)


def test_a_first_call_may_be_captured_in_a_graph(tmp_path, stream):
    library = Library(tmp_path, KERNELS, "--kernel", "shift", "--size", f"L={len(LONG)}", "--target", "cuda")
    x, graph = upload(LONG, stream), ctypes.c_uint64()
    cu("cuStreamBeginCapture_v2", stream, 0)
    status = library.shift(x, stream=stream)
    cu("cuStreamEndCapture", stream, ctypes.byref(graph))
    assert status == 0, library.error
    ready = made("cuGraphInstantiateWithFlags", graph, 0)
    cu("cuGraphLaunch", ready, stream)
    cu("cuGraphLaunch", ready, stream)
    assert np.array_equal(download(x, LONG, stream), shifted(shifted(LONG)))


def test_the_gpu_picks_its_code_or_is_refused(tmp_path, stream):
    other = "cuda:sm_75" if GPU["capability"] >= 80 else "cuda:sm_80"
    options = KERNELS, "--kernel", "axpy", "--size", f"N={N}", "--target"
    x, y = upload(X, stream), upload(X, stream)
    alone = Library(tmp_path / "alone", *options, other)
    assert alone.axpy(2, x, y, 0, stream=stream) == DEVICE
    assert f"this GPU is an sm_{GPU['capability']}, and cannot run {other}" in alone.error
    both = Library(tmp_path / "both", *options, f"{other},cuda")
    assert both.axpy(2, x, y, 0, stream=stream) == 0, both.error
    assert np.array_equal(download(y, X, stream), 3 * X)


def test_an_open_size(tmp_path, stream):
    source = "kernel rows(X: f32[M, 4096]) -> Y { Y[i] = sum[j](X[i, j]) }"
    library = Library(tmp_path, source, "--dynamic", "M", "--target", "cuda")
    x = whole_numbers(13, 4096)
    for count in (0, 1, 7, 13):
        wanted = np.where(np.arange(14) < count, np.append(x.sum(axis=1), x[0, 0]), np.float32(9999))
        y = upload(np.full_like(wanted, 9999), stream)
        assert library.rows(count, upload(x, stream), y, stream=stream) == 0, library.error
        assert np.array_equal(download(y, wanted, stream), wanted)
    assert library.rows(-1, y, y, stream=stream) == SHAPE


@needs_hopper
def test_tensor_maps_and_large_shared_memory(tmp_path, stream):
    a, b = whole_numbers(136, 256, kind=np.float16), whole_numbers(256, 144, kind=np.float16)
    tile = "block=128x128x64,instruction=64x128x16,stages=3"
    library = Library(tmp_path, MATMUL, "--size", "M=136,K=256,N=144", "--target", "cuda", "--tile", tile)
    c = upload(np.zeros_like(a @ b), stream)
    assert library.matmul(upload(a, stream), upload(b, stream), c, stream=stream) == 0, library.error
    assert np.array_equal(download(c, a @ b, stream), a @ b)


@needs_hopper
def test_an_im2col_map(tmp_path, stream):
    source = """kernel conv(X: f16[2, 9, 16, 64], F: f16[3, 2, 64, 64]) -> Y {
      Y[n, p < 9, q < 8, k] = sum[r, s, c]((X[n, p + r - 1, 2 * q + s, c] if 0 <= p + r - 1 < 9 else 0) * F[r, s, c, k])
    }"""
    x, f = whole_numbers(2, 9, 16, 64, kind=np.float16), whole_numbers(3, 2, 64, 64, kind=np.float16)
    padded = np.pad(np.float32(x), [(0, 0), (1, 1), (0, 0), (0, 0)])
    wanted = np.float16(sum(padded[:, r : r + 9, s::2] @ f[r, s] for r in range(3) for s in range(2)))
    library = Library(tmp_path, source, "--target", "cuda")
    y = upload(np.zeros_like(wanted), stream)
    assert library.conv(upload(x, stream), upload(f, stream), y, stream=stream) == 0, library.error
    assert np.array_equal(download(y, wanted, stream), wanted)


class Model:
    """relu(x @ first) @ second * gain, written by hand since a GPU's host may lack the `onnx` package."""

    first, second = whole_numbers(16, 24), whole_numbers(24, 8)

    def SerializeToString(self):
        def varint(number):
            return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)

        def message(*fields):
            return b"".join(
                varint(tag << 3) + varint(value)
                if isinstance(value, int)
                else varint(tag << 3 | 2) + varint(len(value)) + value
                for tag, value in fields
            )

        def node(operator, result, *operands):
            return 1, message(*((1, operand) for operand in operands), (2, result), (4, operator))

        def weights(name, array):
            return 5, message(*((1, extent) for extent in array.shape), (2, 1), (8, name), (9, array.tobytes()))

        shape = message((1, message((1, 4))), (1, message((1, 16))))
        graph = message(
            node(b"MatMul", b"h", b"x", b"first"),
            node(b"Relu", b"r", b"h"),
            node(b"MatMul", b"p", b"r", b"second"),
            node(b"Mul", b"y", b"p", b"gain"),
            weights(b"first", self.first),
            weights(b"second", self.second),
            (11, message((1, b"x"), (2, message((1, message((1, 1), (2, shape))))))),
            (11, message((1, b"gain"), (2, message((1, message((1, 1), (2, b""))))))),
            (12, message((1, b"y"))),
        )
        return message((1, 10), (7, graph), (8, message((2, 20))))


def test_a_model_brings_its_weights(tmp_path, stream):
    x = whole_numbers(4, 16)
    wanted = np.maximum(x @ Model.first, 0) @ Model.second * 3
    library = Library(tmp_path, Model(), "--target", "cuda")
    y = upload(np.zeros_like(wanted), stream)
    assert library.run(upload(x, stream), 3, y, stream=stream) == 0, library.error
    assert np.array_equal(download(y, wanted, stream), wanted)
