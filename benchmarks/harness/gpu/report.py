"""The results as text, Markdown and JSON."""

import json
import statistics
from dataclasses import asdict

from ..report import failure_line
from ..tables import duration, markdown_table, text_line, verdict
from .results import COMPILE_TARGET_SECONDS, COPY_TARGET_SHARE, Row, Run, Setup

_COLUMNS = {
    "Kernel, type and shape": "<46",
    "Time": ">9",
    "Untuned": ">9",
    "Rate": ">13",
    "Of copy": ">7",
    "Eager": ">9",
    "torch.compile": ">13",
    "cuDNN": ">9",
    "Ratio": ">6",
    "Target": "<12",
    "Compile": ">7",
}
_REHEARSAL = "A rehearsal on tiny shapes, without a GPU: the results were checked, and the times mean nothing."


def _cells(row: Row) -> list[str]:
    peers = map(row.peer_seconds.get, ("eager", "torch.compile", "cuDNN"))
    return [
        row.name,
        duration(row.seconds),
        "-" if row.untuned_seconds is None else duration(row.untuned_seconds),
        f"{(row.flops or row.bytes_moved) / row.seconds / 1e12:.2f} {'TOP/s' if row.flops else 'TB/s'}",
        "-" if row.copy_share is None else f"{row.copy_share:.0%}",
        *("-" if seconds is None else duration(seconds) for seconds in peers),
        f"{row.ratio:.2f}x",
        "-" if row.target_ratio is None else f"{row.target_ratio:.2f}x {verdict(row.ratio >= row.target_ratio)}",
        f"{row.compile_seconds:.2f} s",
    ]


def setup_line(setup: Setup) -> str:
    return f"{setup.device}; " + ", ".join(f"{name} {version}" for name, version in setup.versions.items())


def text_heading() -> str:
    return text_line(_COLUMNS, _COLUMNS)


def text_row(row: Row) -> str:
    return text_line(_COLUMNS, _cells(row))


def _target_lines(rows: list[Row]) -> list[str]:
    met = [row.ratio >= row.target_ratio for row in rows if row.target_ratio is not None]
    copying = [row.copy_share >= COPY_TARGET_SHARE for row in rows if row.copy_share is not None]
    median = statistics.median(row.compile_seconds for row in rows)
    slowest = max(rows, key=lambda row: row.compile_seconds)
    return [
        f"{sum(met)} of the {len(met)} measured rows with a target meet it.",
        f"{sum(copying)} of the {len(copying)} rows that memory limits reach {COPY_TARGET_SHARE:.0%} of a copy's rate.",
        f"Cold compile: median {median:.2f} s; longest {slowest.compile_seconds:.2f} s, {slowest.name} "
        f"(target {COMPILE_TARGET_SECONDS} s, {verdict(slowest.compile_seconds < COMPILE_TARGET_SECONDS)}).",
    ]


def notes(run: Run) -> list[str]:
    lines = [f"{row.name} ran without {name}: {why}" for row in run.rows for name, why in row.absent_peers.items()]
    if run.is_rehearsal:
        return [*lines, _REHEARSAL]
    return lines + _target_lines(run.rows) if run.rows else lines


def as_markdown(run: Run) -> str:
    blocks = [
        "# GPU benchmark results",
        "A ratio is the fastest peer's time over Tilewright's.",
        *([setup_line(run.setup)] if run.setup else []),
        *notes(run),
        markdown_table(_COLUMNS, [_cells(row) for row in run.rows]),
        *map(failure_line, run.failures),
    ]
    return "\n\n".join(blocks) + "\n"


def as_json(run: Run) -> str:
    rows = [asdict(row) | {"fastest_peer": row.fastest_peer, "ratio": row.ratio} for row in run.rows]
    return json.dumps({"version": 1} | asdict(run) | {"rows": rows}, indent=2) + "\n"
