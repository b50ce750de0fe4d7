"""Runs the examples of the README and the manual. with_torch/test_example.py runs those that use PyTorch."""

import ast
import platform
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from manual import PAGES, ROOT, assert_shown, blocks_of, run_python, set_the_scene
from onnx_graphs import Graph
from surface import error_codes

import tilewright as tw

# test_tutorial.py and test_deployment_page.py run these.
OWN_TESTS = {"tutorial.md", "deployment.md"}
BLOCKS = [block for page in PAGES if page.name not in OWN_TESTS for block in blocks_of(page)]
BASELINE = "cpu:x86-64" if platform.machine() == "x86_64" else "cpu:aarch64"
PROGRAMS = [
    *(ROOT / "examples").glob("*.cpp"),
    *(ROOT / "tests/unit/public").glob("*.cpp"),
    ROOT / "examples/cmake_project/CMakeLists.txt",
]


def write_model():
    graph = Graph()
    images = graph.input("images", np.load("images.npy"), ["batch", 3, 4, 4])
    graph.MatMul(graph.Flatten(images), graph.normal(48, 10))
    graph.nodes[-1].output[0] = "logits"
    Path("model.onnx").write_bytes(graph.model("logits").SerializeToString())


def command_lines(block):
    """Those that call the command, directly or under a tool."""
    lines = [shlex.split(line, comments=True) for line in block.text.replace("\\\n", "").splitlines()]
    return [words for words in lines if words and words[0] in ("tilewright", "oclgrind")]


def shortened(words):
    if "--budget" in words:
        at = words.index("--budget")
        return [*words[:at], "--trials", "1", *words[at + 2 :]]
    return [*words, "--target", BASELINE] if words[1] == "build" and "--target" not in words else words


def run_line(words, command):
    words = [str(command.path) if word == "tilewright" else word for word in shortened(words)]
    arguments = words[: words.index(">")] if ">" in words else words
    result = subprocess.run(arguments, capture_output=True, text=True, timeout=600, stdin=subprocess.DEVNULL)
    assert (result.returncode, "warning" in result.stderr) == (0, False), f"{shlex.join(words)}\n{result.stderr}"
    if ">" in words:
        Path(words[-1]).write_text(result.stdout)
    return result.stdout


def squeezed(code):
    return "".join(re.sub(r"//.*", "", code).split())


def is_run_here(block):
    return not block.need and not block.uses_torch and block.kind != "text"


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", dict.fromkeys(each.page for each in BLOCKS if is_run_here(each)), ids=lambda page: page.name
)
def test_the_examples_run_and_print_what_they_show(page, command, capsys, monkeypatch, tilewright_home):
    # Records that the examples leave must not reach other tests.
    Path("home").mkdir()
    Path("home/cache").symlink_to(tilewright_home / "cache")
    monkeypatch.setenv("TILEWRIGHT_HOME", str(Path("home").resolve()))
    names = set_the_scene()
    write_model()
    printed = None
    for block in blocks_of(page):
        if not is_run_here(block):
            printed = None
        elif block.kind == "python":
            run_python(block, names)
            printed = capsys.readouterr().out
        elif block.kind == "sh":
            printed = "".join(run_line(words, command) for words in command_lines(block))
        elif block.kind == "output":
            if printed is not None:
                assert_shown(block, printed)
        elif block.kind == "schedule":
            Path("steps").write_text(block.text)
            run_line(["tilewright", *block.arguments.split(), "--schedule", "steps"], command)
        elif block.kind == "tw":
            assert [tw.compile(block.text, name) for name in re.findall(r"kernel (\w+)", block.text)]
        elif block.kind == "json":
            Path("device.json").write_text(block.text)
            command.run("check", "examples/softmax.tw", "--size", "M=8,N=8", "--target", "device.json")
        elif block.kind in ("cpp", "cmake"):
            parts = block.text.splitlines() if block.kind == "cmake" else [block.text]
            programs = [squeezed(path.read_text()) for path in PROGRAMS]
            assert any(all(squeezed(part) in text for part in parts) for text in programs), f"no program holds {block}"
        else:
            pytest.fail(f"{block} is of no kind that docs/development.md lists")


@pytest.mark.parametrize("block", [block for block in BLOCKS if block.need], ids=str)
def test_an_example_that_cannot_run_here_is_well_formed(block, command):
    if block.kind == "python":
        ast.parse(block.text)
    for words in command_lines(block) if block.kind == "sh" else ():
        known = re.findall(r"--[\w-]+", command.text(words[1], "--help"))
        assert {word for word in words if word.startswith("--")} <= set(known)
    pytest.skip(f"running it needs {block.need}")


def test_the_files_that_the_manual_names_exist():
    named = r"(?<![\w/.-])(?:benchmarks|cmake|examples|include|python|scripts|src|tests)/[\w/*.-]*[\w*]"
    absent = [
        f"{page.name}: {path}"
        for page in PAGES
        for path in re.findall(named, page.read_text())
        if not any(ROOT.glob(f"{path}*"))
    ]
    assert absent == []


def test_every_error_code_has_its_cure():
    rows = re.findall(r"^\| (`.*?`) \| [^|]+ \| [^|]+ \|$", (ROOT / "docs/errors.md").read_text(), re.MULTILINE)
    assert {code for row in rows for code in re.findall(r"\w+", row)} == set(error_codes())


def test_the_manual_names_every_option_step_and_function():
    words = set(re.findall(r"--[\w-]+|\w+", "".join(page.read_text() for page in PAGES)))
    listings = Path(__file__).parent / "surface/listings"
    patterns = {
        "options": r" (--\S+)",
        "schedule_steps": r": (\w+)",
        "python": r"(?m)^tilewright(?:\.ops|\.onnx)?\.(\w+)[(:]",
        "cmake_and_environment": r"\$(\w+)",
    }
    for name, pattern in patterns.items():
        assert set(re.findall(pattern, (listings / f"{name}.txt").read_text())) - words == set()
