"""`Kernel.tune`, and what it returns."""

import contextlib
import math
import numbers
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tilewright import _native
from tilewright._compile import _encode, _path
from tilewright._error import Error


@dataclass(frozen=True)
class Trial:
    __module__ = "tilewright"

    choice: dict[str, str]
    """The values of the holes."""
    outcome: str
    """It is "ok", "cut" for one that was stopped as too slow, or an error's code."""
    seconds: float | None
    relative: float | None
    """Its time over that of the automatic schedule, in turns with which it was timed."""
    elapsed: float
    """From the start of tuning to the end of this trial."""


@dataclass(frozen=True)
class Tuning:
    """The outcome of `Kernel.tune`. Its `str` is the report that the command prints."""

    __module__ = "tilewright"

    kernel: str
    device: str
    space: int
    trials: int
    failures: dict[str, int]
    """A count for each error code."""
    default_seconds: float
    best_seconds: float
    automatic_seconds: float
    """It differs from the default's time where a template or a tile was given."""
    choice: dict[str, str]
    schedule: str = field(repr=False)
    reasons: dict[str, str] = field(repr=False)
    """The first message of each code."""
    pruned: int = field(repr=False)
    resumed: int = field(repr=False)
    confirmed: bool = field(repr=False)
    """False if the time or the workers ran out before the best could be timed again."""
    recorded: bool = field(repr=False)
    """False if the records could not be written, and so calls will not use the result."""
    seconds: float = field(repr=False)
    history: list[Trial] = field(repr=False)
    _text: str = field(repr=False)
    _svg: str = field(repr=False)

    def __str__(self) -> str:
        return self._text.rstrip()

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draws the best time against the trials, in an SVG file."""
        name = _path("path", path)
        if not name.lower().endswith(".svg"):
            raise Error("io", f"a plot is an SVG file, and cannot be {name!r}", hint="end its name with .svg")
        try:
            with open(name, "w", encoding="utf-8") as file:
                file.write(self._svg)
        except (OSError, ValueError) as error:
            raise Error("io", f"cannot write {name!r}: {getattr(error, 'strerror', error)}") from None


def tune(
    kernel: _native.Kernel,
    /,
    *arguments: Any,
    budget: float | None = None,
    trials: int | None = None,
    strategy: str = "guided",
    timeout: float | None = None,
    seed: int = 0,
    workers: str | Iterable[str] = (),
    ray: str | None = None,
    progress: bool = True,
    sizes: Mapping[str, int] | None = None,
    **named_sizes: int,
) -> Tuning:
    options = search_options(budget, trials, strategy, timeout, seed, workers, ray)
    if not isinstance(sizes, Mapping | None) or not all(isinstance(name, str) for name in sizes or ()):
        raise Error("type", "'sizes' must map names to numbers", hint='write it as in sizes={"seed": 3}')
    named_sizes |= sizes or {}

    values = (*arguments, *named_sizes.values())
    return tuning_of(_native.tune(kernel, values, tuple(named_sizes), options, *progress_sink(progress)))


def search_options(
    budget: object, trials: object, strategy: object, timeout: object, seed: object, workers: object, ray: object
) -> dict[str, Any]:
    if not isinstance(strategy, str) or strategy not in ("guided", "random", "grid"):
        raise Error("type", f"there is no strategy {strategy!r}", hint="the strategies are guided, random and grid")
    commands = workers if isinstance(workers, Iterable) and not isinstance(workers, str) else [workers]
    return {
        "budget": _seconds("budget", budget),
        "trials": None if trials is None else _count("trials", trials, 1),
        "strategy": strategy.encode(),
        "timeout": _seconds("timeout", timeout),
        "seed": _count("seed", seed, 0),
        "workers": [_words("workers", command) for command in commands],
        "ray": None if ray is None else _words("ray", ray),
        "command": own_command(),
    }


def progress_sink(progress: bool) -> tuple[Callable[[str], None], int]:
    """A function that shows text, and the width of its terminal."""

    def write(text: str) -> None:
        # A reader that has gone is no reason to stop.
        with contextlib.suppress(AttributeError, OSError, ValueError):
            if progress:
                sys.stderr.write(text)
                sys.stderr.flush()

    return write, _terminal_columns()


def tuning_of(fields: dict[str, Any]) -> Tuning:
    fields["history"] = [Trial(*trial) for trial in fields["history"]]
    return Tuning(**fields)


def own_command() -> list[bytes]:
    """The words that run the `tilewright` command of this very package, however it was found."""
    start = (
        "import sys; sys.path[:1] = [sys.argv.pop(1), *filter(None, sys.path[:1])]; "
        "from tilewright.__main__ import main; sys.exit(main())"
    )
    folder = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    return [os.fsencode(word) for word in (sys.executable, "-c", start, folder)]


def _terminal_columns() -> int:
    try:
        return 0 if os.environ.get("TERM") == "dumb" else os.get_terminal_size(sys.stderr.fileno()).columns or 80
    except (AttributeError, OSError, ValueError):
        return 0


def _seconds(name: str, value: object) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise Error("type", f"'{name}' must be a number of seconds above 0, not {value!r}")
    return float(value)


def _count(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) < 2**63:
        raise Error("type", f"'{name}' must be a whole number of {least} or more, not {value!r}")
    return int(value)


def _words(name: str, text: object) -> bytes:
    encoded = _encode(name, text)
    if not encoded.strip() or b"\0" in encoded:
        raise Error("type", f"'{name}' cannot be {text!r}", hint="leave it out to measure on this machine")
    return encoded
