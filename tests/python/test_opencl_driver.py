"""Finding OpenCL devices, and what their drivers refuse, on PoCL and Oclgrind."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from known_kernels import Problem

import tilewright as tw

STAND_IN = Path(os.environ.get("TILEWRIGHT_TEST_STAND_IN", Path(__file__).parents[2] / "build/release/tests/stand_in"))
SCALE = "kernel scale(X: f32[M, N], alpha: f32) -> Y { Y[i, j] = alpha * X[i, j] }"
KERNEL = "scale.tw", "--size", "M=100,N=300", "--target"


@pytest.fixture(autouse=True)
def _source(command):
    Path("scale.tw").write_text(SCALE)


def install_drivers(monkeypatch, *names):
    """Leaves the ICD loader with just these, in this order."""
    libraries = {"pocl": "libpocl.so.2", "oclgrind": next(Path("/usr/lib").rglob("liboclgrind-rt-icd.so"), "")}
    folder = Path("-".join(("vendors", *names))).absolute()
    folder.mkdir()
    for position, name in enumerate(names):
        (folder / f"{position}.icd").write_text(f"{libraries[name]}\n")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(folder))
    monkeypatch.setenv("OCL_ICD_PLATFORM_SORT", "none")


@pytest.fixture
def pocl(command, monkeypatch):
    install_drivers(monkeypatch, "pocl")
    return opencl_devices(command)[0]


@pytest.fixture
def stand_in(pocl, monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", f"{os.environ.get('LD_PRELOAD', '')} {STAND_IN.resolve()}/libstand_in_opencl.so")
    # A driver's answers do not change under one version, so the cache does not ask again.
    monkeypatch.setenv("TILEWRIGHT_HOME", str(Path("home").absolute()))
    return monkeypatch


# Fails to build any source that holds WORD, with RESULT and LOG, and hides the bits LACKS of what f32 can do.
OTHER_DRIVER = r"""
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <string.h>
#define REAL(name) ((__typeof__(name)*)dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), #name))

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
                      void (*notify)(cl_program, void*), void* data) {
  static char source[1 << 20];
  REAL(clGetProgramInfo)(program, CL_PROGRAM_SOURCE, sizeof source, source, NULL);
  return strstr(source, WORD) ? RESULT : REAL(clBuildProgram)(program, count, devices, options, notify, data);
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, cl_program_build_info key, size_t bytes,
                             void* value, size_t* written) {
  if (value) memcpy(value, LOG, sizeof LOG);
  if (written) *written = sizeof LOG;
  return CL_SUCCESS;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info key, size_t bytes, void* value, size_t* written) {
  const cl_int result = REAL(clGetDeviceInfo)(device, key, bytes, value, written);
  if (key == CL_DEVICE_SINGLE_FP_CONFIG) *(cl_device_fp_config*)value &= ~(LACKS);
  return result;
}
"""


@pytest.fixture
def other_driver(pocl, monkeypatch):
    """Gives a function that makes PoCL answer as another maker's driver does."""
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")

    def preload(word="__kernel", result=-11, log="", lacks="0"):
        macros = {"WORD": json.dumps(word), "RESULT": result, "LOG": json.dumps(log), "LACKS": lacks}
        options = [f"-D{name}={value}" for name, value in macros.items()]
        Path("other.c").write_text(OTHER_DRIVER)
        subprocess.run(["gcc", "-shared", "-fPIC", *options, "other.c", "-o", "other.so", "-ldl"], check=True)
        monkeypatch.setenv("LD_PRELOAD", f"{os.environ.get('LD_PRELOAD', '')} {Path('other.so').absolute()}")
        monkeypatch.setenv("TILEWRIGHT_HOME", str(Path("home").absolute()))

    return preload


def opencl_devices(command):
    return [device for device in command.json("devices")["devices"] if device["kind"] == "opencl"]


def saved(device, **changes):
    Path("device.json").write_text(json.dumps(device | changes))
    return "device.json"


def run_python(body):
    head = f"import os, signal, numpy as np, tilewright as tw\nSCALE = {SCALE!r}\nx = np.ones((3, 5), np.float32)\n"
    result = subprocess.run([sys.executable, "-c", head + textwrap.dedent(body)], capture_output=True, timeout=600)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout.decode()


def test_devices_lists_memory_limits_and_extensions(command, pocl, monkeypatch):
    assert (pocl["target"], pocl["type"], pocl["platform"]) == ("opencl", "cpu", "Portable Computing Language")
    assert pocl["memory_bytes"] >= pocl["max_buffer_bytes"] > pocl["shared_bytes"] >= 32768
    assert "cl_khr_fp64" in pocl["extensions"]
    monkeypatch.setenv("POCL_MAX_WORK_GROUP_SIZE", "48")
    assert opencl_devices(command)[0]["max_threads"] == 48
    text = command.text("devices")
    assert all(words in text for words in ("up to 48 threads", "in one buffer", "of local memory", "cl_khr_fp64"))


