"""Keeps the tests away from the user's own cache of compiled code, and gives them the command and targets."""

import importlib.util
import json
import os
import platform
import subprocess
import sysconfig
from pathlib import Path

import pytest

# scripts/test-torch runs these.
collect_ignore = [] if importlib.util.find_spec("torch") else ["with_torch"]


@pytest.fixture(scope="session", autouse=True)
def tilewright_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILEWRIGHT_HOME", str(home))
        yield home


class Command:
    """The installed `tilewright` command, or the executable that TILEWRIGHT_TEST_COMMAND names."""

    path = os.environ.get("TILEWRIGHT_TEST_COMMAND") or Path(sysconfig.get_path("scripts"), "tilewright")

    def run(self, *arguments, status=0, **options):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        result = subprocess.run([self.path, *arguments], check=False, timeout=600, **(streams | options))
        assert result.returncode == status, result.stderr.decode(errors="replace")
        return result

    def text(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.stderr == b""
        return result.stdout.decode()

    def json(self, *arguments, **options):
        return json.loads(self.text(*arguments, "--json", **options))

    def schedule(self, *arguments):
        return self.text("emit", *arguments, "--stage", "schedule")

    def error(self, *arguments, status=1, **options):
        """The `error` object of a command that must fail, and say so once on standard error."""
        result = self.run(*arguments, "--json", status=status, **options)
        error = json.loads(result.stdout)["error"]
        assert result.stderr.count(b"error[") == 1
        assert f"error[{error['code']}]".encode() in result.stderr
        return error


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Also moves to an empty folder."""
    monkeypatch.chdir(tmp_path)
    return Command()


# Small arrays fill it, so they take the paths that large ones take on a real chip.
SMALL_GPU = {
    "version": 1,
    "target": "cuda",
    "kind": "cuda",
    "name": "a small GPU",
    "capability": 80,
    "multiprocessors": 2,
    "max_threads": 512,
    "shared_bytes": 65536,
    "l2_bytes": 1 << 20,
    "multiprocessor_threads": 1024,
    "multiprocessor_blocks": 4,
    "multiprocessor_registers": 65536,
    "multiprocessor_shared_bytes": 66560,
}

# Turns the description of any OpenCL device into that of a GPU with little more than OpenCL 1.2 requires.
PLAIN_OPENCL_GPU = {
    "type": "gpu",
    "max_threads": 256,
    "shared_bytes": 32768,
    "exact_division": False,
    "extensions": ["cl_khr_fp64"],
}


class Targets:
    """Targets that make the automatic schedule choose otherwise than it does for this machine."""

    def __init__(self, folder):
        devices = {device["target"]: device for device in Command().json("devices")["devices"]}
        host = devices["cpu"]
        tiny = {"l1_bytes": 4096, "l2_bytes": 16384, "l3_bytes": 65536}
        avx512 = {
            "architecture": "x86-64",
            "features": ["avx512bw", "avx512dq", "avx512vl"],
            "vector_bytes": 64,
            "vector_registers": 32,
        }
        descriptions = {"tiny-caches": tiny, "narrow": {"vector_bytes": 16, "l2_bytes": 1 << 17, "l1_bytes": 1 << 14}}
        self.files = {}
        for name, changes in (descriptions | {"wide-tiny-caches": tiny | avx512}).items():
            self.files[name] = str(folder / f"{name}.json")
            Path(self.files[name]).write_text(json.dumps(host | changes))
        self.files["small-gpu"] = str(folder / "small-gpu.json")
        Path(self.files["small-gpu"]).write_text(json.dumps(SMALL_GPU))
        if "opencl" in devices:
            self.files["opencl-gpu"] = str(folder / "opencl-gpu.json")
            Path(self.files["opencl-gpu"]).write_text(json.dumps(devices["opencl"] | PLAIN_OPENCL_GPU))

    def named(self, name):
        if name.startswith("cpu:x86") and platform.machine() != "x86_64":
            pytest.skip("this machine cannot run x86-64 code")
        return self.files.get(name, name)

    def wide(self, turn):
        """Has AVX-512, which this machine may lack. Any machine can follow the schedule that is emitted for it."""
        return self.files["wide-tiny-caches"] if turn % 3 == 0 else "cpu:x86-64-v4"


@pytest.fixture(scope="session")
def targets(tmp_path_factory):
    return Targets(tmp_path_factory.mktemp("targets"))
