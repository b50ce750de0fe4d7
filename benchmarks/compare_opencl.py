"""Times the target `opencl` in turns with `cpu`, and for f32 matmul with CLBlast and a plain OpenCL kernel too."""

import argparse
import dataclasses
import json
import os
import statistics
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from harness.imports import load
from harness.opencl.cases import CASES
from harness.opencl.measure import CPU, Row, measure
from harness.opencl.peers import CLBLAST, PLAIN, Device
from harness.options import add_output, duration, pattern
from harness.results import BenchmarkError
from harness.tables import duration as format_duration
from harness.tables import markdown_table, text_line

PEERS = (CPU, CLBLAST, PLAIN)
COLUMNS = {"kernel": "<34", "opencl": ">10", **{f"vs {peer}": ">10" for peer in PEERS}, "compile": ">8"}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", type=pattern, default="", metavar="REGEX", help="rows whose name or group has a match")
    add("--target", default="opencl", help="a device as `tilewright devices` lists it; default: opencl")
    add("--seconds", type=duration, default=1.0, metavar="S", help="for each pair in a row, at least; default: 1")
    add_output(parser)
    return parser.parse_args()


def device_name(target: str) -> str:
    listing = subprocess.check_output([sys.executable, "-m", "tilewright", "devices", "--json"])
    for device in json.loads(listing)["devices"]:
        if device["kind"] == "opencl" and device["target"] == target:
            return str(device["name"])
    raise BenchmarkError(f"there is no OpenCL device '{target}'; `tilewright devices` lists them")


def cells(row: Row) -> list[str]:
    ratios = (f"{row.ratios[peer]:.2f}x" if peer in row.ratios else "" for peer in PEERS)
    return [row.name, format_duration(row.seconds), *ratios, f"{row.compile_seconds:.1f} s"]


def summary_lines(rows: list[Row]) -> list[str]:
    ratios: dict[tuple[str, str], list[float]] = {}
    for row in rows:
        for peer, ratio in row.ratios.items():
            ratios.setdefault((row.group, peer), []).append(ratio)
    return [
        f"{group} vs {peer}: geometric mean {statistics.geometric_mean(values):.2f}x, lowest {min(values):.2f}x"
        for (group, peer), values in ratios.items()
    ]


def run(options: argparse.Namespace) -> bool:
    """Whether every row was measured."""
    cases = [case for case in CASES if options.only.search(case.name) or options.only.fullmatch(case.group)]
    if not cases:
        names = "\n  ".join(f"{case.name} ({case.group})" for case in CASES)
        raise BenchmarkError(f"no row matches '{options.only.pattern}'; the rows are:\n  {names}")
    tilewright = load("tilewright")
    target = options.target
    name = device_name(target)
    device = cache(lambda: Device(name))
    print(f"{target}: {name}", "", text_line(COLUMNS, COLUMNS), sep="\n", flush=True)

    rows: list[Row] = []
    for case in cases:
        try:
            rows.append(measure(case, target, device, options.seconds))
            print(text_line(COLUMNS, cells(rows[-1])), flush=True)
        except (BenchmarkError, tilewright.Error) as error:
            print(f"{case.name} FAILED: {error}", flush=True)
    print("", *summary_lines(rows), sep="\n")

    stem = options.output / "opencl"
    figures = {"device": name, "rows": [dataclasses.asdict(row) for row in rows]}
    stem.with_suffix(".json").write_text(json.dumps(figures, indent=2) + "\n", encoding="utf-8")
    parts = [name, markdown_table(COLUMNS, [cells(row) for row in rows]), *summary_lines(rows)]
    stem.with_suffix(".md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
    print(f"Wrote {stem}.{{json,md}}", file=sys.stderr)
    return len(rows) == len(cases)


def main() -> int:
    options = parse_options()
    try:
        options.output.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="tilewright-benchmark-") as folder:
            os.environ["TILEWRIGHT_HOME"] = folder
            os.environ.setdefault("POCL_CACHE_DIR", str(Path(folder, "pocl")))
            return 0 if run(options) else 1
    except (BenchmarkError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
