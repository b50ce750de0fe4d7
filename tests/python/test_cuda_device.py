"""Calls on a real GPU, with PyTorch and CuPy. Every test is skipped without one."""

import gc
import json
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from gpu_kernels import ADD_TO, AXPY, COUNT, MATMUL, refusal
from graphs.on_cuda import *  # noqa: F403

import tilewright as tw

INDICES = np.array([0, 3, 3, 1, 3], np.int32)
COUNTS = [3, 0, 1, 1]
X = np.arange(1000, dtype=np.float32)
# Long enough that work on another stream, which did not wait, would run first.
DELAY_CYCLES = 200_000_000


@pytest.fixture(scope="module", autouse=True)
def _gpu():
    try:
        tw.compile(AXPY, target="cuda")
    except tw.Error as error:
        pytest.skip(error.message)


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    # An earlier test's graph would spoil a capture during which it was collected.
    gc.collect()
    return torch


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def test_numpy_arrays_are_copied_there_and_back():
    z = tw.compile(AXPY, target="cuda")(2, X[::-1], X)
    assert (type(z), z.tolist()) == (np.ndarray, (2 * X[::-1] + X).tolist())
    y = X.copy()
    tw.compile(ADD_TO, target="cuda")(X[:500], y[::2])
    assert (y[::2].tolist(), y[1::2].tolist()) == ((X[:500] + X[::2]).tolist(), X[1::2].tolist())


def test_the_command_runs_on_the_gpu_and_on_its_description(command):
    gpu = next(device for device in command.json("devices")["devices"] if device["target"] == "cuda")
    Path("gpu.json").write_text(json.dumps(gpu))
    Path("matmul.tw").write_text(MATMUL)
    for target in "cuda", "gpu.json", f"cuda:sm_{gpu['capability']}":
        report = command.json("run", "matmul.tw", "--size", "M=200,N=300,K=100", "--target", target, "--verify")
        assert report["verified"]
        assert report["seconds"] > 0


def test_torch_tensors_stay_on_the_gpu(torch):
    kernel, x = tw.compile(AXPY), torch.from_numpy(X).cuda()
    for alpha in 2, torch.tensor(2.0), torch.tensor(2.0, device="cuda"):
        z = kernel(alpha, x, x)
        assert z.is_cuda
        assert torch.equal(z, 3 * x)
    assert torch.equal(kernel(2, x[1:501], x[::2]), 2 * x[1:501] + x[::2])
    assert kernel(2, x[:0], x[:0]).shape == (0,)
    wide = torch.zeros(2000, device="cuda")
    for out in wide[1:1001], wide[::2]:
        assert kernel(2, x, x, out=out) is out
        assert torch.equal(out, 3 * x)
    y = x.clone()
    tw.compile(ADD_TO)(x, y)
    assert torch.equal(y, 2 * x)
    assert refusal(kernel, 2, x, x.cpu()).code == "device"
    assert kernel(2, x.cpu(), x.cpu()).is_cpu


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("sizes", [(512, 384, 256), (131, 67, 93)])
def test_products_of_small_integers_are_exact(torch, dtype, sizes):
    m, n, k = sizes
    a, b = (torch.randint(-1, 2, shape, device="cuda").to(getattr(torch, dtype)) for shape in [(m, k), (n, k)])
    expected = (a.double() @ b.double().T).to(a.dtype)
    kernel = tw.compile(MATMUL)
    assert torch.equal(kernel(a, b.T), expected)
    assert torch.equal(kernel(a, b.T.contiguous()), expected)


def test_a_call_joins_torchs_current_stream(torch):
    kernel, x = tw.compile(AXPY), torch.zeros(1000, device="cuda")
    kernel(2, x, x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY_CYCLES)
        x.fill_(1)
        assert kernel(2, x, x).sum().item() == 3000


