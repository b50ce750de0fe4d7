from collections.abc import Callable, Iterable, Mapping
from typing import Any, final

from tilewright._tune import Tuning

__version__: str
builder: Any  # the nodes of expressions and tensors, which only the package's own classes hold
Maths: Any  # what a kernel computes: its signature, shapes and gradient
ops: Any  # the operators on those

@final
class Kernel:
    """A kernel from `compile` or `load`. Any number of threads may call it."""

    @property
    def name(self) -> str: ...
    @property
    def source(self) -> str: ...
    @property
    def target(self) -> str: ...
    @property
    def threads(self) -> int: ...
    def __call__(self, /, *arguments: Any, out: Any = None, **sizes: int) -> Any:
        """Takes tensors and scalars in order, and sizes by name. Returns None, one result, or a tuple."""
    def tune(
        self,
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
        """Searches for the fastest schedule for a call with these arguments, and records it."""

def make_kernel(
    source: tuple[bytes, bytes],
    kernel: bytes | None,
    target: bytes | None,
    schedule: tuple[bytes, bytes] | None,
    threads: int | None,
    tile: bytes | None,
    precision: bytes,
    records: bytes | None,
    reduction: object,
    dynamic: tuple[bytes, ...] = (),
    /,
) -> Kernel: ...
def tune(
    kernel: Kernel,
    values: tuple[Any, ...],
    keywords: tuple[str, ...],
    options: dict[str, Any],
    write: Callable[[str], object],
    columns: int,
    /,
) -> dict[str, Any]: ...
def emit_loops(kernel: Kernel, shapes: list[tuple[int, ...]], sizes: dict[str, int], /) -> str: ...

@final
class Graph:
    """The engine of `tilewright.Graph`, which checks the types of these arguments."""

    def __init__(self, targets: list[bytes], choose_kernel: Callable[..., object], /) -> None: ...
    def bind(self, name: bytes, value: object, kind: int, owners: dict[bytes, object], /) -> None: ...
    def keep(self, name: bytes, /) -> None: ...
    def add_task(
        self, number: int, name: bytes, arguments: list[object], out: list[bytes], targets: list[bytes], /
    ) -> None: ...
    def begin_repeat(self, count: object, swaps: list[tuple[bytes, bytes]], /) -> None: ...
    def end_repeat(self) -> None: ...
    def cancel_repeat(self) -> None: ...
    def warm_up(self) -> None: ...
    def run(self, checks_signals: bool, /) -> None: ...
    def profile(self, checks_signals: bool, /) -> tuple[float, tuple[int, ...], list[Any], str, str]: ...
    def read(self, name: bytes, /) -> Any: ...
    def transfers(self) -> tuple[int, ...]: ...
    def plan(self, source: bool, /) -> str: ...
    def dot(self) -> str: ...

def run_command(arguments: list[bytes], own_command: list[bytes], /) -> int: ...

@final
class Model:
    """The engine of `tilewright.onnx.Model`."""

    def __init__(
        self,
        source: bytes,
        is_path: bool,
        target: bytes,
        threads: int | None,
        precision: bytes,
        records: bytes | None,
        /,
    ) -> None: ...
    def ports(self) -> tuple[list[Any], list[Any]]: ...
    def run(self, arrays: dict[bytes, Any], /) -> list[Any]: ...
    def profile(self, arrays: dict[bytes, Any], /) -> tuple[list[Any], float, int, str]: ...
    def tune(
        self, arrays: dict[bytes, Any], options: dict[str, Any], write: Callable[[str], object], columns: int, /
    ) -> tuple[dict[int, dict[str, Any]], str]: ...
