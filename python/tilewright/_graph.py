"""Task graphs. The engine is native: this half checks types, and keeps arrays and functions alive."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar

from tilewright import _native
from tilewright._compile import _encode
from tilewright._error import Error
from tilewright._graph_tasks import Tasks

_T = TypeVar("_T")
_Target = str | os.PathLike[str]

_BOUND, _CONSTANT, _KEPT = range(3)


@dataclass(frozen=True)
class Transfers:
    """Copies between the host's memory and a device's."""

    __module__ = "tilewright"

    uploads: int
    downloads: int
    uploaded_bytes: int
    downloaded_bytes: int


@dataclass(frozen=True)
class Profile:
    """Where the time of one run went. Its `str` is its table."""

    __module__ = "tilewright"

    @dataclass(frozen=True)
    class Row:
        """The totals of one task, or of one kind of work on one buffer."""

        kind: str
        """One of "task", "upload" and "download"; or, on the host, "compare" or "copy"."""
        name: str
        target: str
        count: int
        bytes: int
        seconds: float

    seconds: float
    transfers: Transfers
    rows: tuple[Row, ...]
    table: str = field(repr=False)
    trace: str = field(repr=False)
    """JSON for chrome://tracing and Perfetto."""

    def __str__(self) -> str:
        return self.table


