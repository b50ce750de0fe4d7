"""Makes tensors from functions of their indices, and kernels from tensors."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from tilewright._compile import _make
from tilewright._error import Error
from tilewright._expr import Expr, Operand, Tensor, formula_of, subscripts_of, type_name
from tilewright._native import Kernel
from tilewright._native import builder as native
from tilewright._schedule import Schedule

Extent: TypeAlias = "Operand | str"
Shape: TypeAlias = "Sequence[Extent] | Extent"

_COMBINES = ("set", "add", "multiply", "min", "max")  # in the order of the native enumeration


def size(name: str | None = None, default: int | None = None) -> Expr:
    """A number that each call gives, by the shape of an argument or by name. Sizes of one name are one size."""
    preset = None if default is None else formula_of(default).integer()
    if default is not None and preset is None:
        raise Error("type", f"the default of a size must be an int of 64 bits, not {default!r}")
    return Expr(native.size(_name(name), preset))


def placeholder(shape: Shape, dtype: object = "f32", name: str | None = None) -> Tensor:
    """An input of a kernel. An extent is an int, a size, a size's name, or arithmetic on sizes."""
    return Tensor(native.placeholder(_name(name), type_name(dtype), _extents(shape)), name)


def compute(shape: Shape, function: Callable[..., Operand], name: str | None = None) -> Tensor:
    """The tensor whose element at some indices is `function` of them. Its parameters name the indices."""
    indices = _indices(shape, function)
    value = function(*map(Expr, indices))
    return Tensor(native.define(_name(name), indices, formula_of(value)), name)


def scatter(
    base: Tensor,
    shape: Shape,
    function: Callable[..., tuple[object, Operand]],
    combine: str = "set",
    name: str | None = None,
) -> Tensor:
    """A copy of `base` with an update for each combination of indices within `shape`, in row-major order.

    Args:
        function: Takes the indices, and returns the subscripts of an element and a value for it.
        combine: What the value does to the element: "set", "add", "multiply", "min" or "max".
    """
    if not isinstance(base, Tensor):
        raise Error("type", f"'base' must be a tensor, not {type(base).__name__}", hint="make one with `tw.compute`")
    if not isinstance(combine, str) or combine not in _COMBINES:
        raise Error("type", f"there is no way to combine called {combine!r}", hint=f"use one of {_COMBINES}")
    indices = _indices(shape, function)
    update: object = function(*map(Expr, indices))
    if not isinstance(update, tuple | list) or len(update) != 2:
        raise Error(
            "type",
            "the function of a scatter must return subscripts and a value",
            hint="write `lambda u, c: ((rows[u], c), values[u, c])`",
        )
    subscripts, value = subscripts_of(update[0]), formula_of(update[1])
    return Tensor(native.scatter(_name(name), base._node, indices, subscripts, value, _COMBINES.index(combine)), name)


def reduce_axis(extent: "Extent | Sequence[Extent]", name: str | None = None) -> Expr:
    """An index for a reduction to run over: from 0 up to `extent`, or given `(lo, hi)`, from `lo` up to `hi`.

    The bounds may use sizes, outer indices and loaded integers.
    """
    bounds = extent if isinstance(extent, tuple | list) else (0, extent)
    if len(bounds) != 2:
        raise Error(
            "shape",
            f"an axis has two bounds, not {len(bounds)}",
            hint="write `tw.reduce_axis(n)` or `tw.reduce_axis((lo, hi))`, once for each dimension",
        )
    return Expr(native.axis(_name(name), *_extents(bounds)))


def build(
    inputs: Iterable[Tensor] | Tensor,
    outputs: Iterable[Tensor] | Tensor,
    target: str | os.PathLike[str] | None = None,
    schedule: Schedule | str | os.PathLike[str] | None = None,
    threads: int | None = None,
    *,
    tile: str | None = None,
    precision: str = "f32",
    records: str | os.PathLike[str] | None = None,
    dynamic: str | Iterable[str] | None = None,
    name: str | None = None,
) -> Kernel:
    """The kernel that takes the placeholders `inputs` and returns `outputs`. The options are those of `compile`."""
    text = native.kernel_source(_name(name), _nodes("inputs", inputs), _nodes("outputs", outputs))
    return _make((b"<built>", text.encode()), None, target, schedule, threads, tile, precision, records, dynamic)


def _name(name: object) -> str:
    if name is None:
        return ""
    if not isinstance(name, str):
        raise Error("type", f"a name must be a str, not {type(name).__name__}")
    return name.encode(errors="backslashreplace").decode()


def _extents(shape: object) -> list[Any]:
    is_one = isinstance(shape, str | Expr | Tensor) or not isinstance(shape, Iterable) or getattr(shape, "ndim", 1) == 0
    extents: Any = (shape,) if is_one else shape
    return [formula_of(size(extent) if isinstance(extent, str) else extent) for extent in extents]


def _indices(shape: object, function: object) -> list[Any]:
    extents = _extents(shape)
    return list(native.indices(extents, _index_names(function, len(extents))))


def _index_names(function: object, rank: int) -> list[str]:
    import inspect  # Not at the top, so that the command starts without it.

    if isinstance(function, Tensor):
        return []
    if not callable(function):
        raise Error(
            "type",
            f"a function of the indices is needed, not {type(function).__name__}",
            hint="write it as in `lambda i, j: a[i, j] + 1`",
        )
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a function written in C
        return []
    in_order = [each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    least = sum(each.default is each.empty for each in in_order)
    most = rank if any(each.kind is each.VAR_POSITIONAL for each in parameters) else len(in_order)
    native.require_index_count(rank, max(least, min(rank, most)))
    return [each.name for each in in_order]


def _nodes(role: str, tensors: object) -> list[Any]:
    items = tensors if isinstance(tensors, Iterable) and not isinstance(tensors, Tensor | Expr) else [tensors]
    nodes = []
    for item in items:
        if not isinstance(item, Tensor):
            raise Error(
                "type",
                f"the {role} must be tensors, not {type(item).__name__}",
                hint="make one of an expression with `tw.compute((), lambda: value)`"
                if isinstance(item, Expr)
                else "write `kernel = tw.build([a, b], [c])` with placeholders, and pass arrays to the kernel",
            )
        nodes.append(item._node)
    return nodes
