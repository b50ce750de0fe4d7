"""The files of tests/stored open whole, and those of a later version are refused. test_records.py opens the records."""

import json
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from onnx_graphs import Graph
from surface import ROOT

import tilewright as tw

STORED = ROOT / "tests/stored"
KERNELS = STORED / "schedules-1/kernels.tw"
SCHEDULES = sorted(STORED.glob("schedules-1/*.schedule"))
TARGETS = sorted(STORED.glob("targets-1/*.json"))
DTYPES = {"f16": np.float16, "f32": np.float32, "i8": np.int8, "i32": np.int32, "i64": np.int64}
FILLED_TEMPLATE = """split C.j by 16 as columns
cache_read C.B as Packed layout j/8 k j%8
vectorize C.j by 8
unroll C.i by 1
"""


def outcome(kernel, **options):
    """The result and the arguments afterwards. They are small whole numbers, and an `i64` is a subscript below 8."""
    generator = np.random.default_rng(0)
    parameters = re.search(rf"kernel {kernel}\((.*?)\)", KERNELS.read_text())[1]
    arguments = [
        generator.integers(0 if kind == "i64" else -4, 8, json.loads(shape)).astype(DTYPES[kind])
        for kind, shape in re.findall(r": (\w+)(\[.*?\])", parameters)
    ]
    result = tw.load(KERNELS, kernel, **options)(*arguments)
    return arguments if result is None else [result, *arguments]


def steps_of(path):
    lines = [line.partition("#")[0].strip() for line in path.read_text().splitlines()]
    return [line for line in lines if line and line != "version 1"]


@pytest.mark.parametrize("path", SCHEDULES, ids=lambda path: path.stem)
def test_a_schedule_applies_whole_and_gives_the_right_result(path, command):
    kernel, target = re.match(r"# (\w+) on (\S+)", path.read_text()).groups()
    applied = command.schedule(KERNELS, "--kernel", kernel, "--target", target, "--schedule", path)
    assert applied.splitlines() == (FILLED_TEMPLATE.splitlines() if "template" in path.stem else steps_of(path))
    for got, want in zip(outcome(kernel, target=target, schedule=path), outcome(kernel, target="interp"), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5, strict=True)


def test_every_released_step_is_in_a_stored_schedule():
    stored = {step.split()[0] for path in SCHEDULES for step in steps_of(path)}
    listing = (Path(__file__).parent / "surface/listings/schedule_steps.txt").read_text()
    assert stored == set(re.findall(r"^\w+: (\w+)", listing, re.MULTILINE))


def test_a_template_keeps_its_holes(command):
    report = command.json(
        "check", KERNELS, "--kernel", "matmul", "--schedule", KERNELS.with_name("cpu-template.schedule")
    )
    assert [(hole["name"], hole["values"], hole["default"]) for hole in report["holes"]] == [
        ("width", [1, 2, 4, 8, 16, 32], 16),
        ("lanes", [1, 2, 4, 8, 16, 32], 8),
        ("rows", [1, 23], 1),
        ("inner", ["C.k", "C.i"], "C.i"),
    ]
    assert report["space"] == 21 * 2 * 2


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("version 2", "version is 2, and this Tilewright reads up to 1"),
        *((line, "expected one whole number") for line in ("version", "version 0", "version one", "version 1 1")),
        ("stream C\nversion 1", "'version' is not a step"),
    ],
)
def test_a_schedule_of_another_version_is_refused(line, words):
    with pytest.raises(tw.Error, match=words) as caught:
        outcome("matmul", schedule=f"# a comment\n{line}\ntwist C.i\n")
    assert caught.value.code == "schedule"


@pytest.mark.parametrize(
    ("name", "request_", "shown"),
    [
        ("cpu-x86-64", "emit --stage asm", "%zmm"),
        ("cpu-aarch64", "emit --stage asm", "fmla"),
        ("cuda", "check --tile block=128x128x64,stages=4", "49152"),
        ("opencl-gpu", "check --tile threads=16x16", "64"),
        ("opencl-gpu", "check --type T=f64", "cl_khr_fp64"),
        ("opencl-cpu", "emit --stage source --type T=f64", "double4"),
        ("ascend", "check --type T=f16", "of 3 cores"),
        ("interp", "run --size M=2,K=2,N=2", "C: f32[2, 2]"),
    ],
)
def test_a_target_file_describes_its_device(name, request_, shown, command):
    verb, *options = request_.split()
    sizes = [] if verb == "run" else ["--size", "M=256,K=256,N=256"]
    # The case of an extension makes no difference.
    shutil.copy(STORED / f"targets-1/{name}.json", "DEVICE.JSON")
    is_refused = name in ("cuda", "opencl-gpu")
    result = command.run(
        verb, ROOT / "examples/matmul.tw", *sizes, *options, "--target", "DEVICE.JSON", status=int(is_refused)
    )
    assert shown in (result.stderr if is_refused else result.stdout).decode()


@pytest.mark.parametrize("path", TARGETS, ids=lambda path: path.stem)
def test_a_later_target_file_is_refused_for_its_version(path, tmp_path):
    (tmp_path / "later.json").write_text(json.dumps(json.loads(path.read_text()) | {"version": 2, "novelty": 1}))
    with pytest.raises(tw.Error, match="its version is 2, and this Tilewright reads up to 1") as caught:
        tw.load(KERNELS, "total", tmp_path / "later.json")
    assert caught.value.code == "device"


def unpickle(name):
    return pickle.loads((STORED / f"pickles-1/{name}.pickle").read_bytes())


def test_a_pickled_kernel_keeps_its_source_and_options():
    kernel = unpickle("kernel")
    assert (kernel.name, kernel.target, kernel.threads) == ("twice", "cpu", 3)
    assert kernel(np.float32([1, 2, 3])).tolist() == [2, 4, 6]
    options = {"precision": "tf32", "records": "/absent/records.sqlite", "dynamic": "N"}
    assert (
        kernel.__reduce__() == tw.compile(kernel.source, "twice", "cpu", "unroll Y.i by 2", 3, **options).__reduce__()
    )
    with pytest.raises(tw.Error) as caught:
        unpickle("tiled-kernel")(*np.ones((2, 8, 8), np.float32))
    assert caught.value.code == "resources", "its tile is too large for its GPU"


def test_a_pickled_schedule_is_its_text():
    assert str(unpickle("schedule").parallel("rows")) == "split C.i by 32 as rows\nparallel rows\n"


def test_a_pickled_model_is_its_path_and_options(tmp_path, monkeypatch):
    """The stored path is relative, so that it can be met here."""
    monkeypatch.chdir(tmp_path)
    graph = Graph()
    Path("model.onnx").write_bytes(graph.model(graph.Neg(graph.input("x", np.float32([1, 2])))).SerializeToString())
    (result,) = unpickle("model").run(graph.feeds).values()
    assert result.tolist() == [-1, -2]


@pytest.mark.parametrize("name", ["kernel", "model", "operator"])
def test_a_later_pickle_is_refused(name):
    stored = (STORED / f"pickles-1/{name}.pickle").read_bytes()
    with pytest.raises(tw.Error, match=f"a later release of Tilewright saved this {name}") as caught:
        pickle.loads(stored.replace(b"\nI1\n", b"\nI2\n", 1))
    assert caught.value.code == "unsupported"
