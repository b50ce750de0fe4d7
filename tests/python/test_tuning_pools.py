"""Workers on other machines: another architecture, unlike devices, and a Ray cluster."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from known_kernels import Problem
from tuning import KERNEL, TUNE, exported, report_of, start, wait_until, workshop  # noqa: F401

AARCH64_WORKER = Path(__file__).parents[2] / "build/worker-aarch64/tilewright-worker"
UNDER_QEMU = f"env -u LD_PRELOAD qemu-aarch64 -L /usr/aarch64-linux-gnu {shlex.quote(str(AARCH64_WORKER))}"
needs_aarch64 = pytest.mark.skipif(not AARCH64_WORKER.exists(), reason="scripts/test builds that worker on x86-64")


@needs_aarch64
@pytest.mark.parametrize("text", ["dense_gelu M=39,K=41,N=55", "softmax M=45,N=301 f16"])
def test_a_worker_with_no_compiler_runs_another_architecture(text, command):
    options = *Problem(text).options, "--target", "cpu:aarch64"
    report = report_of(command, "tune", *options, "--worker", UNDER_QEMU, "--trials", "4")
    assert (report["trials"], report["failures"]) == (4, {}), report["reasons"]
    assert command.json("check", *options)["tuned"]
    assert not command.json("check", *options[:-2])["tuned"]


@needs_aarch64
def test_generated_code_reaches_the_other_machine_s_c_library(command):
    Path("f.tw").write_text("kernel f(X: f64[N]) -> Y { Y[i] = X[i] % 0.3 + sin(X[i] * 1e22) }")
    report = report_of(command, "tune", "f.tw", "--size", "N=99", "--worker", UNDER_QEMU, "--trials", "2")
    assert (report["trials"], report["failures"]) == (2, {})


@needs_aarch64
def test_times_are_compared_only_on_like_devices(command):
    own = shlex.join([str(command.path), "worker"])
    report = report_of(command, *TUNE, *(f"--worker={worker}" for worker in (own, UNDER_QEMU, own)))
    assert "its times cannot be compared" in report["stderr"]
    assert (report["trials"], report["failures"]) == (9, {})
    assert command.json("check", *TUNE[1:])["tuned"]


CLUSTER = """
import sys
from ray.cluster_utils import Cluster

node = {"num_cpus": 1, "object_store_memory": 80 << 20, "node_ip_address": "127.0.0.1", "include_log_monitor": False}
checks = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000, "health_check_failure_threshold": 3}
cluster = Cluster(True, head_node_args=node | {"include_dashboard": False, "_system_config": checks})
try:
    second = cluster.add_node(**node)
    print("address", cluster.address, second.all_processes["raylet"][0].process.pid, flush=True)
    sys.stdin.read()
finally:
    cluster.shutdown()
"""


@pytest.fixture
def cluster(monkeypatch):
    """The address of two nodes on the loopback interface, and the process of the second."""
    if "libasan" in os.environ.get("LD_PRELOAD", ""):
        pytest.skip("Ray's own programs do not run under the sanitizers")
    pytest.importorskip("ray")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # which keeps every process on 127.0.0.1
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    with subprocess.Popen([sys.executable, "-c", CLUSTER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as keeper:
        _, address, raylet = next(line for line in keeper.stdout if line.startswith(b"address")).decode().split()
        yield address, int(raylet)


def has_worker(process):
    try:
        tasks = Path(f"/proc/{process}/task").glob("*/children")
        children = [child for task in tasks for child in task.read_text().split()]
        return b"tilewright-worker" in Path(f"/proc/{process}/cmdline").read_bytes() or any(map(has_worker, children))
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_a_killed_node_of_a_ray_cluster_loses_only_its_trial(cluster, command):
    address, raylet = cluster
    assert "no node has a GPU" in command.error("tune", *KERNEL, "--target", "cuda", "--ray", address)["message"]
    tuner = start(command, "tune", *KERNEL, "--budget", "10m", "--timeout", "3s", "--ray", address)
    wait_until(lambda: has_worker(raylet) and len(exported(command)) > 8)
    before = exported(command)
    os.kill(raylet, signal.SIGKILL)
    while b"cannot use the worker" not in (line := tuner.stderr.readline()):
        assert line
    assert len(exported(command)) > len(before) + 2
    tuner.send_signal(signal.SIGINT)
    report = json.loads(tuner.communicate()[0])
    assert sum(report["failures"].values()) <= 1
    assert {record["choice"] for record in before} < {record["choice"] for record in exported(command)}
    assert command.schedule(*KERNEL) == report["schedule"]
    assert len(exported(command, "--best")) == 1
