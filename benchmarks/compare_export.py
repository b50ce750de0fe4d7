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
from harness.timing import race

import tilewright as tw

WORKLOADS = Path(__file__).with_name("workloads.tw")
ROWS: list[tuple[str, dict[str, int], dict[str, int]]] = [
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


def build(folder: Path, kernel: str, sizes: dict[str, int], threads: int) -> None:
    given = ",".join(f"{name}={value}" for name, value in sizes.items())
    options = ["-o", str(folder), "--kernel", kernel, "--size", given, "--threads", str(threads)]
    subprocess.run([sys.executable, "-m", "tilewright", "build", WORKLOADS, *options], check=True, capture_output=True)


def tensors_of(header: Path) -> list[Array]:
    data = Data()
    return [data.uniform(*map(int, shape.split(","))) for shape in re.findall(r"f32\[(.*?)\]", header.read_text())]


def compare(kernel: str, sizes: dict[str, int], declared: dict[str, int], threads: int, seconds: float) -> float:
    with tempfile.TemporaryDirectory() as folder:
        build(Path(folder), kernel, sizes | declared, threads)
        function = ctypes.CDLL(f"{folder}/libworkloads.so")[f"workloads_{kernel}"]
        *arguments, result = tensors_of(Path(folder, "workloads.h"))
    exported = partial(function, None, *(ctypes.c_void_p(tensor.ctypes.data) for tensor in (*arguments, result)))
    jit = tw.load(WORKLOADS, kernel=kernel, target="cpu", threads=threads)
    if exported() != 0 or not np.array_equal(result, jit(*arguments, **declared)):
        raise SystemExit(f"the exported {kernel} differs from the JIT's")
    times = race({"exported": exported, "jit": partial(jit, *arguments, out=result, **declared)}, seconds)
    ratio = times["jit"] / times["exported"]
    label = f"{kernel} {'x'.join(map(str, sizes.values()))}"
    print(f"{label:<32}{show(times['exported']):>12}{show(times['jit']):>12}{ratio:>8.2f}x", flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=count, nargs="+", default=[1, 2], help="default: 1 2")
    parser.add_argument("--seconds", type=duration, default=2, help="for each row; default: 2")
    parser.add_argument("--only", type=pattern, default=re.compile(""), help="the kernels whose names match")
    options = parser.parse_args()
    rows = [row for row in ROWS if options.only.search(row[0])]
    if not rows:
        parser.error("no kernel matches")
    for threads in options.threads:
        print(f"{f'{threads} thread(s)':<32}{'exported':>12}{'JIT':>12}{'speed':>9}")
        ratios = [compare(*row, threads, options.seconds) for row in rows]
        print(f"geometric mean {statistics.geometric_mean(ratios):.3f}x, lowest {min(ratios):.3f}x\n")


if __name__ == "__main__":
    main()
