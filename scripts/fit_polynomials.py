#!/usr/bin/env python3
"""Fits the polynomials of the inlined maths and writes src/lower/math/coefficients.h. Needs mpmath and clang-format.

Each table is a weighted minimax fit by Remez exchange on a grid. Its coefficients are rounded to the target type one at
a time, lowest power first, and the rest are fitted again to make up for each rounding.
"""

from __future__ import annotations

import itertools
import math
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpmath import mp  # type: ignore[import-untyped]

mp.dps = 70

Number = Any  # mpmath has no type annotations
Function = Callable[[Number], Number]

GRID_POINTS = 400
F32 = 24
F64 = 53


@dataclass(frozen=True)
class Table:
    """A polynomial P that minimises the largest `weight(v) * |P(v) - target(v)|` for v in [low, high]."""

    name: str
    meaning: str
    precision: int
    degree: int
    low: float
    high: float
    target: Function
    weight: Function


def alternating_peaks(errors: list[Number], count: int) -> list[int]:
    """The places of `count` extremes of alternating sign, the largest among them."""
    runs = itertools.groupby(range(len(errors)), key=lambda place: errors[place] > 0)
    peaks = [max(run, key=lambda place: abs(errors[place])) for _, run in runs]
    while len(peaks) > count:
        sizes = [abs(errors[place]) for place in peaks]
        smallest = sizes.index(min(sizes))
        if len(peaks) == count + 1 or smallest in (0, len(peaks) - 1):
            del peaks[0 if sizes[0] < sizes[-1] else -1]
        else:
            # An inner peak goes together with a neighbour, so that the signs still alternate.
            first = smallest - 1 if sizes[smallest - 1] < sizes[smallest + 1] else smallest
            del peaks[first : first + 2]
    return peaks


def remez(grid: list[Number], values: list[Number], weights: list[Number], terms: int) -> list[Number]:
    """The best polynomial of `terms` coefficients."""
    # The start is lopsided, because a symmetric one can give a level of 0.
    peaks = [round((len(grid) - 1) * (place + 0.7) / (terms + 1)) for place in range(terms + 1)]
    for _ in range(60):
        rows = [[grid[at] ** k for k in range(terms)] + [(-1) ** row / weights[at]] for row, at in enumerate(peaks)]
        *coefficients, level = mp.lu_solve(rows, [values[at] for at in peaks])
        errors = [w * (mp.polyval(coefficients[::-1], v) - y) for v, y, w in zip(grid, values, weights, strict=True)]
        if max(map(abs, errors)) <= 1.001 * abs(level):
            return list(coefficients)
        peaks = alternating_peaks(errors, terms + 1)
    raise ArithmeticError("the exchange does not converge")


def rounded(value: Number, precision: int, rounding: str = "n") -> Number:
    return mp.fadd(value, 0, prec=precision, rounding=rounding)


def fit(table: Table) -> tuple[list[Number], float]:
    """The coefficients, lowest power first, and their worst weighted error."""
    middle, radius = mp.mpf(table.high + table.low) / 2, mp.mpf(table.high - table.low) / 2
    grid = [middle - radius * mp.cospi((place + 0.5) / mp.mpf(GRID_POINTS)) for place in range(GRID_POINTS)]
    values = [table.target(v) for v in grid]
    weights = [table.weight(v) for v in grid]
    coefficients = []
    for terms in range(table.degree + 1, 0, -1):
        lowest = rounded(remez(grid, values, weights, terms)[0], table.precision)
        coefficients.append(lowest)
        values = [(y - lowest) / v for v, y in zip(grid, values, strict=True)]
        weights = [w * abs(v) for v, w in zip(grid, weights, strict=True)]
    return coefficients, float(max(abs(w * y) for y, w in zip(values, weights, strict=True)))


def of_square(function: Function) -> Function:
    return lambda z: function(mp.sqrt(z))


def erf_root(x: Number) -> Number:
    """The w in [0, 3/2] for which w - 4 w^3 / 27 is erf(x)."""
    return 3 * mp.sin(mp.asin(mp.erf(x)) / 3)