@pytest.mark.parametrize("drivers", [("pocl", "oclgrind"), ("oclgrind", "pocl")], ids="-".join)
def test_a_gpu_comes_first_on_any_platform(command, monkeypatch, drivers):
    install_drivers(monkeypatch, *drivers)
    devices = opencl_devices(command)
    assert [(device["target"], device["type"]) for device in devices] == [("opencl", "gpu"), ("opencl:1", "cpu")]
    for target in ("opencl:0", "opencl:1", saved(devices[0])):
        assert command.json("run", "scale.tw", "--size", "M=3,N=5", "--target", target, "--verify")["verified"]


def test_a_missing_device_is_explained(command, pocl, monkeypatch):
    for target, words in [("opencl:1", "sees 1 OpenCL device"), ("opencl:gpu", "no target"), ("opencl+sim", "CUDA")]:
        error = command.error("run", *KERNEL, target)
        assert error["code"] == "device"
        assert words in error["message"]
    install_drivers(monkeypatch)
    assert opencl_devices(command) == []
    error = command.error("run", *KERNEL, "opencl")
    assert error["code"] == "device"
    assert "pocl-opencl-icd" in error["hint"]
    for kind in ("cpu", "gpu"):
        assert command.json("check", *KERNEL, saved(pocl, type=kind))["launches"]
        assert "kernel" in command.text("emit", *KERNEL, saved(pocl, type=kind), "--stage", "source")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"max_threads": 8192}, "lacks 8192 threads in a work-group (it has 4096)"),
        ({"shared_bytes": 1 << 29}, "bytes of local memory"),
        ({"extensions": ["cl_example_missing"]}, "lacks cl_example_missing"),
        ({"type": "fpga"}, "'type' must be"),
        ({"fma": 1}, "true or false"),
        ({"max_threads": 0}, "'max_threads' must be"),
    ],
)
def test_a_described_device_runs_only_on_a_match(command, pocl, changes, words):
    error = command.error("run", *KERNEL, saved(pocl, **changes))
    assert error["code"] == "device"
    assert words in error["message"]


@pytest.mark.parametrize("verb", ["check", "run"])
def test_tensors_must_fit_the_memory(command, pocl, verb):
    error = command.error(verb, *KERNEL, saved(pocl, max_buffer_bytes=100_000))
    assert error["code"] == "resources"
    assert error["message"] == "'X' takes 117.2 KiB, and one buffer of 'device.json' holds 97.66 KiB"
    assert "the tensors take 234.4 KiB" in command.error(verb, *KERNEL, saved(pocl, memory_bytes=200_000))["message"]


def test_a_failed_build_shows_the_log_and_the_line(command, pocl, monkeypatch):
    source = command.text("emit", *KERNEL, "opencl", "--stage", "source").splitlines()
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", "-Dalpha=!")
    error = command.error("run", *KERNEL, "opencl")
    number, line = next((number, line) for number, line in enumerate(source, 1) if "alpha" in line)
    assert error["code"] == "device"
    assert error["notes"][0] == f"line {number} of the generated source is: {line.strip()}"
    assert error["notes"][1].startswith("log: error")


@pytest.mark.parametrize("result", [-42, -9999])
def test_the_log_shows_whatever_code_the_build_fails_with(command, other_driver, result):
    other_driver(result=result, log="ptxas fatal   : Unresolved extern function")
    error = command.error("run", *KERNEL, "opencl")
    assert (error["code"], error["notes"]) == ("device", ["log: ptxas fatal   : Unresolved extern function"])


def test_a_build_that_fails_without_a_log_is_put_in_words(command, other_driver):
    other_driver(result=-6)
    error = command.error("run", *KERNEL, "opencl")
    assert (error["code"], "CL_OUT_OF_HOST_MEMORY" in error["message"]) == ("resources", True)


@pytest.mark.parametrize(
    "log",
    [
        "ptxas error   : Entry function 'compute_C' uses too much shared data (0xc004 bytes, 0xc000 max)",
        "error: local memory (65540) exceeds limit (65536) in function 'compute_C'",
    ],
    ids=["NVIDIA", "AMD"],
)
def test_a_build_that_fails_for_local_memory_is_a_misfit(command, pocl, other_driver, log):
    other_driver(word="__local", result=-42, log=log)
    options = (*Problem("matmul M=67,K=41,N=70").options, "--target", saved(pocl, type="gpu"))
    assert command.json("run", *options, "--verify")["verified"]
    error = command.error("run", *options, "--tile", "block=32x32x8,warp=16x32x8")
    assert (error["code"], error["notes"]) == ("resources", [f"log: {log}"])


