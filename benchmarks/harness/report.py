"""The results as text, Markdown and JSON."""

import json
import statistics
from collections.abc import Iterable
from dataclasses import asdict

from . import summary
from .results import Failure, Overhead, Peaks, Row, Run, Setup
from .tables import duration, markdown_table, text_line, verdict

_ROW_COLUMNS = {
    "Kernel and shape": "<46",
    "Time": ">9",
    "Rate": ">13",
    "Of peak": ">11",
    "Fastest peer": "<15",
    "Its time": ">9",
    "Ratio": ">6",
    "Untuned": ">7",
    "Compile": ">7",
}
_SUMMARY_COLUMNS = {
    "Group": "<35",
    "Threads": ">7",
    "Rows": ">4",
    "Geometric mean": ">14",
    "Mean target": "<12",
    "Minimum": ">7",
    "Its target": "<12",
    "Slowest row": "<",
}
_CACHE_NOTE = "'cache' marks a rate above the memory peak: the data stays in cache between calls."


def thread_label(threads: int) -> str:
    return "1 thread" if threads == 1 else f"{threads} threads"


def _exceeds_memory_peak(row: Row, peaks: Peaks | None) -> bool:
    return peaks is not None and not row.is_compute_bound and row.share_of_peak(peaks) > 1


def _row_cells(row: Row, peaks: Peaks | None) -> list[str]:
    share = "-" if peaks is None else f"{row.share_of_peak(peaks):.0%}"
    return [
        row.name,
        duration(row.seconds),
        f"{row.rate / 1e9:.1f} {'GFLOP/s' if row.is_compute_bound else 'GB/s'}",
        f"cache {share}" if _exceeds_memory_peak(row, peaks) else share,
        row.fastest_peer,
        duration(row.peer_seconds[row.fastest_peer]),
        f"{row.ratio:.2f}x",
        "-" if row.untuned_seconds is None else f"{row.ratio * row.seconds / row.untuned_seconds:.2f}x",
        f"{row.compile_seconds:.2f} s",
    ]


def _summary_cells(runs: list[Run]) -> list[list[str]]:
    return [
        [
            group.group,
            str(run.threads),
            str(group.rows),
            f"{group.geometric_mean:.2f}x",
            f"{group.mean_target:.2f}x {verdict(group.geometric_mean >= group.mean_target)}",
            f"{group.minimum:.2f}x",
            f"{summary.MINIMUM_TARGET:.2f}x {verdict(group.minimum >= summary.MINIMUM_TARGET)}",
            group.slowest_row,
        ]
        for run in runs
        for group in summary.summarize(run.rows)
    ]


def _compile_line(rows: list[Row]) -> str:
    median = statistics.median(row.compile_seconds for row in rows)
    slowest = max(rows, key=lambda row: row.compile_seconds)
    typical = summary.TYPICAL_COMPILE_TARGET_SECONDS
    longest = summary.LONGEST_COMPILE_TARGET_SECONDS
    return (
        f"Cold compile: median {median:.2f} s (target {typical} s, {verdict(median < typical)}); "
        f"longest {slowest.compile_seconds:.2f} s, {slowest.name} "
        f"(target {longest} s, {verdict(slowest.compile_seconds <= longest)})."
    )


def _notes(runs: list[Run]) -> list[str]:
    rows = [row for run in runs for row in run.rows]
    notes = [_compile_line(rows)] if rows else []
    if gains := {row.name: row.untuned_seconds / row.seconds for row in rows if row.untuned_seconds}:
        mean, most = statistics.geometric_mean(gains.values()), max(gains, key=gains.__getitem__)
        notes.append(
            f"Tuning gains {mean:.2f}x (target at most {summary.TUNING_GAIN_TARGET}x, "
            f"{verdict(mean <= summary.TUNING_GAIN_TARGET)}); most {gains[most]:.2f}x, {most}."
        )
    if any(_exceeds_memory_peak(row, run.peaks) for run in runs for row in run.rows):
        notes.append(_CACHE_NOTE)
    for run in runs:
        notes += [f"At {thread_label(run.threads)}: {failure_line(each)}" for each in run.failures]
    return notes


def title(run: Run) -> str:
    if run.peaks is None:
        return thread_label(run.threads)
    return (
        f"{thread_label(run.threads)}: FMA peak {run.peaks.flops_per_second / 1e9:.0f} GFLOP/s, "
        f"memory peak {run.peaks.bytes_per_second / 1e9:.1f} GB/s"
    )


def setup_lines(setup: Setup) -> list[str]:
    versions = ", ".join(f"{name} {version}" for name, version in setup.versions.items())
    blas = "; ".join(f"{user}: {name}" for user, name in setup.blas.items())
    return [f"{setup.processor}; {versions}", f"BLAS {blas}"]


def overhead_line(overhead: Overhead) -> str:
    target = summary.OVERHEAD_TARGET
    return (
        f"A warm call on tiny arrays: {overhead.seconds * 1e9:.0f} ns, {overhead.multiple:.2f} "
        f"times numpy.add's {overhead.numpy_seconds * 1e9:.0f} ns "
        f"(target at most {target}, {verdict(overhead.multiple <= target)})."
    )


def failure_line(failure: Failure) -> str:
    return f"FAILED {failure.name}: {failure.reason}"


def text_heading() -> str:
    return text_line(_ROW_COLUMNS, _ROW_COLUMNS)


def text_row(row: Row, peaks: Peaks | None, with_every_peer: bool) -> str:
    line = text_line(_ROW_COLUMNS, _row_cells(row, peaks))
    if not with_every_peer:
        return line
    peers = (f"{name} {duration(seconds)}" for name, seconds in row.peer_seconds.items())
    return f"{line}\n    {', '.join(peers)}"


def text_summary(runs: list[Run]) -> list[str]:
    table: list[Iterable[str]] = [_SUMMARY_COLUMNS, *_summary_cells(runs)]
    lines = [text_line(_SUMMARY_COLUMNS, cells) for cells in table] if len(table) > 1 else []
    return lines + _notes(runs)


def as_markdown(runs: list[Run]) -> str:
    blocks = ["# Benchmark results", "A ratio is the fastest peer's time over Tilewright's."]
    if runs[0].setup:
        blocks += setup_lines(runs[0].setup)
    blocks += [markdown_table(_SUMMARY_COLUMNS, _summary_cells(runs)), *_notes(runs)]
    for run in runs:
        cells = [_row_cells(row, run.peaks) for row in run.rows]
        blocks += [f"## {title(run)}", markdown_table(_ROW_COLUMNS, cells)]
        if run.overhead:
            blocks.append(overhead_line(run.overhead))
    return "\n\n".join(blocks) + "\n"


def _row_record(row: Row, peaks: Peaks | None) -> dict[str, object]:
    return asdict(row) | {
        "fastest_peer": row.fastest_peer,
        "ratio": row.ratio,
        "bound": "compute" if row.is_compute_bound else "memory",
        "share_of_peak": row.share_of_peak(peaks) if peaks else None,
    }


def as_json(runs: list[Run]) -> str:
    records = [
        asdict(run)
        | {
            "rows": [_row_record(row, run.peaks) for row in run.rows],
            "summary": [asdict(group) for group in summary.summarize(run.rows)],
        }
        for run in runs
    ]
    return json.dumps({"version": 1, "runs": records}, indent=2) + "\n"
