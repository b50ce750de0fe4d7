"""Times each step of docs/tutorial.md, and gives its share of the machine's FMA peak."""

import argparse
import math
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
from harness.imports import load
from harness.options import count, duration
from harness.peaks import measure_peaks
from harness.problem import Checker, Data, in_float64
from harness.results import BenchmarkError
from harness.tables import duration as as_time
from harness.tables import markdown_table
from harness.timing import burst

_EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
_COLUMNS = {"Schedule": "<", "Threads": ">", "Time": ">", "GFLOP/s": ">", "Of peak": ">"}
# A call this slow is timed in the first round alone.
_SLOW_SECONDS = 0.5
_TURN_SECONDS = 0.15

_Step = tuple[str, int]  # a name and a thread count


def _schedules(threads: int) -> dict[_Step, Path | None]:
    by_hand: dict[_Step, Path | None] = {
        (path.stem, threads if "parallel" in path.read_text(encoding="utf-8") else 1): path
        for path in sorted(_EXAMPLES.glob("tutorial/[0-9]*.schedule"))
    }
    return by_hand | {("automatic", 1): None, ("automatic", threads): None}


def _best_times(calls: dict[_Step, Callable[[], object]], seconds: float) -> dict[_Step, float]:
    """Takes the steps in turns, so that a slow spell of the machine reaches them all."""
    best = dict.fromkeys(calls, math.inf)
    deadline = math.inf
    while calls and perf_counter() < deadline:
        for step, call in calls.items():
            best[step] = min(best[step], *burst(call, _TURN_SECONDS))
        calls = {step: call for step, call in calls.items() if best[step] < _SLOW_SECONDS}
        deadline = min(deadline, perf_counter() + seconds)
    return best


def _measure(size: int, threads: int, seconds: float) -> dict[_Step, float]:
    data = Data()
    a, b = data.uniform(size, size), data.uniform(size, size)
    calls: dict[_Step, Callable[[], object]] = {}
    results = {}
    for step, schedule in _schedules(threads).items():
        kernel = load("tilewright").load(_EXAMPLES / "matmul.tw", schedule=schedule, threads=step[1])
        results[step] = np.full_like(a, np.nan)
        calls[step] = partial(kernel, a, b, out=results[step])
    best = _best_times(calls, seconds)
    checker = Checker(in_float64(np.matmul, a, b), exact=False)
    for (name, _), result in results.items():
        if mismatch := checker.mismatch(result):
            raise BenchmarkError(f"{name} {mismatch}")
    return best


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=count, default=1024, metavar="N", help="M, N and K; default: 1024")
    parser.add_argument("--threads", type=count, default=2, metavar="N", help="for the last step; default: 2")
    parser.add_argument("--seconds", type=duration, default=5, metavar="S", help="after the first round; default: 5")
    options = parser.parse_args()
    try:
        best = _measure(options.size, options.threads, options.seconds)
        peaks = {threads: measure_peaks(threads).flops_per_second for threads in sorted({1, options.threads})}
    except BenchmarkError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    rows = []
    for (name, threads), seconds in best.items():
        rate = 2 * options.size**3 / seconds
        rows.append([name, str(threads), as_time(seconds), f"{rate / 1e9:.1f}", f"{rate / peaks[threads]:.0%}"])
    print(markdown_table(_COLUMNS, rows))
    print("\nFMA peak:", ", ".join(f"{peak / 1e9:.0f} GFLOP/s on {threads}" for threads, peak in peaks.items()))
    return 0


if __name__ == "__main__":
    sys.exit(main())
