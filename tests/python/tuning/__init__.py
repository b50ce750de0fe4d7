"""What the tests of tuning share."""

import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest

MATMUL = "kernel matmul(A: f32[M, K], B: f32[K, N]) -> C { C[i, j] = sum[k](A[i, k] * B[k, j]) }"
# Its default is many times slower than its best, so a winner is certain however noisy the machine.
TEMPLATE = "choose lanes from 1 8 16\nchoose rows from 1 2 4\nvectorize C.j by $lanes\nunroll C.i by $rows\n"
KERNEL = "matmul.tw", "--size", "M=64,N=64,K=64", "--threads", "1"
TUNE = "tune", *KERNEL, "--schedule", "template"


@pytest.fixture(autouse=True)
def workshop(command, monkeypatch):
    """An empty folder with the kernel and the template, and with a home whose records no other test sees."""
    shared_cache = Path(os.environ["TILEWRIGHT_HOME"], "cache")
    Path("home").mkdir()
    Path("home/cache").symlink_to(shared_cache)
    monkeypatch.setenv("TILEWRIGHT_HOME", str(Path("home").absolute()))
    Path("matmul.tw").write_text(MATMUL)
    Path("template").write_text(TEMPLATE)


def report_of(command, *arguments):
    result = command.run(*arguments, "--json")
    return json.loads(result.stdout) | {"stderr": result.stderr.decode()}


def exported(command, *options):
    return [json.loads(line) for line in command.text("records", "export", *options).splitlines()]


def winners(command, *options):
    return [record for record in exported(command, "--best", *options) if record["speedup"] > 0]


def start(command, *arguments):
    return subprocess.Popen([command.path, *arguments, "--json"], stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def faulty_worker(command, **faults):
    """For each kind of fault, the numbers of the trials that have it, or "all". The template's default is number 0."""
    script = Path(__file__).with_name("faulty_worker.py")
    return "--worker", shlex.join([sys.executable, str(script), json.dumps(faults), str(command.path), "worker"])


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
