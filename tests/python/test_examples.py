"""Runs each example as its own comment says to."""

import re
import runpy
import shlex
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.tw")), ids=lambda path: path.name)
@pytest.mark.slow
def test_kernel_verifies(example, command):
    (arguments,) = re.findall(r"^# +tilewright (.*)$", example.read_text(), re.MULTILINE)
    assert command.json(*shlex.split(arguments), cwd=ROOT)["verified"] is True


def test_nearest_centre():
    assert subprocess.check_output([sys.executable, ROOT / "examples/nearest.py"], text=True) == "[1 0 2 1]\n"


def test_matmul_three_ways():
    output = subprocess.check_output([sys.executable, ROOT / "examples/matmul_three_ways.py", "45"], text=True)
    assert re.findall(r"^(\w+) +[\d.]+ ms +[\d.]+x  verified$", output, re.MULTILINE) == ["python", "cpu", "opencl"]


def test_the_tuning_tutorial_has_no_failure(tmp_path):
    printed = subprocess.check_output([sys.executable, ROOT / "examples/tune_matmul.py"], text=True, cwd=tmp_path)
    assert re.search(r"space +121\n +trials +10 in .*\n +failed +none\n", printed), printed
    assert printed.endswith("agrees with NumPy\n")
    assert (tmp_path / "matmul.svg").read_text().count("<circle") == 10


def test_readme_shows_the_example_that_it_runs():
    kernel = (ROOT / "examples/dense.tw").read_text().split("\n\n", 1)[1]
    assert kernel in (ROOT / "README.md").read_text()


@pytest.mark.slow
def test_heat_makes_one_upload_and_one_download_and_draws_the_right_plate(tmp_path):
    example, picture = ROOT / "examples/heat.py", tmp_path / "plate.png"
    printed = subprocess.check_output([sys.executable, example, picture], text=True)
    assert printed.startswith("1000 steps on opencl: 1 upload, 1 download\n")
    plate = runpy.run_path(example)["first_plate"]()
    for _ in range(1000):
        around = plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]
        plate[1:-1, 1:-1] += np.float32(0.2) * (around - 4 * plate[1:-1, 1:-1])
    rows = np.frombuffer(zlib.decompressobj().decompress(picture.read_bytes().partition(b"IDAT")[2]), np.uint8)
    drawn = rows.reshape(256, -1)[:, 1:].reshape(256, 256, 3).sum(axis=2) / (3 * 255)
    assert np.abs(drawn - plate).max() < 1.1 / (3 * 255)


def test_a_graph_across_two_devices():
    printed = subprocess.check_output([sys.executable, ROOT / "examples/two_devices.py"], text=True)
    assert re.findall(r"^batch \d: (.*)", printed, re.MULTILINE) == [
        f"32 of 32 labels agree with NumPy; uploads {uploads}, downloads 1" for uploads in (3, 1, 1)
    ]
