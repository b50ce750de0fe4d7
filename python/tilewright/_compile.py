"""From source text to a Kernel."""

import operator
import os
import re
from collections.abc import Iterable, Mapping

# Not left to the first call that needs it: a `fork` during an import leaves that module locked in the child.
from tilewright import _dlpack  # noqa: F401
from tilewright._error import Error
from tilewright._native import Kernel, make_kernel
from tilewright._pickles import reduction
from tilewright._schedule import Schedule

# Far above the language's own limit: this only keeps a wrong path from filling the memory.
_MAX_FILE_BYTES = 64 << 20

_Source = tuple[bytes, bytes]  # a name and a text


def compile(
    text: str,
    kernel: str | None = None,
    target: str | os.PathLike[str] | None = None,
    schedule: Schedule | str | os.PathLike[str] | None = None,
    threads: int | None = None,
    *,
    tile: str | None = None,
    precision: str = "f32",
    records: str | os.PathLike[str] | None = None,
    dynamic: str | Iterable[str] | None = None,
) -> Kernel:
    """Checks a kernel's source. Its code is generated at the first call with each new set of types and sizes.

    Args:
        text: Source in the kernel language.
        kernel: Which kernel to take, when the source holds several.
        target: "cpu", "cuda", "interp", a described device such as "cpu:x86-64-v3" or "cuda:sm_80+sim", or a `.json`
            file. By default a call runs where its tensors are.
        schedule: A `Schedule`, a schedule's text, or a `pathlib.Path` to it. By default the compiler writes one.
        threads: The most threads that a call on a CPU uses. By default, one for each core that the process may use.
        tile: How a GPU divides the work, such as "block=128x128x32,stages=3". It takes the place of a schedule.
        precision: "tf32" lets a GPU round the factors of f32 products to 10 bits of fraction.
        records: The file of tuning records, which `Kernel.tune` writes and calls read. By default, the user's own.
        dynamic: The name of a size to leave open, or several. The first call compiles code for all their values.
    """
    if isinstance(text, os.PathLike) or (isinstance(text, str) and re.fullmatch(r"[^\s#]+\.tw", text)):
        raise Error(
            "type", "'text' must be a kernel's source, not a path", hint="read a file with tilewright.load(path)"
        )
    source = (b"<kernel>", _encode("text", text))
    return _make(source, kernel, target, schedule, threads, tile, precision, records, dynamic)


def load(
    path: str | os.PathLike[str],
    kernel: str | None = None,
    target: str | os.PathLike[str] | None = None,
    schedule: Schedule | str | os.PathLike[str] | None = None,
    threads: int | None = None,
    *,
    tile: str | None = None,
    precision: str = "f32",
    records: str | os.PathLike[str] | None = None,
    dynamic: str | Iterable[str] | None = None,
) -> Kernel:
    """As `compile`, for the source in a `.tw` file."""
    return _make(_read(path), kernel, target, schedule, threads, tile, precision, records, dynamic)


def _make(
    source: _Source,
    kernel: object,
    target: object,
    schedule: object,
    threads: int | None,
    tile: object,
    precision: object,
    records: str | os.PathLike[str] | None,
    dynamic: object = None,
) -> Kernel:
    if isinstance(target, os.PathLike):
        target = os.fspath(target)
    return _from_recipe(
        source,
        None if kernel is None else _encode("kernel", kernel),
        None if target is None else _encode("target", target),
        _schedule(schedule),
        None if threads is None else _thread_count(threads),
        None if tile is None else _encode("tile", tile),
        _precision(precision),
        _records(records),
        _dynamic(dynamic),
    )


def _from_recipe(
    source: _Source,
    kernel: bytes | None,
    target: bytes | None,
    schedule: _Source | None,
    threads: int | None,
    tile: bytes | None,
    precision: bytes,
    records: bytes | None,
    dynamic: tuple[bytes, ...],
) -> Kernel:
    """Pickles hold these arguments, so a new one needs a new version of them."""
    recipe = (source, kernel, target, schedule, threads, tile, precision, records)
    return make_kernel(*recipe, reduction("kernel", (*recipe, dynamic)), dynamic)


def _dynamic(names: object) -> tuple[bytes, ...]:
    if names is None:
        return ()
    if isinstance(names, str):
        names = [names]
    listed = list(names) if isinstance(names, Iterable) else [names]
    if isinstance(names, Mapping) or not all(isinstance(name, str) for name in listed):
        raise Error("type", f"'dynamic' must be the names of sizes, not {names!r}", hint='write dynamic=["M"]')
    return tuple(_encode("dynamic", name) for name in listed)


def _precision(precision: object) -> bytes:
    if not isinstance(precision, str) or precision not in ("f32", "tf32"):
        raise Error("type", f"there is no precision {precision!r}", hint='the precisions are "f32" and "tf32"')
    return precision.encode()


def _records(path: str | os.PathLike[str] | None) -> bytes | None:
    return None if path is None else os.fsencode(os.path.abspath(_path("records", path)))


def _schedule(schedule: object) -> _Source | None:
    if schedule is None:
        return None
    if isinstance(schedule, Schedule):
        schedule = str(schedule)
    return _read(schedule) if isinstance(schedule, os.PathLike) else (b"<schedule>", _encode("schedule", schedule))


def _thread_count(threads: int) -> int:
    try:
        count = operator.index(threads)
    except TypeError:
        raise Error("type", f"'threads' must be an int, not {type(threads).__name__}") from None
    if count.bit_length() > 31:
        raise Error("limit", "the number of threads is out of range", hint="leave it out to use every core")
    return count


def _encode(name: str, text: object) -> bytes:
    if not isinstance(text, str):
        raise Error("type", f"'{name}' must be a str, not {type(text).__name__}")
    # The parser reports a lone surrogate as it does any other bad UTF-8, with its place.
    return text.encode(errors="surrogatepass")


def _path(name: str, path: str | os.PathLike[str]) -> str:
    try:
        return os.fsdecode(path)
    except TypeError:
        raise Error("type", f"'{name}' must be a str or a path, not {type(path).__name__}") from None


def _read(path: str | os.PathLike[str]) -> _Source:
    name = _path("path", path)
    try:
        with open(name, "rb") as file:
            text = file.read(_MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise Error("io", f"cannot read {name!r}: {getattr(error, 'strerror', error)}") from None
    if len(text) > _MAX_FILE_BYTES:
        raise Error("limit", f"{name!r} is longer than {_MAX_FILE_BYTES >> 20} MiB")
    return os.fsencode(name), text