HALF_LN2 = 0.3467  # a little over, as each range below: the rounding of a quotient widens a reduced argument's range
LOG_RATIO = 0.1716  # (m - 1) / (m + 1) at the square root of 2
QUARTER_PI = 0.8


def exp_root(name: str, precision: int, degree: int) -> Table:
    return Table(
        name,
        "2 exp(r / 2) = 2 + r P(r)",
        precision,
        degree,
        -2 * HALF_LN2,
        2 * HALF_LN2,
        lambda r: 2 * mp.expm1(r / 2) / r,
        lambda r: abs(r) / (2 * mp.exp(r / 2)),
    )


def exp(name: str, precision: int, degree: int) -> Table:
    return Table(
        name,
        "exp(r) = 1 + r P(r)",
        precision,
        degree,
        -HALF_LN2,
        HALF_LN2,
        lambda r: mp.expm1(r) / r,
        lambda r: abs(r) / mp.exp(r),
    )


def expm1(name: str, precision: int, degree: int) -> Table:
    return Table(
        name,
        "expm1(r) = r + r^2 P(r)",
        precision,
        degree,
        -HALF_LN2,
        HALF_LN2,
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: abs(r**2 / mp.expm1(r)),
    )


def odd_series(name: str, precision: int, degree: int, function: str, limit: float) -> Table:
    exact = getattr(mp, function)
    return Table(
        name,
        f"{function}(r) = r + r^3 P(r^2)",
        precision,
        degree,
        0,
        limit**2,
        of_square(lambda r: (exact(r) - r) / r**3),
        of_square(lambda r: r**3 / exact(r)),
    )


def cos(name: str, precision: int, degree: int) -> Table:
    return Table(
        name,
        "cos(r) = 1 + r^2 P(r^2)",
        precision,
        degree,
        0,
        QUARTER_PI**2,
        of_square(lambda r: (mp.cos(r) - 1) / r**2),
        of_square(lambda r: r**2 / mp.cos(r)),
    )


def erf(name: str, precision: int, degree: int, limit: float, centre: int) -> Table:
    def of_argument(function: Function) -> Function:
        return lambda u: function(mp.sqrt(u + centre))

    return Table(
        name,
        f"erf(x) = w - 4 w^3 / 27 with w = x + x P(x^2{f' - {centre}' if centre else ''})",
        precision,
        degree,
        -centre,
        limit**2 - centre,
        of_argument(lambda x: erf_root(x) / x - 1),
        of_argument(lambda x: (1 - 4 * erf_root(x) ** 2 / 9) * x / mp.erf(x)),
    )


def log1p(name: str, precision: int, degree: int) -> Table:
    return Table(
        name,
        "log(1 + f) = f + f^2 P(f), its error relative to the next power of 2",
        precision,
        degree,
        -0.2929,
        0.4143,
        lambda f: (mp.log1p(f) - f) / f**2,
        lambda f: mp.ldexp(f**2, -mp.frexp(mp.log1p(f))[1]),
    )


def log_ratio(name: str, precision: int, degree: int) -> Table:
    return Table(
        name,
        "log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2)",
        precision,
        degree,
        0,
        LOG_RATIO**2,
        of_square(lambda s: 2 * (mp.atanh(s) - s) / s**3),
        of_square(lambda s: s**3 / (2 * mp.atanh(s))),
    )


def log_ratio_tail(name: str, precision: int, degree: int) -> Table:
    return Table(
        name,
        "log((1 + s) / (1 - s)) = 2 s + 2 s^3 / 3 + s^5 P(s^2)",
        precision,
        degree,
        0,
        LOG_RATIO**2,
        of_square(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5),
        of_square(lambda s: s**5 / (2 * mp.atanh(s))),
    )


ERF_LIMIT_F64 = 5.9375
ERF_CENTRE_F64 = 3

