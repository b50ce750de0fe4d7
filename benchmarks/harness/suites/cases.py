"""Shorthand for the tables of rows."""

from collections.abc import Callable
from functools import partial

from ..problem import Case, Problem
from .windows import Window


def by_shape(group: str, kernel: str, build: Callable[..., Problem], *shapes: str, note: str = "") -> list[Case]:
    """A row for each shape, such as "8x16", whose extents are the arguments of `build`."""
    return [
        Case(kernel, f"{shape} {note}".strip(), group, partial(build, *map(int, shape.split("x")))) for shape in shapes
    ]


def by_window(group: str, kernel: str, build: Callable[[Window], Problem], *windows: Window) -> list[Case]:
    return [Case(kernel, window.label, group, partial(build, window)) for window in windows]
