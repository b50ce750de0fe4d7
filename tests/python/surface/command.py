"""The command's options, and the keys of its JSON."""

import json
import re
from pathlib import Path

import numpy as np
from onnx_graphs import Graph

from surface import ROOT

# Their keys are data.
MAPS = {"failures", "reasons", "choice"}
KINDS = {bool: "bool", int: "number", float: "number", str: "string", list: "list", dict: "object"}

MATMUL = ROOT / "examples/matmul.tw", "--size", "M=32,K=32,N=32", "--type", "T=f16"
COPY = "copy.tw", "--size", "N=64"
TEMPLATE = "choose outer from 16 32\nchoose inner dividing $outer\nsplit Y.i by $outer as o\nunroll Y.i by $inner\n"
REPORTS = {
    "--version": ["--version"],
    "--help": ["--help"],
    "run": ["run", *COPY, "--verify"],
    "run on an Ascend": ["run", *COPY, "--target", "ascend:910+sim"],
    "run of a model": ["run", "model.onnx", "--profile"],
    "check": ["check", *COPY, "--schedule", "template"],
    "check on CUDA": ["check", *MATMUL, "--target", "cuda:sm_80"],
    "check on OpenCL": ["check", *MATMUL, "--target", ROOT / "tests/stored/targets-1/opencl-gpu.json"],
    "check on an Ascend": ["check", *MATMUL, "--target", "ascend:910"],
    "check of a model": ["check", "model.onnx"],
    "emit": ["emit", *COPY, "--stage", "schedule"],
    "tune": ["tune", *COPY, "--trials", "1", "--records", "tuned"],
    "tune of a model": ["tune", "model.onnx", "--trials", "1", "--records", "tuned"],
    "build": ["build", *COPY, "-o", "out"],
    "records import": ["records", "import", ROOT / "tests/stored/records-1.jsonl", "--records", "records"],
    "records list": ["records", "list", "--records", "records"],
    "records export": ["records", "export", "--records", "records"],
    "records export FILE": ["records", "export", "exported.jsonl", "--records", "records"],
}
FAILURES = [
    ["check", *COPY, "--schedule", "copy.tw"],
    ["check", *MATMUL, "--target", "cuda:sm_75", "--tile", "block=512x512x64"],
    ["check", "nested.tw"],
]


def option_lines(command, *words):
    shown = command.text(*words, "--help")
    name = " ".join(["tilewright", *words])
    yield re.search(r"Usage: (.*)", shown)[1].replace(" [OPTIONS]", "")
    for spellings, value in re.findall(r"^  (-\S+)( (?!REQUIRED)\S)?", shown, re.MULTILINE):
        yield from (f"{name} {spelling}{' VALUE' if value else ''}" for spelling in spellings.split(","))
    for subcommand in re.findall(r"^  (\w+)", shown.partition("\nCommands:")[2], re.MULTILINE):
        yield from option_lines(command, *words, subcommand)


def key_lines(report, path=""):
    for key, value in report.items():
        yield f"{path}{key}: {KINDS[type(value)]}"
        if isinstance(value, dict) and key not in MAPS:
            yield from key_lines(value, f"{path}{key}.")
        for item in value if isinstance(value, list) else ():
            yield from key_lines(item, f"{path}{key}[].") if isinstance(item, dict) else ()


def json_lines(command):
    Path("copy.tw").write_text("kernel copy(X: f32[N]) -> Y { Y[i] = X[i] }")
    Path("nested.tw").write_text("fn low(x) = x & 1\nkernel nested(X: f32) -> Y { Y = low(X) }")
    Path("template").write_text(TEMPLATE)
    graph = Graph()
    Path("model.onnx").write_bytes(graph.model(graph.Neg(graph.input("x", np.ones(64, "f")))).SerializeToString())
    for case, arguments in REPORTS.items():
        yield from key_lines(json.loads(command.run(*arguments, "--json").stdout), f"{case}: ")
    for arguments in FAILURES:
        yield from key_lines(command.error(*arguments), "a failure: error.")
    (cpu,) = [device for device in command.json("devices")["devices"] if device["target"] == "cpu"]
    yield from key_lines({"devices": [cpu]}, "devices: ")
