"""Geometric means and minima of the ratios, beside the project's targets."""

import statistics
from dataclasses import dataclass

from .results import ATTENTION, ATTENTION_VARIANTS, FUSED, PRODUCTS, Row

MEAN_TARGETS = {PRODUCTS: 1.05, FUSED: 1.5, ATTENTION: 1.0, ATTENTION_VARIANTS: 1.0}
MINIMUM_TARGET = 0.95
TUNING_GAIN_TARGET = 1.1
OVERHEAD_TARGET = 3
TYPICAL_COMPILE_TARGET_SECONDS = 0.3
LONGEST_COMPILE_TARGET_SECONDS = 1

# No library has this operation, so its ratio flatters the mean.
_WITHOUT_LIBRARY_PEER = "min_plus"


@dataclass(frozen=True)
class Summary:
    group: str
    rows: int
    geometric_mean: float
    mean_target: float
    minimum: float
    slowest_row: str


def _summary(group: str, rows: list[Row], target: float) -> Summary:
    slowest = min(rows, key=lambda row: row.ratio)
    mean = statistics.geometric_mean(row.ratio for row in rows)
    return Summary(group, len(rows), mean, target, slowest.ratio, slowest.name)


def summarize(rows: list[Row]) -> list[Summary]:
    summaries = []
    for group, target in MEAN_TARGETS.items():
        members = [row for row in rows if row.group == group]
        if members:
            summaries.append(_summary(group, members, target))
        contested = [row for row in members if row.kernel != _WITHOUT_LIBRARY_PEER]
        if 0 < len(contested) < len(members):
            summaries.append(_summary(f"{group}, no {_WITHOUT_LIBRARY_PEER}", contested, target))
    return summaries
