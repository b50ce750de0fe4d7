"""`tilewright.jit`."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, TypeVar, overload

from tilewright._error import Error
from tilewright._jit.source import Place, find_source, plain_signature
from tilewright._native import emit_loops
from tilewright._schedule import Schedule
from tilewright._tune import Tuning

if TYPE_CHECKING:
    from tilewright._jit.variant import Call

_Result = TypeVar("_Result")


class JitFunction:
    """A Python function that runs as a kernel. Any number of threads may call it."""

    __module__ = "tilewright"
    __qualname__: str

    def __init__(self, function: FunctionType, options: dict[str, Any]) -> None:
        # The translator needs NumPy, which the command does without.
        from tilewright._jit.dispatch import Dispatcher

        functools.update_wrapper(self, function)
        self._jit_function = function
        self._target = options["target"]
        self._source = find_source(function)
        self._signature = plain_signature(self._source)
        code = function.__code__
        self._positional_count = -1 if code.co_kwonlyargcount else code.co_argcount
        self._defaults = [parameter.default for parameter in self._signature.parameters.values()]
        # For each way to call it, where each parameter is among the arguments and then the defaults.
        self._orders: dict[tuple[object, ...], list[int]] = {}
        self._dispatcher = Dispatcher(self._source, list(self._signature.parameters), options)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if keywords or len(arguments) != self._positional_count:
            arguments = self._bind(arguments, keywords)
        return self._dispatcher.launch(*arguments)

    def source(self, /, *arguments: Any, **keywords: Any) -> str:
        """The kernel that a call with these arguments runs, in the kernel language."""
        return self._prepare(arguments, keywords).text

    def loops(self, /, *arguments: Any, **keywords: Any) -> str:
        """The loops of that kernel once they are scheduled: which are parallel, and which have vector lanes."""

        def emit(call: "Call") -> str:
            shapes = [tuple(getattr(argument, "shape", ())) for argument in call.arguments]
            return emit_loops(call.kernel, shapes, call.sizes)

        return self._with_call(emit, arguments, keywords)

    def tune(self, /, *arguments: Any, **options: Any) -> Tuning:
        """As `Kernel.tune`, with the function's arguments in order."""
        return self._with_call(
            lambda call: call.kernel.tune(*call.arguments, sizes=call.sizes, **options), arguments, {}
        )

    def __repr__(self) -> str:
        return f"<tilewright.jit function {self.__qualname__}>"

    def __reduce__(self) -> str:
        return self.__qualname__

    def _prepare(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> "Call":
        """Anything with a `dtype` and a `shape` may stand for an array."""
        return self._dispatcher.prepare(self._bind(arguments, keywords))

    def _with_call(
        self, action: "Callable[[Call], _Result]", arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> _Result:
        while True:
            call = self._prepare(arguments, keywords)
            try:
                return action(call)
            except Error as error:
                if not call.adapt(error):
                    raise call.relocate(error) from None

    def _bind(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> tuple[Any, ...]:
        key = (len(arguments), *keywords)
        if key not in self._orders:
            try:
                bound = self._signature.bind(
                    *range(len(arguments)),
                    **{name: len(arguments) + position for position, name in enumerate(keywords)},
                )
            except TypeError as error:
                place = Place(self._source, self._source.tree)
                raise place.error("type", f"'{self.__qualname__}': {error}", "pass what its signature names") from None
            first_default = len(arguments) + len(keywords)
            self._orders[key] = [
                bound.arguments.get(name, first_default + position)
                for position, name in enumerate(self._signature.parameters)
            ]
        values = (*arguments, *keywords.values(), *self._defaults)
        return tuple([values[position] for position in self._orders[key]])


@overload
def jit(function: Callable[..., Any], /) -> JitFunction: ...
@overload
def jit(
    *,
    target: str | os.PathLike[str] | None = None,
    schedule: Schedule | str | os.PathLike[str] | None = None,
    threads: int | None = None,
    tile: str | None = None,
    precision: str = "f32",
    records: str | os.PathLike[str] | None = None,
) -> Callable[[Callable[..., Any]], JitFunction]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    target: str | os.PathLike[str] | None = None,
    schedule: Schedule | str | os.PathLike[str] | None = None,
    threads: int | None = None,
    tile: str | None = None,
    precision: str = "f32",
    records: str | os.PathLike[str] | None = None,
) -> JitFunction | Callable[[Callable[..., Any]], JitFunction]:
    """Makes a kernel of a function of `range` loops, `if`, local scalars, `math` calls and array subscripts.

    The function is translated at its first call with each set of argument types. The options are those of `compile`.
    """
    options = {
        "target": target,
        "schedule": schedule,
        "threads": threads,
        "tile": tile,
        "precision": precision,
        "records": records,
    }

    def decorate(function: Callable[..., Any]) -> JitFunction:
        plain = function._jit_function if isinstance(function, JitFunction) else function
        if not isinstance(plain, FunctionType):
            message = f"`jit` takes a Python function, not {type(function).__name__}"
            raise Error("type", message, hint='give options by name, as in @tw.jit(target="cpu")')
        return JitFunction(plain, options)

    return decorate if function is None else decorate(function)
