"""Runs each example as its own comment says to."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.tw")), ids=lambda path: path.name)
def test_kernel_verifies(example, command):
    (arguments,) = re.findall(r"^# +tilewright (.*)$", example.read_text(), re.MULTILINE)
    assert command.json(*shlex.split(arguments), cwd=ROOT)["verified"] is True


def test_nearest_centre():
    assert subprocess.check_output([sys.executable, ROOT / "examples/nearest.py"], text=True) == "[1 0 2 1]\n"


def test_readme_shows_the_example_that_it_runs():
    kernel = (ROOT / "examples/dense.tw").read_text().split("\n\n", 1)[1]
    assert kernel in (ROOT / "README.md").read_text()
