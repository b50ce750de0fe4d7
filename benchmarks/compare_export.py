"""Times the functions of exported libraries beside the same kernels compiled in this process, in turns."""

import argparse
import ctypes
import re
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness.options import count, duration, pattern
from harness.problem import Array, Data
from harness.tables import duration as show
from harness.timing import OURS, Call, race

import tilewright as tw

WORKLOADS = Path(__file__).with_name("workloads.tw")
Sizes = dict[str, int]
ROWS: list[tuple[str, Sizes, Sizes]] = [
    # The kernel, the sizes that shapes give, and those that it declares.
    ("matmul", {"M": 67, "K": 61, "N": 71}, {}),
    ("matmul", {"M": 128, "K": 384, "N": 1536}, {}),
    ("matmul", {"M": 1024, "K": 1024, "N": 1024}, {}),
    ("matmul", {"M": 1, "K": 4096, "N": 4096}, {}),
    ("dense_gelu", {"M": 128, "K": 384, "N": 1536}, {}),
    ("conv2d", {"N": 1, "IH": 56, "IW": 56, "C": 64, "R": 3, "S": 3, "F": 64}, {"PAD": 1}),
    ("depthwise", {"N": 1, "IH": 112, "IW": 112, "C": 32, "R": 3, "S": 3}, {"PAD": 1}),
    ("softmax", {"M": 509, "N": 1021}, {}),
    ("add_layernorm", {"M": 4096, "N": 1024}, {}),
    ("transpose", {"M": 1021, "N": 1031}, {}),
    ("attention", {"B": 1, "H": 8, "S": 512, "D": 64}, {"CAUSAL": 1}),
]
MODELS = {"resnet18": {"batch": 1}, "minilm": {"batch_size": 1, "sequence_length": 128}}


def export(file: Path, sizes: Sizes, threads: int, *options: str) -> tuple[Call, dict[str, Array], list[Array]]:
    """A call of the library's one function, with the inputs and the results that it is bound to."""
    given = ",".join(f"{name}={value}" for name, value in sizes.items())
    with tempfile.TemporaryDirectory() as folder:
        settings = ["-o", folder, "--name", "own", "--size", given, "--threads", str(threads), *options]
        subprocess.run(
            [sys.executable, "-m", "tilewright", "build", file, *settings], check=True, stdout=subprocess.DEVNULL
        )
        header = Path(folder, "own.h").read_text()
        function = ctypes.CDLL(f"{folder}/libown.so")[re.findall(r"^int (\w+)", header, re.MULTILINE)[0]]
    data = Data()
    inputs, results = {}, []
    for is_result, name, kind, extents in re.findall(r"/\* (result )?(\S+): (f32|i64)\[(.*?)\]", header):
        shape = [int(extent) for extent in extents.split(",")]
        tensor = data.uniform(*shape) if kind == "f32" else data.integers(*shape, end=2)
        if is_result:
            results.append(tensor)
        else:
            inputs[name] = tensor
    addresses = [ctypes.c_void_p(tensor.ctypes.data) for tensor in (*inputs.values(), *results)]
    return partial(function, None, *addresses), inputs, results


def compare(label: str, exported: Call, results: list[Array], jit: Call, wanted: list[Array], seconds: float) -> float:
    if exported() != 0 or not all(map(np.array_equal, results, wanted)):
        raise SystemExit(f"the exported {label} differs from the JIT's")
    times = race({OURS: exported, "jit": jit}, seconds)
    ratio = times["jit"] / times[OURS]
    print(f"{label:<32}{show(times[OURS]):>12}{show(times['jit']):>12}{ratio:>8.2f}x", flush=True)
    return ratio


def compare_kernel(kernel: str, sizes: Sizes, declared: Sizes, threads: int, seconds: float) -> float:
    exported, inputs, results = export(WORKLOADS, sizes | declared, threads, "--kernel", kernel)
    jit = partial(tw.load(WORKLOADS, kernel=kernel, target="cpu", threads=threads), *inputs.values(), **declared)
    label = f"{kernel} {'x'.join(map(str, sizes.values()))}"
    return compare(label, exported, results, partial(jit, out=results[0]), [jit()], seconds)


def compare_model(file: Path, sizes: Sizes, threads: int, seconds: float) -> float:
    exported, inputs, results = export(file, sizes, threads)
    jit = partial(tw.onnx.load(file, threads=threads).run, inputs)
    return compare(file.stem, exported, results, jit, list(jit().values()), seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=count, nargs="+", default=[1, 2], help="default: 1 2")
    parser.add_argument("--seconds", type=duration, default=2, help="for each row; default: 2")
    parser.add_argument("--only", type=pattern, default=re.compile(""), help="the rows whose names match")
    parser.add_argument("--models", type=Path, help="the folder of scripts/fetch-models, to time two of its models too")
    options = parser.parse_args()
    rows = [row for row in ROWS if options.only.search(row[0])]
    models = [name for name in MODELS if options.models and options.only.search(name)]
    if not rows and not models:
        parser.error("no row matches")
    for threads in options.threads:
        print(f"{f'{threads} thread(s)':<32}{'exported':>12}{'JIT':>12}{'speed':>9}")
        ratios = [compare_kernel(*row, threads, options.seconds) for row in rows]
        ratios += [
            compare_model(options.models / f"{name}.onnx", MODELS[name], threads, options.seconds) for name in models
        ]
        print(f"geometric mean {statistics.geometric_mean(ratios):.3f}x, lowest {min(ratios):.3f}x\n")


if __name__ == "__main__":
    main()
