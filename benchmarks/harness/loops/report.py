"""The results as text, Markdown and JSON."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict

from ..tables import Columns, duration, markdown_table, verdict
from .measure import Row

_MEAN_TARGET = 3
_MINIMUM_TARGET = 1
_COMPILE_TARGET_SECONDS = 2


def columns(peers: Sequence[str]) -> Columns:
    times = {name: f">{max(len(name), 10)}" for name in ("Tilewright", *peers)}
    return {"Kernel": "<14", "Sizes": "<25", **times, "Ratio": ">7", "Compile": ">7"}


def cells(row: Row, peers: Sequence[str]) -> list[str]:
    times = [duration(row.peer_seconds[name]) if name in row.peer_seconds else "-" for name in peers]
    return [row.kernel, row.sizes, duration(row.seconds), *times, f"{row.ratio:.2f}x", f"{row.compile_seconds:.2f} s"]


def summary_lines(rows: Sequence[Row]) -> list[str]:
    if not rows:
        return []
    mean = statistics.geometric_mean(row.ratio for row in rows)
    slowest = min(rows, key=lambda row: row.ratio)
    longest = max(rows, key=lambda row: row.compile_seconds)
    return [
        *(f"{row.kernel}: {absence}" for row in rows for absence in row.absences),
        f"Geometric mean of {len(rows)}: {mean:.2f}x; target {_MEAN_TARGET}x {verdict(mean >= _MEAN_TARGET)}",
        f"Slowest: {slowest.kernel}, {slowest.ratio:.2f}x; "
        f"target {_MINIMUM_TARGET}x {verdict(slowest.ratio >= _MINIMUM_TARGET)}",
        f"Longest compile: {longest.kernel}, {longest.compile_seconds:.2f} s; "
        f"target {_COMPILE_TARGET_SECONDS} s {verdict(longest.compile_seconds < _COMPILE_TARGET_SECONDS)}",
    ]


def as_markdown(setup: Sequence[str], rows: Sequence[Row], peers: Sequence[str]) -> str:
    table = markdown_table(columns(peers), [cells(row, peers) for row in rows])
    return "\n\n".join([*setup, table, *summary_lines(rows)]) + "\n"


def as_json(setup: Sequence[str], rows: Sequence[Row]) -> str:
    return json.dumps({"setup": setup, "rows": [asdict(row) | {"ratio": row.ratio} for row in rows]}, indent=1) + "\n"
