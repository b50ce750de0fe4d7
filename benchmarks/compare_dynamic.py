"""Times kernels with a dynamic size beside the same kernels specialised for each value of it."""

import argparse
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
from harness.tables import duration, text_line, verdict
from harness.timing import OURS, race

import tilewright as tw

MOST_SLOWDOWN = 1.15
# Powers of two, their neighbours, and primes between them.
ROWS = (1, 2, 3, 4, 5, 7, 8, 9, 11, 13, 16, 17, 23, 32, 33, 47, 64, 65, 97, 128, 129, 191, 256, 257, 389, 512, 769)
MANY_ROWS = (1024, 1025, 1531, 2048, 3001, 4095, 4096)
SOME = (1, 7, 33, 197, 1000, 4096)
COLUMNS = {"case": "<22", "value": ">8", "specialised": ">12", "dynamic": ">12", "ratio": ">6"}

Shapes = list[tuple[int, ...]]


@dataclass(frozen=True)
class Case:
    kernel: str
    size: str
    values: tuple[int, ...]
    shapes: Callable[[int], Shapes]
    sizes: dict[str, int] = field(default_factory=dict)
    also_open: tuple[str, ...] = ()
    file: str = "workloads.tw"


def matmul(depth: int, columns: int) -> Case:
    return Case("matmul", "M", ROWS + MANY_ROWS, lambda m: [(m, depth), (depth, columns)])


CASES = {
    "matmul-1024x1024": matmul(1024, 1024),
    "matmul-768x3072": matmul(768, 3072),
    "matmul-256x256": matmul(256, 256),
    "matmul-columns": Case("matmul", "N", SOME, lambda n: [(512, 512), (512, n)]),
    "matmul-depth": Case("matmul", "K", SOME, lambda k: [(512, k), (k, 512)]),
    "dense-gelu": Case("dense_gelu", "M", SOME, lambda m: [(m, 768), (768, 3072), (3072,)]),
    "batch-matmul": Case("batch_matmul", "L", (1, 3, 12, 100), lambda n: [(n, 128, 64), (n, 64, 128)]),
    "conv2d": Case("conv2d", "N", (1, 3, 8, 21), lambda n: [(n, 28, 28, 64), (3, 3, 64, 64)], {"PAD": 1}),
    "softmax-rows": Case("softmax", "M", SOME, lambda m: [(m, 1024)]),
    "softmax-columns": Case("softmax", "N", SOME, lambda n: [(1024, n)]),
    "layernorm": Case("add_layernorm", "M", SOME, lambda m: [(m, 768), (m, 768), (768,), (768,)]),
    "attention": Case("attention", "S", (1, 7, 33, 197, 512, 2000), lambda s: [(1, 8, s, 64)] * 3),
    "attention-causal": Case("attention", "S", (33, 197, 512, 2000), lambda s: [(1, 8, s, 64)] * 3, {"CAUSAL": 1}),
    "attention-and-batch": Case("attention", "S", (7, 33, 197, 512), lambda s: [(3, 8, s, 64)] * 3, also_open=("B",)),
    "decoding": Case(
        "attention_cross", "S", SOME, lambda s: [(1, 8, 1, 64), *[(1, 8, s, 64)] * 2], file="attention.tw"
    ),
    "matmul-all-sizes": Case("matmul", "M", SOME, lambda m: [(m, 768), (768, 768)], also_open=("N", "K")),
    "transpose": Case("transpose", "M", SOME, lambda m: [(m, 1000)]),
    "jacobi2d": Case("jacobi2d", "M", (33, 197, 2000), lambda m: [(m, 1000)] * 2, {"STEPS": 20}),
}


def measure(name: str, threads: int | None, seconds: float) -> None:
    case = CASES[name]
    path = Path(__file__).with_name(case.file)
    dynamic = tw.load(path, case.kernel, threads=threads, dynamic=[case.size, *case.also_open])
    specialised = tw.load(path, case.kernel, threads=threads)
    generator = np.random.default_rng(0)
    ratios = {}
    first_call = None
    for value in case.values:
        arguments = [generator.standard_normal(shape, np.float32) for shape in case.shapes(value)]
        copies = [argument.copy() for argument in arguments]
        start = perf_counter()
        got = dynamic(*copies, **case.sizes)
        first_call = first_call or perf_counter() - start
        want = specialised(*arguments, **case.sizes)
        ours, theirs = (copies[0], arguments[0]) if want is None else (got, want)
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)
        calls = {OURS: dynamic, "specialised": specialised}
        times = race({who: partial(call, *arguments, out=want, **case.sizes) for who, call in calls.items()}, seconds)
        ratios[value] = times[OURS] / times["specialised"]
        cells = [name, str(value), duration(times["specialised"]), duration(times[OURS]), f"{ratios[value]:.2f}"]
        print(text_line(COLUMNS, cells), flush=True)
    worst = max(ratios, key=ratios.__getitem__)
    print(
        f"{name}: geometric mean {statistics.geometric_mean(ratios.values()):.2f}, worst {ratios[worst]:.2f} at "
        f"{case.size} = {worst}; within 15%: {verdict(ratios[worst] <= MOST_SLOWDOWN)}; first call {first_call:.1f} s\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument("--threads", type=int, help="default: every core")
    parser.add_argument("--seconds", type=float, default=0.4, help="for each value; default: 0.4")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {', '.join(sorted(unknown))}")
    print(text_line(COLUMNS, COLUMNS))
    for name in options.cases or CASES:
        measure(name, options.threads, options.seconds)


if __name__ == "__main__":
    main()