class Graph:
    """Kernels chained over named buffers, each on any device. The graph moves the data.

    Every failure is an `Error`, and leaves the graph usable. Threads that share a graph take turns.

    Args:
        target: For tasks whose kernel has none, as `task` takes it. By default it is "cpu".
    """

    __module__ = "tilewright"

    def __init__(self, target: _Target | Sequence[_Target] | None = None) -> None:
        self._lock = threading.RLock()
        self._owners: dict[bytes, object] = {}
        self._tasks = Tasks()
        self._has_unentered_repeat = False
        # The collector cannot see into the engine, and a function's globals may hold this graph.
        tasks = weakref.proxy(self._tasks)
        self._engine = _native.Graph(_targets(target), lambda *question: tasks.choose_kernel(*question))

    def bind(self, name: str, value: Any) -> None:
        """Names an array or a number. A run sees any change to the array, and leaves in it what the graph wrote."""
        self._bind(name, value, _BOUND)

    def constant(self, name: str, array: Any) -> None:
        """Names an array that will not change, and so is not compared at each run. Call it again if it does."""
        self._bind(name, array, _CONSTANT)

    def keep(self, name: str, initial: Any = None) -> None:
        """Copies `initial` to a buffer of the graph's own, which lasts between runs and stays on its device.

        Without `initial`, it lets `read` have an intermediate buffer.
        """
        if initial is None:
            self._use(self._engine.keep, _encode("name", name))
        else:
            self._bind(name, initial, _KEPT)

    def task(
        self,
        kernel: Callable[..., Any],
        /,
        *arguments: str | float,
        out: str | Sequence[str] | None = None,
        target: _Target | Sequence[_Target] | None = None,
        name: str | None = None,
        **sizes: int,
    ) -> None:
        """Adds a call.

        Args:
            kernel: A `Kernel`, or a function under `jit`.
            arguments: Names, or numbers.
            out: A name for each result.
            target: Where it runs: by default on the kernel's target, or else the graph's. Those in a list are tried,
                and "fastest" tries all that are present.
            name: For plans, profiles and errors. By default it is the kernel's.
            sizes: As in a call.
        """
        options: dict[str, Any] = {"out": out, "target": target, "name": name}
        # A kernel may have a size with one of these names, and none of them otherwise takes an integer.
        sizes |= {key: options.pop(key) for key in list(options) if type(options[key]) is int}
        if wrong := [key for key, value in sizes.items() if not hasattr(value, "__index__")]:
            hint = "a task takes out=, target=, name= and sizes by name, and everything else in order"
            raise Error("type", f"'{wrong[0]}' is no option of a task, and no size, as it is not an int", hint=hint)
        results = [_encode("out", each) for each in _listed(options.get("out"))]
        operands = [_operand(argument) for argument in arguments]
        with self._lock:
            number, kernel_name = self._tasks.add(kernel, sizes)
            label = _encode("name", kernel_name if options.get("name") is None else name)
            self._use(self._engine.add_task, number, label, operands, results, _targets(options.get("target")))

    def repeat(
        self, count: int | str, swap: Sequence[str] | Sequence[Sequence[str]] = ()
    ) -> AbstractContextManager[None]:
        """The tasks that are added in `with graph.repeat(count):` run `count` times.

        Args:
            count: A number, or the name of one.
            swap: Two names, or a list of such pairs. After each turn, each pair trades contents.
        """
        pairs = _listed(swap)
        if pairs and all(isinstance(each, str) for each in pairs):
            pairs = [pairs]
        if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
            hint = 'write swap=("u", "v"), or swap=[("old", "now"), ("now", "new")] to rotate three'
            raise Error("type", "'swap' must be two names, or a list of such pairs", hint=hint)
        repeating = self._repeating(_operand(count), [(_encode("swap", a), _encode("swap", b)) for a, b in pairs])
        self._has_unentered_repeat = True
        return repeating

    def warm_up(self) -> None:
        """Checks, compiles and allocates, which the first run would otherwise do. It changes no data."""
        self._use(self._engine.warm_up)

    def run(self) -> None:
        """Runs the tasks, and returns when the bound arrays are up to date. Other threads run meanwhile."""
        self._use(self._engine.run, _is_main_thread())

    def profile(self) -> Profile:
        """Runs once, and times every step."""
        seconds, transfers, rows, table, trace = self._use(self._engine.profile, _is_main_thread())
        return Profile(seconds, Transfers(*transfers), tuple(Profile.Row(*row) for row in rows), table, trace)

    def read(self, name: str) -> Any:
        """A new NumPy array with what a buffer holds."""
        return self._use(self._engine.read, _encode("name", name))

    def transfers(self) -> Transfers:
        """All so far."""
        return Transfers(*self._use(self._engine.transfers))

    def plan(self, *, source: bool = False) -> str:
        """The buffers, tasks, transfers and grids, and on request the generated source."""
        return self._use(self._engine.plan, bool(source))

    def dot(self) -> str:
        """The plan for Graphviz."""
        return self._use(self._engine.dot)

    def __reduce__(self) -> NoReturn:
        message = "a graph cannot be pickled or copied, as it holds its devices' memory"
        raise Error("unsupported", message, hint="build one in each process: kernels can be pickled")

    def _bind(self, name: str, value: object, kind: int) -> None:
        key = _encode("name", name)
        with self._lock:
            self._engine.bind(key, value, kind, self._owners)

    @contextmanager
    def _repeating(self, count: object, swaps: list[tuple[bytes, bytes]]) -> Iterator[None]:
        with self._lock:
            self._has_unentered_repeat = False
            self._engine.begin_repeat(count, swaps)
            try:
                yield
                self._use(self._engine.end_repeat)
            except BaseException:
                self._engine.cancel_repeat()
                raise

    def _use(self, method: Callable[..., _T], *arguments: object) -> _T:
        with self._lock:
            if self._has_unentered_repeat:
                self._has_unentered_repeat = False
                message = "a repeat was made but never entered, so it repeats nothing"
                raise Error("type", message, hint="write `with graph.repeat(count):`, and add its tasks inside")
            while True:
                try:
                    return method(*arguments)
                except Error as error:
                    self._tasks.adapt_or_raise(error)


def _is_main_thread() -> bool:
    """Only that one handles signals."""
    return threading.get_ident() == threading.main_thread().ident


def _listed(value: object) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _operand(value: object) -> object:
    return _encode("name", value) if isinstance(value, str | bytes) else value


def _targets(target: object) -> list[bytes]:
    if target is not None and not _listed(target):
        raise Error("type", "the list of targets is empty", hint="leave it out for the default")
    return [_encode("target", os.fspath(each) if isinstance(each, os.PathLike) else each) for each in _listed(target)]
