"""What the commands' options share."""

import argparse
import math
import re
from pathlib import Path


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"'{text}' is not a regular expression: {error}") from None


def duration(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of seconds")
    return float(text)


def count(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d*", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive count")
    return int(text)


def add_output(parser: argparse.ArgumentParser) -> None:
    default = Path(__file__).resolve().parents[2] / "build" / "benchmarks"
    parser.add_argument(
        "--output", type=Path, default=default, metavar="DIR", help="for the results; default: build/benchmarks"
    )
