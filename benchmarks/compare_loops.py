"""Times plain loop nests, compiled by Tilewright, in turns with the same loops under gcc, OpenMP and Polly."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from harness.imports import load
from harness.loops import report
from harness.loops.cases import CASES, Case
from harness.loops.compilers import COMPILERS, Compiler
from harness.loops.measure import Row, measure
from harness.options import add_output, count, duration, pattern
from harness.results import BenchmarkError
from harness.tables import text_line


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", type=pattern, default="", metavar="REGEX", help="kernels whose name has a match")
    add("--threads", type=count, default=len(os.sched_getaffinity(0)), metavar="N", help="default: one for each core")
    add("--seconds", type=duration, default=2.0, metavar="S", help="for each kernel, at least; default: 2")
    add_output(parser)
    return parser.parse_args()


def show(*lines: str) -> None:
    print(*lines, sep="\n", flush=True)


def selected_cases(options: argparse.Namespace) -> list[Case]:
    cases = [case for case in CASES if options.only.search(case.kernel)]
    if not cases:
        names = " ".join(case.kernel for case in CASES)
        raise BenchmarkError(f"no kernel matches '{options.only.pattern}'; the kernels are: {names}")
    return cases


def present_peers(folder: Path) -> list[Compiler]:
    peers = []
    for compiler in COMPILERS:
        if reason := compiler.why_absent(folder):
            show(f"Skipping {compiler.name}: {reason}")
        else:
            peers.append(compiler)
    if not peers:
        raise BenchmarkError("there is no C compiler to compare with; on Debian, install gcc and clang-19")
    return peers


def run(options: argparse.Namespace, folder: Path) -> bool:
    """Whether every kernel was measured."""
    os.environ["OMP_NUM_THREADS"] = str(options.threads)
    os.environ["TILEWRIGHT_HOME"] = str(folder)
    tilewright = load("tilewright")
    cases, peers = selected_cases(options), present_peers(folder)
    names = [peer.name for peer in peers]
    versions = {peer.program: peer.version() for peer in peers}
    setup = [f"Threads: {options.threads}", ", ".join(f"{name} {version}" for name, version in versions.items())]
    columns = report.columns(names)
    show(*setup, "", text_line(columns, columns))

    rows: list[Row] = []
    for case in cases:
        try:
            rows.append(measure(case, peers, options.threads, options.seconds, folder))
            show(text_line(columns, report.cells(rows[-1], names)))
        except (BenchmarkError, tilewright.Error) as error:
            show(f"{case.kernel} FAILED: {error}")
    show("", *report.summary_lines(rows))

    stem = options.output / "polybench"
    stem.with_suffix(".json").write_text(report.as_json(setup, rows), encoding="utf-8")
    stem.with_suffix(".md").write_text(report.as_markdown(setup, rows, names), encoding="utf-8")
    print(f"Wrote {stem}.{{json,md}}", file=sys.stderr)
    return len(rows) == len(cases)


def main() -> int:
    options = parse_options()
    try:
        options.output.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="tilewright-benchmark-") as folder:
            return 0 if run(options, Path(folder)) else 1
    except (BenchmarkError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