@pytest.mark.parametrize(("lacks", "words"), [("CL_FP_INF_NAN", "infinities"), ("CL_FP_ROUND_TO_NEAREST", "nearest")])
def test_a_device_with_lesser_floats_is_left_out(command, other_driver, lacks, words):
    other_driver(lacks=lacks)
    assert opencl_devices(command) == []
    assert words in command.error("run", *KERNEL, "opencl")["message"]


def test_the_built_kernel_limits_the_work_group(command, pocl, stand_in):
    stand_in.setenv("STAND_IN_KERNEL_THREADS", "40")
    assert command.json("run", *KERNEL, saved(pocl, type="gpu"), "--verify")["verified"]


def test_a_tile_past_the_built_kernels_limit_is_refused(command, stand_in):
    stand_in.setenv("STAND_IN_KERNEL_THREADS", "256")
    assert command.json("check", *KERNEL, "opencl", "--tile", "threads=16x16")["launches"][0]["threads"] == 256
    for verb in ("check", "run"):
        error = command.error(verb, *KERNEL, "opencl", "--tile", "threads=32x32")
        assert error["code"] == "resources"
        assert "1024" in error["message"]
        assert "256" in error["message"]
    assert command.json("run", *KERNEL, "opencl", "--tile", error["tile"], "--verify")["verified"]


def test_tuning_keeps_within_the_built_kernels_limit(command, pocl, stand_in):
    stand_in.setenv("STAND_IN_KERNEL_THREADS", "40")
    options = *KERNEL, saved(pocl, type="gpu", max_threads=128)
    report = json.loads(command.run("tune", *options, "--trials", "2", "--json").stdout)
    assert (report["trials"], report["failures"]) == (2, {})
    assert command.json("run", *options, "--verify")["tuned"]


def test_a_refused_launch_is_put_in_words(command, stand_in):
    stand_in.setenv("STAND_IN_LAUNCHES_FAIL", "1")
    error = command.error("run", *KERNEL, "opencl")
    assert error["code"] == "resources"
    assert "ran out of memory or registers" in error["message"]
    assert "CL_OUT_OF_RESOURCES" in error["message"]


def test_a_forked_child_is_refused_and_its_parent_goes_on():
    printed = run_python("""
        scale = tw.compile(SCALE, target="opencl")
        scale(x, 2)
        if os.fork() == 0:
            for call in (lambda: scale(x, 2), lambda: tw.compile(SCALE, target="opencl")):
                try:
                    call()
                except tw.Error as error:
                    print(error.code, "spawn" in error.hint)
            del scale
            print(tw.compile(SCALE)(x, 3).sum(), flush=True)
            os._exit(0)
        os.wait()
        print(scale(x, 4).sum())
    """)
    assert printed.split() == ["device", "True", "device", "True", "45.0", "60.0"]


def test_the_process_keeps_its_signal_handlers():
    printed = run_python("""
        def caught():
            masks = dict(line.split(":") for line in open("/proc/self/status") if line.startswith("Sig"))
            return int(masks["SigCgt"], 16) & (2**31 - 1)
        signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
        before = caught()
        tw.compile(SCALE, target="opencl")(x, 2)
        signal.raise_signal(signal.SIGUSR1)
        print(caught() == before)
    """)
    assert printed.split() == ["handled", "True"]


def test_any_layout_reaches_the_device_and_nothing_else_is_written():
    add = tw.compile("kernel add(inout Y: f32[N], X: f32[N]) { for i < N { Y[i] += X[i] } }", target="opencl")
    x = np.arange(37, dtype=np.float32)
    x.flags.writeable = False
    for start, step in [(0, 1), (1, 1), (4, 1), (3, 2), (90, -1)]:
        memory, want = np.ones(100, np.float32), np.ones(100, np.float32)
        add(memory[start::step][:37], x)
        want[start::step][:37] += x
        np.testing.assert_array_equal(memory, want)


def test_threads_share_a_kernel_and_the_scratch_memory():
    source = """kernel f(X: f32[N], I: i64[N]) -> Y {
      S[i < N] = sum[k < 3](X[(i + k) % N])
      Y[i] = S[I[i]] + S[N - 1 - i]
    }"""
    kernel = tw.compile(source, target="opencl")

    def call(seed):
        x = np.full(50_000, seed, np.float32)
        at = np.arange(50_000) + (seed % 5 == 0)
        try:
            return set(np.unique(kernel(x, at)))
        except tw.Error as error:
            return error.code

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(call, range(40))) == [{6 * seed} if seed % 5 else "index" for seed in range(40)]
