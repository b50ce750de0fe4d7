"""Times Tilewright's kernels on an NVIDIA GPU, in turns with PyTorch's eager mode and torch.compile."""

import argparse
import sys

from harness.gpu import report
from harness.gpu.launch import measure_all
from harness.gpu.results import Request, Row, Run, Setup
from harness.options import add_output, count, duration, pattern
from harness.report import failure_line
from harness.results import BenchmarkError, Failure


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", type=pattern, default="", metavar="REGEX", help="rows whose name has a match")
    add("--target", default="cuda", help="default: cuda; a simulated one rehearses on tiny shapes")
    add("--rounds", type=count, default=25, metavar="N", help="replays of each contender; default: 25")
    add("--limit", type=duration, default=3600, metavar="S", help="seconds for the whole run; default: 3600")
    add("--tune", type=duration, default=0, metavar="S", help="seconds of tuning for each row; default: none")
    add("--no-torch-compile", action="store_true", help="compare with eager mode alone")
    add_output(parser)
    return parser.parse_args()


def measure(options: argparse.Namespace) -> Run:
    request = Request(options.only, options.target, options.rounds, not options.no_torch_compile, options.tune)
    run = Run(request.is_rehearsal)
    for finding in measure_all(request, options.limit):
        match finding:
            case Setup():
                run.setup = finding
                print(report.setup_line(finding), "", report.text_heading(), sep="\n", flush=True)
            case Row():
                run.rows.append(finding)
                print(report.text_row(finding), flush=True)
            case Failure():
                run.failures.append(finding)
                print(failure_line(finding), flush=True)
        # After every row, so that a run which is cut short leaves what it found.
        (options.output / "gpu.json").write_text(report.as_json(run), encoding="utf-8")
        (options.output / "gpu.md").write_text(report.as_markdown(run), encoding="utf-8")
    return run


def main() -> int:
    options = parse_options()
    try:
        options.output.mkdir(parents=True, exist_ok=True)
        run = measure(options)
    except (BenchmarkError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    print("", *report.notes(run), sep="\n")
    return 1 if run.failures else 0


if __name__ == "__main__":
    sys.exit(main())
