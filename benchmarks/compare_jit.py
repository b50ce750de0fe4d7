"""Times Python loops under `tw.jit`, in turns with the same functions under Numba with `parallel=True`."""

import argparse
import os
import statistics
import sys
import tempfile

from harness.imports import load
from harness.jit.cases import CASES
from harness.jit.measure import Row, measure
from harness.options import count, duration, pattern
from harness.results import BenchmarkError
from harness.tables import duration as duration_text
from harness.tables import text_line, verdict

MEAN_TARGET = 1.5
COLUMNS = {
    "Kernel": "<16",
    "Tilewright": ">10",
    "Numba": ">10",
    "Ratio": ">6",
    "Numba's best": "<18",
    "First call": ">10",
    "Numba's first": ">13",
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", type=pattern, default="", metavar="REGEX", help="kernels whose name has a match")
    add("--threads", type=count, default=len(os.sched_getaffinity(0)), metavar="N", help="default: one for each core")
    add("--seconds", type=duration, default=1.0, metavar="S", help="for each kernel, at least; default: 1")
    return parser.parse_args()


def cells(row: Row) -> list[str]:
    times = map(duration_text, (row.seconds, row.peer_seconds))
    first_calls = (f"{seconds:.2f} s" for seconds in (row.first_call_seconds, row.peer_first_call_seconds))
    return [row.kernel, *times, f"{row.ratio:.2f}", row.peer, *first_calls]


def run(options: argparse.Namespace) -> bool:
    """Whether every kernel was measured."""
    cases = [case for case in CASES if options.only.search(case.name)]
    if not cases:
        names = " ".join(case.name for case in CASES)
        raise BenchmarkError(f"no kernel matches '{options.only.pattern}'; the kernels are: {names}")
    os.environ["NUMBA_NUM_THREADS"] = str(options.threads)
    tilewright, numba = load("tilewright"), load("numba")
    numba.get_num_threads()  # chooses the threading layer
    print(f"Threads: {options.threads}. Numba {numba.__version__}, on its {numba.threading_layer()} layer\n")
    print(text_line(COLUMNS, COLUMNS), flush=True)
    rows = []
    for case in cases:
        try:
            rows.append(measure(case, options.threads, options.seconds))
            print(text_line(COLUMNS, cells(rows[-1])), flush=True)
        except (BenchmarkError, tilewright.Error) as error:
            print(f"{case.name} FAILED: {error}", flush=True)
    if rows:
        mean, slowest = statistics.geometric_mean(row.ratio for row in rows), min(rows, key=lambda row: row.ratio)
        print(f"\nGeometric mean of {len(rows)}: {mean:.2f}, target {MEAN_TARGET}: {verdict(mean >= MEAN_TARGET)}")
        print(f"Lowest: {slowest.ratio:.2f}, for {slowest.kernel}")
    return len(rows) == len(cases)


def main() -> int:
    options = parse_options()
    try:
        with tempfile.TemporaryDirectory(prefix="tilewright-benchmark-") as folder:
            os.environ["TILEWRIGHT_HOME"] = folder
            return 0 if run(options) else 1
    except (BenchmarkError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