def test_an_index_error_is_the_cpus_and_leaves_the_gpu_usable(torch):
    kernel, wrong = tw.compile(COUNT), np.array([0, 3, 1 << 30, 1, 3], np.int32)
    assert str(refusal(kernel, torch.from_numpy(wrong).cuda())) == str(refusal(kernel, wrong))
    assert kernel(torch.from_numpy(INDICES).cuda()).tolist() == COUNTS


@pytest.mark.parametrize("warm", [False, True])
def test_a_graph_captures_a_call_and_outlives_its_kernel(torch, warm):
    bins = 5 + warm  # so that the code is new to the process
    kernel, indices = tw.compile(COUNT), torch.from_numpy(INDICES).cuda()
    if warm:
        kernel(indices, BINS=bins)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        counts = kernel(indices, BINS=bins)
        del kernel
        gc.collect()
    indices.fill_(1 << 30)
    graph.replay()
    for value in range(3):
        indices.fill_(value)
        graph.replay()
        assert counts.flip(0).tolist() == [5 * (at == value) for at in range(bins)]


def test_a_graph_captures_a_product(torch):
    a, b = torch.zeros(2, 320, 320, device="cuda", dtype=torch.float16)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        c = tw.compile(MATMUL)(a, b)
    a.fill_(1)
    b.fill_(2)
    graph.replay()
    assert (c == 640).all()


def test_threads_call_one_kernel_on_their_own_streams(torch):
    kernel = tw.compile(COUNT)

    def count(value):
        with torch.cuda.stream(torch.cuda.Stream()):
            return kernel(torch.full((5,), value % 4, dtype=torch.int32, device="cuda")).tolist()[3 - value % 4]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(32))) == [5] * 32


def test_a_kernel_follows_its_tensors_to_another_gpu(torch):
    if torch.cuda.device_count() < 2:
        pytest.skip("there is one GPU")
    x = torch.from_numpy(X).to("cuda:1")
    assert torch.equal(tw.compile(AXPY)(2, x, x), 3 * x)
    assert torch.cuda.current_device() == 0
    assert refusal(tw.compile(AXPY), 2, x, x.to("cuda:0")).code == "device"


def test_running_out_of_memory_leaves_the_gpu_usable(torch):
    kernel, indices = tw.compile(COUNT), torch.from_numpy(INDICES).cuda()
    assert refusal(kernel, indices, BINS=1 << 38).code == "resources"
    assert kernel(indices).tolist() == COUNTS


def test_cupy_arrays_on_a_stream_and_in_a_graph(cupy):
    kernel = tw.compile(AXPY)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.asarray(X)
        z = kernel(2, x[::-1], x)
        assert (type(z), z.tolist()) == (cupy.ndarray, (2 * X[::-1] + X).tolist())
        stream.begin_capture()
        kernel(3, x, x, out=z)
        graph = stream.end_capture()
        x.fill(1)
        graph.launch(stream)
        assert z.tolist() == [4] * 1000


def test_two_libraries_on_two_streams(torch, cupy):
    kernel, x, y = tw.compile(AXPY), cupy.asarray(X), torch.zeros(1000, device="cuda")
    kernel(2, x, y)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY_CYCLES)
        y.fill_(1)
        assert kernel(2, x, y).tolist() == (2 * X + 1).tolist()


def test_a_child_of_fork_is_told_what_to_do():
    kernel = tw.compile(AXPY, target="cuda")
    kernel(2, X, X)

    def call():
        assert "spawn" in refusal(kernel, 2, X, X).hint

    child = multiprocessing.get_context("fork").Process(target=call)
    child.start()
    child.join()
    assert child.exitcode == 0


def test_tuning_finds_a_right_product(torch, tmp_path):
    a, b = torch.randn((2, 1024, 1024), dtype=torch.float16, device="cuda")
    kernel = tw.compile(MATMUL, records=tmp_path / "records")
    tuning = kernel.tune(a, b, trials=12, budget=20)
    assert (tuning.trials > 1, tuning.failures) == (True, {}), tuning
    torch.testing.assert_close(kernel(a, b).float(), a.float() @ b.float(), rtol=2e-3, atol=2e-2)
