"""A loaded model, and what its methods return."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias, final

from tilewright import _native, _tune
from tilewright._compile import _encode, _path, _precision, _records, _thread_count
from tilewright._error import Error
from tilewright._pickles import reduction

_Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview


@dataclass(frozen=True)
class Port:
    """An input or an output, as the model declares it."""

    __module__ = "tilewright.onnx"

    name: str
    dtype: str | None
    shape: tuple[int | str | None, ...] | None
    """A number, a name or None for each dimension."""
    required: bool
    """False for an input that has a default."""


@dataclass(frozen=True)
class Step:
    """One call of a kernel."""

    __module__ = "tilewright.onnx"

    nodes: tuple[str, ...]
    """Those that were fused into it."""
    kernel: int
    """The first step that has the same kernel."""
    seconds: float
    peak_share: float | None
    """Of the target's arithmetic or of its bandwidth, whichever is nearer. None on a simulator."""
    source: str = field(repr=False)


@dataclass(frozen=True)
class Profile:
    """Its `str` is a table."""

    __module__ = "tilewright.onnx"

    steps: list[Step] = field(repr=False)
    seconds: float
    arena_bytes: int
    _text: str = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self._text.rstrip()


@dataclass(frozen=True)
class Tuning:
    """Its `str` is a table."""

    __module__ = "tilewright.onnx"

    kernels: dict[int, _tune.Tuning]
    """By their numbers in a profile, the dearest first."""
    _text: str = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self._text.rstrip()


@final
class Model:
    """From `load`. It is compiled at the first run with each new set of shapes. Any thread may use it."""

    __module__ = "tilewright.onnx"

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]

    def __init__(
        self,
        path: _Source,
        target: str | os.PathLike[str] | None = None,
        threads: int | None = None,
        precision: str = "f32",
        records: str | os.PathLike[str] | None = None,
        /,
    ) -> None:
        if hasattr(path, "SerializeToString"):
            path = path.SerializeToString()
        is_path = not isinstance(path, bytes | bytearray | memoryview)
        source = bytes(path) if isinstance(path, bytes | bytearray | memoryview) else _file_name(path)
        target = os.fspath(target) if isinstance(target, os.PathLike) else "cpu" if target is None else target
        count = None if threads is None else _thread_count(threads)
        kept = _records(records)
        self._engine = _native.Model(source, is_path, _encode("target", target), count, _precision(precision), kept)
        self._recipe = (os.fsdecode(os.path.abspath(source)), target, count, precision, kept) if is_path else None
        inputs, outputs = self._engine.ports()
        self.inputs = tuple(Port(*port) for port in inputs)
        self.outputs = tuple(Port(*port) for port in outputs)

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Takes arrays by name, and gives NumPy arrays by name."""
        return dict(zip((port.name for port in self.outputs), self._engine.run(_arrays(inputs)), strict=True))

    def profile(self, inputs: Mapping[str, Any]) -> Profile:
        """Times each step of a run on these inputs."""
        steps, seconds, arena_bytes, text = self._engine.profile(_arrays(inputs))
        return Profile([Step(*step) for step in steps], seconds, arena_bytes, text)

    def tune(
        self,
        inputs: Mapping[str, Any],
        *,
        budget: float | None = None,
        trials: int | None = None,
        strategy: str = "guided",
        timeout: float | None = None,
        seed: int = 0,
        workers: str | Iterable[str] = (),
        ray: str | None = None,
        progress: bool = True,
    ) -> Tuning:
        """Tunes the kernels of a run on these inputs, and shares the budget among them by their time."""
        options = _tune.search_options(budget, trials, strategy, timeout, seed, workers, ray)
        kernels, text = self._engine.tune(_arrays(inputs), options, *_tune.progress_sink(progress))
        return Tuning({step: _tune.tuning_of(fields) for step, fields in kernels.items()}, text)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._recipe is None:
            raise Error("unsupported", "only a model that was loaded from a file can be pickled, as its path")
        return reduction("model", self._recipe)

    def __repr__(self) -> str:
        inputs = ", ".join(port.name for port in self.inputs if port.required)
        return f"<tilewright.onnx.Model ({inputs}) -> {', '.join(port.name for port in self.outputs)}>"


def load(
    path: _Source,
    target: str | os.PathLike[str] | None = None,
    threads: int | None = None,
    *,
    precision: str = "f32",
    records: str | os.PathLike[str] | None = None,
) -> Model:
    """Reads and checks a model, from a file or from its bytes. The options are those of `tilewright.compile`."""
    return Model(path, target, threads, precision, records)


def _file_name(path: str | os.PathLike[str]) -> bytes:
    name = os.fsencode(_path("path", path))
    if b"\0" in name:
        raise Error("io", f"cannot read {path!r}: a path cannot hold a null")
    return name


def _arrays(inputs: object) -> dict[bytes, Any]:
    import numpy as np  # Not at the top, so that the command starts without it.

    if not isinstance(inputs, Mapping):
        raise Error(
            "type",
            f"the inputs must be a dict of arrays, not {type(inputs).__name__}",
            hint='write `model.run({"name": array})`',
        )
    arrays = {}
    for name, value in inputs.items():
        try:
            has_only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
            array = np.from_dlpack(value) if has_only_dlpack else np.asarray(value)
        except (TypeError, ValueError, RuntimeError, BufferError) as error:
            raise Error("type", f"the input {name!r} is not an array in the host's memory: {error}") from None
        dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
        try:
            arrays[_encode("an input's name", name)] = np.require(array, dtype, ["C", "A"])
        except MemoryError:
            raise Error("resources", f"there is no room for a dense copy of the input {name!r}") from None
    return arrays
