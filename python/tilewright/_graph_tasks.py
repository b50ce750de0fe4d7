"""The kernels of a graph's tasks. A function under `jit` gives one only once its arguments' types are known."""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tilewright._compile import _encode
from tilewright._dlpack import _TYPE_NAMES
from tilewright._error import Error
from tilewright._jit import JitFunction
from tilewright._native import Kernel

if TYPE_CHECKING:
    from tilewright._jit.variant import Call

# A kernel, its sizes, and what each parameter takes, unless that is all the arguments in order.
_Choice = tuple[Kernel, list[tuple[bytes, int]], list[object] | None]


@dataclass(frozen=True)
class _Buffer:
    dtype: str
    shape: tuple[int, ...]


class Tasks:
    def __init__(self) -> None:
        self._added: list[tuple[Kernel | JitFunction, dict[str, int]]] = []
        self._calls: dict[str, Call] = {}  # of the functions, by their tasks' names

    def add(self, kernel: object, sizes: dict[str, int]) -> tuple[int, str]:
        """The number by which the engine asks for the task's kernel, and a name for the task."""
        if isinstance(kernel, Kernel):
            name = kernel.name
        elif isinstance(kernel, JitFunction):
            name = kernel._jit_function.__name__
            if sizes:
                message = f"task '{name}' is a Python function, which takes no '{next(iter(sizes))}' by name"
                raise Error("type", message, hint="pass its arguments in order")
        else:
            message = f"a task takes a kernel, not {type(kernel).__name__}"
            raise Error("type", message, hint="make one with tilewright.compile, or put @tilewright.jit on a function")
        self._added.append((kernel, sizes))
        return len(self._added) - 1, name

    def choose_kernel(self, number: int, name: str, types: list[tuple[Any, ...]]) -> _Choice:
        kernel, sizes = self._added[number]
        self._calls.pop(name, None)
        if isinstance(kernel, Kernel):
            return kernel, _pairs(sizes), None
        call = kernel._prepare([_stand_in(*each) for each in types], {})
        taken: list[object] = []
        for position, argument in zip(call.positions, call.arguments, strict=True):
            if position is not None and position < len(types):
                taken.append((position,))
            elif hasattr(argument, "__dlpack__"):
                message = f"task '{name}' uses an array that is not one of its arguments"
                raise Error("unsupported", message, hint="make the array a parameter, bind it, and pass its name")
            else:
                taken.append(argument)
        self._calls[name] = call
        return call.kernel, _pairs(call.sizes), taken

    def adapt_or_raise(self, error: Error) -> None:
        """Returns if a function's kernel has changed to get past the error. Else that is raised at the Python line."""
        for name, call in self._calls.items():
            if error.line is not None and error.message.startswith((f"task '{name}':", f"task '{name}' (")):
                if call.adapt(error):
                    return
                raise call.relocate(error) from None
        raise error


def _pairs(sizes: dict[str, int]) -> list[tuple[bytes, int]]:
    return [(_encode("size", name), value) for name, value in sizes.items()]


def _stand_in(element: str, detail: Any, is_weak: bool | None = None) -> object:
    """For a buffer and its shape, or for a number and its value."""
    if is_weak is None:
        return _Buffer(_TYPE_NAMES[element], detail)
    if is_weak:
        return bool(detail) if element == "bool" else detail
    return sys.modules["numpy"].dtype(_TYPE_NAMES[element]).type(detail)
