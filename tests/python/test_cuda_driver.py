"""The path to a real GPU, on the stand-in for NVIDIA's driver that tests/stand_in builds."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from gpu_kernels import AXPY, COUNT

HERE = Path(__file__).parent
BUILT = Path(os.environ.get("TILEWRIGHT_TEST_STAND_IN", HERE / "../../build/release/tests/stand_in")).resolve()
RUN = "run", "axpy.tw", "--size", "N=40", "--target"

pytestmark = pytest.mark.skipif(
    not (BUILT / "libcuda.so.1").exists(), reason="the stand-in driver is built only with the CUDA toolkit"
)


@pytest.fixture(autouse=True)
def _stand_in(command, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILT), prepend=":")
    monkeypatch.setenv("TILEWRIGHT_NVRTC", str(BUILT / "libstand_in_nvrtc.so"))
    monkeypatch.setenv("STAND_IN_GPUS", "80,70,90")
    monkeypatch.setenv("OCL_ICD_VENDORS", os.getcwd())  # which holds no OpenCL driver
    Path("axpy.tw").write_text(AXPY)


@pytest.mark.parametrize("tests", ["calls.py", "dynamic_calls.py", "task_graphs.py"])
@pytest.mark.slow
def test_calls_from_python(monkeypatch, tests):
    monkeypatch.setenv("STAND_IN_GPUS", "80,90,80,80")
    monkeypatch.setenv("PYTHONPATH", str(HERE), prepend=":")
    arguments = (
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "--noconftest",
        HERE / "stand_in" / tests,
    )
    result = subprocess.run(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=900)
    assert result.returncode == 0, result.stdout


def test_devices_lists_the_gpus_that_are_new_enough(command):
    devices = command.json("devices")["devices"]
    assert [device["target"] for device in devices] == ["cpu", "cuda", "cuda:2", "interp"]
    assert devices[2] == {
        **{"version": 1, "target": "cuda:2", "name": "Stand-in 2", "kind": "cuda", "capability": 90},
        **{"multiprocessors": 2, "max_threads": 1024, "shared_bytes": 232448, "l2_bytes": 50 << 20},
        **{"multiprocessor_threads": 2048, "multiprocessor_blocks": 32, "multiprocessor_registers": 65536},
        "multiprocessor_shared_bytes": 233472,
    }
    assert "cuda:2    Stand-in 2: sm_90a, 2 multiprocessors" in command.text("devices")
    Path("saved.json").write_text(json.dumps(devices[1]))
    assert command.json(*RUN, "saved.json", "--verify")["verified"]
    Path("larger.json").write_text(json.dumps(devices[2] | {"capability": 80}))
    assert "does not match" in command.error(*RUN, "larger.json")["message"]


def test_run_times_the_launches_by_the_gpus_clock(command):
    Path("count.tw").write_text(COUNT)
    options = "count.tw", "--size", "N=5", "--target", "cuda"
    report = command.json("run", *options, "--verify")
    assert report["verified"]
    assert report["seconds"] == 0.25e-3 * len(command.json("check", *options)["launches"])


@pytest.mark.parametrize(
    ("target", "setting", "code", "words"),
    [
        ("cuda", "GPUS=", "device", "CUDA_VISIBLE_DEVICES"),
        ("cuda", "VERSION=11080", "device", "too old: it is for CUDA 11.8"),
        ("cuda:1", None, "device", "sm_70) is too old"),
        ("cuda:3", None, "device", "sees 3 GPUs"),
        ("cuda:sm_86", None, "device", "cuda:sm_86+sim"),
        ("cuda", "FAULT=cuInit=3", "device", "fork"),
        ("cuda", "FAULT=cuInit=34", "device", "stubs"),
        ("cuda", "FAULT=cuInit=803", "device", "reboot"),
        ("cuda", "FAULT=cuInit=1000", "device", "error 1000"),
        ("cuda", "FAULT=cuDevicePrimaryCtxRetain=46", "device", "exclusive"),
        ("cuda", "FAULT=cuDevicePrimaryCtxRetain=2", "resources", "free GPU memory"),
        ("cuda", "FAULT=cuModuleLoadData=200", "device", "too old for the code"),
        ("cuda", "THREADS=8", "resources", "with 200 registers each the limit is 8"),
        ("cuda", "SHARED=170000", "resources", "bytes of shared memory"),
        ("cuda", "FAULT=cuLaunchKernel=700", "crash", "restarted"),
        ("cuda", "FAULT=cuLaunchKernel=702", "timeout", "display"),
        ("cuda", "FAULT=cuLaunchKernel=901", "device", "graph"),
    ],
)
def test_a_failure_is_a_sentence_with_a_way_out(command, monkeypatch, target, setting, code, words):
    if setting:
        monkeypatch.setenv(*f"STAND_IN_{setting}".split("=", 1))
    error = command.error(*RUN, target)
    assert error["code"] == code
    assert words in f"{error['message']} {error['hint']}"


@pytest.mark.slow
def test_a_lost_context_costs_a_search_one_trial(command, monkeypatch):
    monkeypatch.setenv("STAND_IN_GPUS", "80")
    worker = shlex.join([str(command.path), "worker"])
    failing_once = f"mkdir once && export STAND_IN_FAULT=cuLaunchKernel=709; exec {worker}"
    options = "axpy.tw", "--size", "N=5000", "--target", "cuda"
    result = command.run("tune", *options, "--trials", "4", "--worker", worker, "--worker", failing_once, "--json")
    report = json.loads(result.stdout)
    assert (report["trials"], report["failures"]) == (4, {"device": 1}), report
    assert command.json("run", *options, "--verify")["tuned"]
