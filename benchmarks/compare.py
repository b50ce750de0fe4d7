"""Times Tilewright's kernels in turns with PyTorch, NumPy and ONNX Runtime."""

import argparse
import re
import sys
from pathlib import Path

from harness import chart, report
from harness.launch import measure_in_new_process
from harness.options import add_output, count, duration, pattern
from harness.peaks import higher_of, measure_peaks
from harness.results import BenchmarkError, Failure, Overhead, Request, Row, Run, Setup


def thread_counts(text: str) -> list[int]:
    if not re.fullmatch(r"[1-9]\d*(,[1-9]\d*)*", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a list of positive counts, such as 1,2")
    return [int(count) for count in text.split(",")]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--suite", choices=["workloads", "variants", "attention", "sweep"], default="workloads")
    add("--only", type=pattern, default="", metavar="REGEX", help="rows whose name has a match")
    add("--threads", type=thread_counts, default="1,2", metavar="N,...", help="default: 1,2")
    add("--seconds", type=duration, default=1.5, metavar="S", help="for each row; default: 1.5")
    add("--tune", type=duration, default=0, metavar="S", help="seconds of tuning for each row; default: none")
    add("--halide", action="store_true", help="add Halide's autoschedulers to the peers")
    add("--tvm", type=count, default=0, metavar="TRIALS", help="add TVM to the peers, tuned so long for each row")
    add("--no-peaks", action="store_true", help="do not measure the FMA and bandwidth peaks")
    add("--no-chart", action="store_true", help="do not draw the chart")
    add("--verbose", action="store_true", help="print every peer's time")
    add_output(parser)
    return parser.parse_args()


def show(*lines: str) -> None:
    print(*lines, sep="\n", flush=True)


def measure(options: argparse.Namespace, threads: int) -> Run:
    run = Run(threads, None if options.no_peaks else measure_peaks(threads))
    request = Request(options.suite, options.only, threads, options.seconds, options.tune, options.halide, options.tvm)
    for finding in measure_in_new_process(request):
        match finding:
            case Setup():
                run.setup = finding
                show("", report.title(run), *report.setup_lines(finding), "", report.text_heading())
            case Row():
                run.rows.append(finding)
                show(report.text_row(finding, run.peaks, options.verbose))
            case Overhead():
                run.overhead = finding
                show("", report.overhead_line(finding))
            case Failure():
                run.failures.append(finding)
                show(report.failure_line(finding))
    if run.peaks is not None:
        run.peaks = higher_of(run.peaks, measure_peaks(threads))
    return run


def save(runs: list[Run], stem: Path, with_chart: bool) -> None:
    stem.with_suffix(".json").write_text(report.as_json(runs), encoding="utf-8")
    stem.with_suffix(".md").write_text(report.as_markdown(runs), encoding="utf-8")
    written = "json,md"
    if with_chart and any(run.rows for run in runs):
        chart.draw(runs, [stem.with_suffix(".svg"), stem.with_suffix(".png")])
        chart.draw_summary(runs, stem.with_suffix(".summary.svg"))
        written += ",svg,png,summary.svg"
    print(f"Wrote {stem}.{{{written}}}", file=sys.stderr)


def main() -> int:
    options = parse_options()
    try:
        options.output.mkdir(parents=True, exist_ok=True)
        runs = [measure(options, threads) for threads in options.threads]
        show("", *report.text_summary(runs), "")
        save(runs, options.output / options.suite, not options.no_chart)
    except (BenchmarkError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 1 if any(run.failures for run in runs) else 0


if __name__ == "__main__":
    sys.exit(main())
