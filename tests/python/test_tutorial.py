"""Runs what docs/tutorial.md shows, and compares what it prints."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw

ROOT = Path(__file__).parents[2]
TUTORIAL = (ROOT / "docs/tutorial.md").read_text()
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```$", TUTORIAL, re.MULTILINE | re.DOTALL)
FILES = sorted((ROOT / "examples/tutorial").iterdir())
LAST_STEP, TEMPLATE = FILES[-2:]
MATMUL = ROOT / "examples/matmul.tw"
OPTIONS = (MATMUL, "--size", "M=1024,N=1024,K=1024")


def shown(kind):
    return [text for each, text in BLOCKS if each == kind]


def test_the_page_shows_the_files():
    assert len(BLOCKS) == TUTORIAL.count("```") / 2
    assert shown("schedule") == [path.read_text() for path in FILES]
    assert shown("tw")[0] in MATMUL.read_text()


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_each_step_gives_the_product(path):
    """There are several blocks and a tail along each axis, and whole numbers make the sums exact."""
    generator = np.random.default_rng(0)
    a, b = (generator.integers(-9, 10, shape).astype(np.float32) for shape in ((67, 531), (531, 275)))
    np.testing.assert_array_equal(tw.load(MATMUL, schedule=path, threads=3)(a, b), a @ b)


def test_the_loops_shown_are_those_of_the_schedule_above(command):
    for kind, text in BLOCKS:
        if kind == "schedule":
            Path("steps").write_text(text)
        elif kind == "loops":
            assert text in command.text("emit", *OPTIONS, "--schedule", "steps", "--stage", "loops")


@pytest.mark.slow
def test_the_commands_work(command):
    lines = [line for text in shown("sh") for line in text.splitlines() if line.startswith("tilewright ")]
    printed = "".join(command.text(*shlex.split(line)[1:], cwd=ROOT) for line in lines)
    assert "verified" in printed
    assert shown("report")[0] in printed


def test_the_chained_calls_and_the_template_give_the_last_step(command, monkeypatch):
    assert command.schedule(*OPTIONS, "--schedule", TEMPLATE) == LAST_STEP.read_text()
    monkeypatch.chdir(ROOT)
    names = {}
    exec(shown("python")[0], names)
    assert str(names["schedule"]) == LAST_STEP.read_text()
    np.testing.assert_allclose(names["c"], names["a"].astype(np.float64) @ names["b"], rtol=1e-5)


def test_threads_along_the_depth_are_refused(command):
    Path("steps").write_text(LAST_STEP.read_text().replace("parallel columns\n", "") + "parallel depth\n")
    error = command.error("check", *OPTIONS, "--schedule", "steps")
    assert error["code"] == "schedule"
    assert re.search(r"iterations? \(", error["message"])
