"""Usage: seeds.py FOLDER. Writes valid inputs for each parser, from which its fuzzer starts."""

import io
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests" / "python"), str(ROOT / "tests" / "conformance")]

from random_programs import generate_small  # noqa: E402

COMMAND = os.environ.get("TILEWRIGHT_TEST_COMMAND", "tilewright")
TARGETS = ("cpu:x86-64-v3", "cuda:sm_80+sim", "cuda:sm_90a+sim", "ascend:910")
CALLS = (
    "matmul M=130 N=264 K=72",
    "dense_gelu M=64 N=64 K=64",
    "conv2d N=2 IH=9 IW=9 C=16 R=3 S=3 F=16 PAD=1",
    "depthwise N=2 IH=9 IW=9 C=16 R=3 S=3",
    "softmax M=37 N=200",
    "add_layernorm M=37 N=200",
    "transpose M=70 N=90",
    "scatter_add N=30 C=16 U=50",
    "attention B=1 H=2 S=200 D=64 CAUSAL=1",
    "jacobi2d M=40 N=40 STEPS=3",
)
LARGEST_BYTES = 4096


def output_of(*arguments):
    return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, check=False).stdout


def kernel():
    for name in "language.py", "field.py":
        yield from (case.source.encode() for case in runpy.run_path(str(ROOT / "tests/conformance" / name))["CASES"])
    yield from (generate_small(seed).source.encode() for seed in range(60))


def schedule():
    for name, *sizes in map(str.split, CALLS):
        for target in TARGETS:
            type_name = "f32" if target.startswith("cpu") else "f16"
            options = [f"--kernel={name}", f"--target={target}", f"--type=T={type_name}", f"--size={','.join(sizes)}"]
            steps = output_of("emit", ROOT / "benchmarks/workloads.tw", "--stage=schedule", *options)
            yield f"{name} {target} {type_name} {' '.join(sizes)}\n".encode() + steps
    yield b"matmul cpu:x86-64-v3 f32 M=64 N=64 K=64\nchoose rows dividing C.i default 8\nsplit C.i by $rows as outer\n"


def array():
    for dtype in "?", "i1", ">i4", "<f2", "<f8":
        for shape, order, version in ((), "C", (1, 0)), ((2, 3), "F", (2, 0)), ((2, 0, 3), "C", (3, 0)):
            file = io.BytesIO()
            np.lib.format.write_array(file, np.ones(shape, dtype, order), version)
            yield file.getvalue()


def model():
    return (path.read_bytes() for path in Path(onnx.__file__).parent.glob("backend/test/data/node/*/model.onnx"))


def message(verb, *parts):
    return f"{verb} {' '.join(str(len(part)) for part in parts)}\n{''.join(parts)}".encode()


def worker():
    for device in json.loads(output_of("devices", "--json"))["devices"]:
        yield message("open", device["target"], json.dumps(device), "0")
    yield message("open", "gpu", json.dumps({"version": 1, "kind": "cuda", "architecture": "sm_90a"}), "0")
    for role in "input", "inout", "result":
        yield message("tensor", "X", role, "f32", "2 3", "-12 4", "16", "" if role == "result" else "x" * 24)
    yield message("load", "0", "\0" * 41) + message("times", "0.1 2e-3") + message("error", "io", "words", "a hint")


for seeds in kernel, schedule, array, model, worker:
    folder = Path(sys.argv[1]) / seeds.__name__
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        if len(seed) <= LARGEST_BYTES:
            (folder / f"seed-{number}").write_bytes(seed)
