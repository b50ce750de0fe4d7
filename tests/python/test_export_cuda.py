"""Exported CUDA libraries: on the stand-in driver, on a GPU if there is one, and with no driver."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import pytest
from exported import DEVICE, Library

HERE = Path(__file__).parent
STAND_IN = Path(os.environ.get("TILEWRIGHT_TEST_STAND_IN", HERE / "../../build/release/tests/stand_in")).resolve()


@pytest.mark.parametrize("driver", ["stand-in", "gpu"])
@pytest.mark.slow
def test_calls(command, monkeypatch, driver):
    if driver == "stand-in":
        if not (STAND_IN / "libcuda.so.1").exists():
            pytest.skip("the stand-in driver is built only with the CUDA toolkit")
        monkeypatch.setenv("LD_LIBRARY_PATH", str(STAND_IN), prepend=":")
        monkeypatch.setenv("TILEWRIGHT_NVRTC", str(STAND_IN / "libstand_in_nvrtc.so"))
        monkeypatch.setenv("STAND_IN_GPUS", "90")
    elif "cuda" not in [device["target"] for device in command.json("devices")["devices"]]:
        pytest.skip("there is no GPU")
    monkeypatch.setenv("PYTHONPATH", str(HERE), prepend=":")
    tests = "-m", "pytest", "-q", "-p", "no:cacheprovider", "--noconftest", HERE / "export/on_cuda.py"
    result = subprocess.run([sys.executable, *tests], capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr


def test_without_a_gpu_a_library_loads_and_its_calls_fail(command, tmp_path):
    if "cuda" in [device["target"] for device in command.json("devices")["devices"]]:
        pytest.skip("there is a GPU")
    library = Library(tmp_path, "kernel one(X: f32[4]) -> Y { Y[i] = X[i] }", "--target", "cuda:sm_80")
    assert library.one(*(ctypes.c_void_p(address) for address in (256, 512))) == DEVICE
    assert "driver" in library.error