TABLES = [
    exp_root("kExpRootF32", F32, 5),
    exp_root("kExpRootF64", F64, 10),
    exp("kExpF32", F32, 4),
    exp("kExpF64", F64, 10),
    exp("kExpForPowF32", F64, 6),
    expm1("kExpm1F32", F32, 4),
    expm1("kExpm1F64", F64, 10),
    odd_series("kTanhF32", F32, 1, "tanh", HALF_LN2 / 2),
    odd_series("kTanhF64", F64, 5, "tanh", HALF_LN2 / 2),
    # These end where erf rounds to 1. The first is used beyond that, so its w must go on rising.
    erf("kErfF32", F32, 8, 3.875, 0),
    erf("kErfF64", F64, 29, ERF_LIMIT_F64, ERF_CENTRE_F64),
    log1p("kLogF32", F32, 6),
    log_ratio("kLogRatioF32", F32, 2),
    log_ratio("kLogRatioF64", F64, 6),
    log_ratio("kLogRatioForPowF32", F64, 3),
    log_ratio_tail("kLogRatioForPowF64", F64, 6),
    odd_series("kSinF32", F32, 2, "sin", QUARTER_PI),
    odd_series("kSinF64", F64, 5, "sin", QUARTER_PI),
    cos("kCosF32", F32, 3),
    cos("kCosF64", F64, 6),
    odd_series("kAtanF32", F32, 7, "atan", 1),
    odd_series("kAtanF64", F64, 19, "atan", 1),
]


def split(value: Number, widths: list[int]) -> list[Number]:
    """Positive pieces of `widths` bits that add up to `value`, largest first."""
    pieces = []
    for width in widths:
        pieces.append(rounded(value, width, "d"))
        value -= pieces[-1]
    return pieces


SPLITS = [
    ("kLn2F32", "log(2)", mp.ln2, [16, F32]),
    ("kLn2F64", "log(2)", mp.ln2, [42, F64]),
    ("kHalfPiF32", "pi / 2", mp.pi / 2, [F32, F32, F32]),
    ("kHalfPiF64", "pi / 2", mp.pi / 2, [F64, F64, F64]),
    ("kHalfPiShortF64", "pi / 2", mp.pi / 2, [38, 38, F64]),
    ("kTwoThirdsF64", "2 / 3", mp.mpf(2) / 3, [F64, F64]),
]

PREAMBLE = f"""\
// Written by scripts/fit_polynomials.py: change that, not this.
//
// Each polynomial P is a Remez fit for the least relative error of the whole formula above it, over the stated range of
// P's argument. Coefficients run from the lowest power up. The stated error leaves out the rounding of the evaluation.
#pragma once

#include <array>

namespace tw::math {{

/// The long polynomial for erf is expanded about this square, or its terms would cancel too much at the far end.
inline constexpr double kErfCentreF64 = {ERF_CENTRE_F64};
/// Where its fit ends.
inline constexpr double kErfLimitF64 = {ERF_LIMIT_F64};
"""


def declaration(comment: str, name: str, values: list[Number]) -> str:
    literals = ", ".join(re.sub(r"\.?0*p", "p", float(value).hex()) for value in values)
    return f"/// {comment}\ninline constexpr std::array {name} = {{{literals}}};\n"


def header() -> str:
    parts = [PREAMBLE]
    for table in TABLES:
        coefficients, error = fit(table)
        comment = f"{table.meaning}, on [{table.low:.4g}, {table.high:.4g}], within 2^{math.log2(error):.1f}."
        parts.append(declaration(comment, table.name, coefficients))
    parts.append("// NOLINTBEGIN(modernize-use-std-numbers): a first piece is near its constant, but must not equal it")
    for name, meaning, value, widths in SPLITS:
        comment = f"{meaning} as a sum of positive pieces of {' + '.join(map(str, widths))} bits."
        parts.append(declaration(comment, name, split(value, widths)))
    return "\n".join([*parts, "// NOLINTEND(modernize-use-std-numbers)\n", "}  // namespace tw::math\n"])


def main() -> None:
    formatter = shutil.which("clang-format-19") or shutil.which("clang-format")
    if formatter is None:
        sys.exit("fit_polynomials.py needs clang-format on the PATH")
    path = Path(__file__).resolve().parent.parent / "src/lower/math/coefficients.h"
    path.write_text(header())
    subprocess.run([formatter, "-i", path], check=True)


if __name__ == "__main__":
    main()
