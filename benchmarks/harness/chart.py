"""Charts of the ratios: a bar for every row and thread count, and a summary by kernel."""

import importlib
import statistics
from pathlib import Path
from typing import Any

from .report import thread_label
from .results import BenchmarkError, Run
from .summary import MEAN_TARGETS, MINIMUM_TARGET

# Told apart with the common kinds of colour blindness.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7")
_TICKS = (0.25, 0.5, MINIMUM_TARGET, 1, 1.5, 2, 3, 4, 8)
_ROW_INCHES = 0.28


def _draw_bars(axes: Any, run: Run, names: list[str], position: int, positions: int) -> None:
    rows = [row for row in run.rows if row.name in names]
    if not rows:
        return
    height = 0.84 / positions
    centres = [names.index(row.name) + (position - (positions - 1) / 2) * height for row in rows]
    # A bar stops at the edge of the scale; its label keeps the true value.
    ends = [min(max(row.ratio, _TICKS[0]), _TICKS[-1]) for row in rows]
    mean = statistics.geometric_mean(row.ratio for row in rows)
    bars = axes.barh(
        centres,
        [end - 1 for end in ends],
        height,
        left=1,
        color=_COLOURS[position % len(_COLOURS)],
        label=f"{thread_label(run.threads)}: geometric mean {mean:.2f}x",
    )
    axes.bar_label(bars, [f"{row.ratio:.2f}" for row in rows], padding=2, fontsize=7)


def _draw_panel(axes: Any, group: str, names: list[str], runs: list[Run]) -> None:
    axes.set_xscale("log")
    for position, run in enumerate(runs):
        _draw_bars(axes, run, names, position, len(runs))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.axvline(MINIMUM_TARGET, color="firebrick", linewidth=0.8, linestyle="--")
    axes.set_xlim(_TICKS[0] / 1.25, _TICKS[-1] * 1.25)
    axes.set_xticks(_TICKS, [f"{tick:g}x" for tick in _TICKS])
    axes.minorticks_off()
    axes.set_yticks(range(len(names)), names, fontsize=9)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.grid(axis="x", color="0.9")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(group.capitalize(), loc="left", fontweight="bold", pad=22)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, borderaxespad=0)


def _new_figure(width_inches: float, height_inches: float) -> Any:
    try:
        matplotlib, figures = (importlib.import_module(name) for name in ("matplotlib", "matplotlib.figure"))
    except ImportError:
        raise BenchmarkError("the chart needs matplotlib; install it, or pass --no-chart") from None
    # Text as text makes the file a fraction of the size.
    matplotlib.rcParams["svg.fonttype"] = "none"
    return figures.Figure(figsize=(width_inches, height_inches), layout="constrained")


def draw_summary(runs: list[Run], path: Path) -> None:
    """A bar for each kernel's geometric mean, and a dot for each of its rows at each thread count."""
    ratios: dict[str, list[float]] = {}
    for row in (row for run in runs for row in run.rows):
        ratios.setdefault(row.kernel, []).append(row.ratio)
    figure = _new_figure(9, 2.6)
    axes = figure.add_subplot(yscale="log")
    for position, each in enumerate(ratios.values()):
        axes.bar(position, statistics.geometric_mean(each) - 1, 0.7, bottom=1, color=_COLOURS[0], alpha=0.45)
        places = [position - 0.25 + 0.5 * (number + 0.5) / len(each) for number in range(len(each))]
        axes.plot(places, sorted(each), ".", color="black", markersize=3)
    labels = [f"{kernel}\n{statistics.geometric_mean(each):.2f}x" for kernel, each in ratios.items()]
    axes.set_xticks(range(len(ratios)), labels, fontsize=8)
    axes.set_yticks([1, 2, 4, 8], ["1x", "2x", "4x", "8x"])
    axes.minorticks_off()
    axes.axhline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(
        "Speed over the fastest peer on a CPU. A dot is one shape at one thread count.", loc="left", fontsize=10
    )
    figure.savefig(path)


def draw(runs: list[Run], paths: list[Path]) -> None:
    groups = {row.name: row.group for run in runs for row in run.rows}
    panels = {
        group: [name for name in groups if groups[name] == group] for group in MEAN_TARGETS if group in groups.values()
    }
    height_inches = _ROW_INCHES * len(groups) + len(panels) + 0.4
    figure = _new_figure(10, height_inches)
    grid = figure.add_gridspec(len(panels), height_ratios=[len(each) for each in panels.values()])
    for index, (group, names) in enumerate(panels.items()):
        _draw_panel(figure.add_subplot(grid[index]), group, names, runs)
    figure.axes[-1].set_xlabel("Tilewright's speed over the fastest peer's (dashed: the floor)")
    for path in paths:
        figure.savefig(path, dpi=100)
