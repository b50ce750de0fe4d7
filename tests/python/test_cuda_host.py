"""The options of a GPU in the command and in Python, and calls on the simulator."""

import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
from gpu_kernels import ADD_TO, AXPY, COUNT, MATMUL, refusal

import tilewright as tw

SIMULATOR = "cuda:sm_80+sim"
X = np.arange(41, dtype=np.float32)
TOO_LARGE = "block=256x256x128,stages=8"
PRODUCT = "matmul.tw", "--size", "M=512,N=512,K=2048"


@pytest.fixture(autouse=True)
def _files(command):
    Path("matmul.tw").write_text(MATMUL)
    Path("axpy.tw").write_text(AXPY)


@pytest.fixture
def _nvrtc(command):
    arguments = command.path, "check", "axpy.tw", "--size", "N=1", "--target", SIMULATOR
    if b"none was found" in subprocess.run(arguments, capture_output=True, check=False).stderr:
        pytest.skip("`check` needs NVRTC")


def test_arrays_are_simulated_with_their_own_strides_and_alignment():
    kernel = tw.compile(AXPY, target=SIMULATOR)
    odd = np.ndarray(40, np.float32, np.zeros(170, np.uint8), 1)
    odd[:] = X[:40]
    for x in X[:40], X[1:], odd, X[:0:-1]:
        assert kernel(2, x, X[:40]).tolist() == (2 * x + X[:40]).tolist()
    for out in np.zeros(41, np.float32)[1:], odd:
        assert kernel(3, X[:40], X[:40], out=out).tolist() == (4 * X[:40]).tolist()


def test_an_inout_may_interleave_with_an_input():
    both = X[:40].copy()
    tw.compile(ADD_TO, target=SIMULATOR)(both[::2], both[1::2])
    assert (both[::2].tolist(), both[1::2].tolist()) == (X[:40:2].tolist(), (X[:40:2] + X[1::2]).tolist())


def test_an_index_error_is_the_cpus():
    kernel, wrong = tw.compile(COUNT, target=SIMULATOR), np.array([0, 3, -2, 1, 3], np.int32)
    assert str(refusal(kernel, wrong)) == str(refusal(tw.compile(COUNT), wrong))
    assert kernel(abs(wrong)).tolist() == [2, 1, 1, 1]


def test_the_simulator_needs_no_nvrtc_and_gives_no_speed(command, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_NVRTC", "absent.so")
    options = "run", "axpy.tw", "--size", "N=40", "--target", SIMULATOR, "--verify"
    text, report = command.text(*options), command.json(*options)
    assert "says nothing of a GPU's speed" in text
    assert "GB/s" not in text
    assert (report["verified"], report["simulated"]) == (True, True)


def test_precision_and_tile_select_the_code(command):
    a, b = np.full((64, 64), 1 + 2**-16, np.float32), np.eye(64, dtype=np.float32)
    rounding = pickle.loads(pickle.dumps(tw.compile(MATMUL, target=SIMULATOR, precision="tf32")))
    assert (rounding(a, b) == 1).all()
    assert np.array_equal(tw.compile(MATMUL, target=SIMULATOR)(a, b), a)
    assert np.array_equal(tw.compile(MATMUL, precision="tf32")(a, b), a)
    assert refusal(tw.compile(MATMUL, target=SIMULATOR, tile="block=64x64x7,warp=48x48x7"), a, b).code == "schedule"
    source = "emit", *PRODUCT, "--stage", "source"
    assert command.text(*source, "--precision", "tf32") == command.text(*source)


@pytest.mark.usefixtures("_nvrtc")
def test_a_refused_tile_comes_with_one_that_fits(command):
    options = "check", *PRODUCT, "--type", "T=f16", "--target", SIMULATOR, "--tile"
    error = command.error(*options, TOO_LARGE)
    assert error["code"] == "resources"
    square = np.zeros((512, 2048), np.float16)
    raised = refusal(tw.compile(MATMUL, target=SIMULATOR, tile=TOO_LARGE), square, square.T.copy())
    assert pickle.loads(pickle.dumps(raised)).tile == error["tile"]
    assert f"--tile {error['tile']}" in str(raised)

    launch = command.json(*options, error["tile"])["launches"][0]
    assert launch["tile"] == error["tile"]
    assert 0 < launch["shared_bytes"] <= 163 * 1024
    assert launch["occupancy"] == launch["resident_blocks"] * launch["threads"] / 2048
    assert {"blocks", "registers", "spill_bytes"} <= launch.keys()


@pytest.mark.usefixtures("_nvrtc")
def test_check_describes_a_launch(command):
    options = "check", "axpy.tw", "--size", "N=100000", "--target", SIMULATOR, "--tile", "threads=96"
    assert " of 96 threads\n" in command.text(*options)


def test_a_tile_needs_a_gpu_and_no_schedule(command):
    Path("empty.schedule").write_text("")
    options = "check", *PRODUCT, "--tile", "stages=2"
    assert command.error(*options)["code"] == "unsupported"
    assert "together" in command.error(*options, "--target", SIMULATOR, "--schedule", "empty.schedule")["message"]
    assert "together" in refusal(tw.compile, AXPY, tile="threads=64", schedule="").message
    assert refusal(tw.compile, AXPY, tile="threads=64", target="cpu").code == "unsupported"
    error = refusal(tw.compile(AXPY, tile="threads=64"), 2, X, X)
    assert (error.code, error.tile) == ("unsupported", None)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"tile": "blocks=1"}, "schedule"),
        ({"tile": ""}, "schedule"),
        ({"tile": 128}, "type"),
        ({"precision": "f16"}, "type"),
        ({"precision": None}, "type"),
        ({"target": ""}, "device"),
    ],
)
def test_wrong_options_are_refused_at_once(options, code):
    assert refusal(tw.compile, AXPY, **options).code == code
