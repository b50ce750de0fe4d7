"""Measures the peak memory of a whole process that runs attention on one long sequence."""

import argparse
import multiprocessing
import re
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
from harness.attention_reference import attend, operands
from harness.imports import load
from harness.options import count
from harness.problem import Array, Checker
from harness.results import BenchmarkError
from harness.tables import duration, text_line, verdict

_TARGET_BYTES = 500e6
_CHECKED_ROWS = 64
_COLUMNS = {"Contender": "<18", "Before the call": ">15", "Peak": ">8", "First call": ">10", "Under 500 MB": "<"}


def _peak_bytes() -> int:
    """`getrusage` would count the parent's memory too."""
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


def _tilewright(qkv: list[Array], causal: bool) -> Callable[[], object]:
    kernel = load("tilewright").load(Path(__file__).with_name("workloads.tw"), kernel="attention", target="cpu")
    return partial(kernel, *qkv, CAUSAL=int(causal))


def _torch(qkv: list[Array], causal: bool) -> Callable[[], object]:
    torch = load("torch")
    return partial(torch.nn.functional.scaled_dot_product_attention, *map(torch.from_numpy, qkv), is_causal=causal)


_CONTENDERS = {"tilewright": _tilewright, "torch": _torch}


def _measure(name: str, causal: bool, positions: int, depth: int) -> list[str]:
    """Runs in a process of its own."""
    q, k, v = qkv = operands(1, 1, positions, positions, depth)
    call = _CONTENDERS[name](qkv, causal)
    before, start = _peak_bytes(), perf_counter()
    try:
        result = np.asarray(call())
    except Exception as error:
        raise BenchmarkError(f"{name} failed: {error}") from None
    seconds, peak = perf_counter() - start, _peak_bytes()

    rows = np.linspace(0, positions - 1, _CHECKED_ROWS).astype(int)
    expected = attend(q[:, :, rows], k, v, np.arange(positions) <= rows[:, None] if causal else None)
    if mismatch := Checker(expected, exact=False).mismatch(result[:, :, rows]):
        raise BenchmarkError(f"among {_CHECKED_ROWS} sampled rows, {name} {mismatch}")
    label = f"{name} causal" if causal else name
    return [label, f"{before / 1e6:.0f} MB", f"{peak / 1e6:.0f} MB", duration(seconds), verdict(peak < _TARGET_BYTES)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--positions", type=count, default=32768, metavar="N", help="default: 32768")
    parser.add_argument("--features", type=count, default=64, metavar="N", help="default: 64")
    parser.add_argument("--only", choices=list(_CONTENDERS), help="one contender")
    options = parser.parse_args()
    print(text_line(_COLUMNS, _COLUMNS), flush=True)
    try:
        for name in [options.only] if options.only else _CONTENDERS:
            for causal in (False, True):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    cells = pool.submit(_measure, name, causal, options.positions, options.features).result()
                print(text_line(_COLUMNS, cells), flush=True)
    except (BenchmarkError, BrokenProcessPool) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
