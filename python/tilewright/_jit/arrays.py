"""Subscripts and attributes of arrays, and the arrays that a function makes."""

import functools
from typing import Any

import numpy as np

from tilewright._jit import ir
from tilewright._jit.context import Context
from tilewright._jit.scalar_types import element_type, is_integer
from tilewright._jit.source import Place
from tilewright._jit.values import Array, Number, Object, RefusalError, Value, as_index, as_number, describe, of_type

_MAKERS: dict[str, int | None] = {"empty": 0, "zeros": 0, "ones": 1, "full": None}


def attribute(array: Array, name: str) -> Value:
    match name:
        case "shape":
            return tuple(of_type(extent, int) for extent in array.shape)
        case "size":
            return of_type(functools.reduce(functools.partial(ir.operate, "*"), (ir.integer(1), *array.shape)), int)
        case "ndim":
            return of_type(ir.integer(len(array.shape)), int)
        case "dtype":
            return Object(np.dtype(array.scalar_type))
    hint = "an array has `shape`, `size`, `ndim` and `dtype` here: write the rest as loops"
    raise RefusalError("unsupported", f"a kernel cannot use an array's `{name}`", hint)


def length(value: Value) -> Value:
    if isinstance(value, tuple):
        return of_type(ir.integer(len(value)), int)
    if not isinstance(value, Array) or not value.shape:
        raise RefusalError("type", f"{describe(value)} has no length", "pass an array of one dimension or more")
    return of_type(value.shape[0], int)


def subscript(value: Value, key: Value, place: Place) -> Value:
    if isinstance(value, tuple):
        position = as_index(key, "a subscript")
        if not isinstance(position, ir.Constant):
            raise RefusalError("unsupported", "the subscript of a tuple must be a constant", "use an array")
        if not -len(value) <= position.value < len(value):
            message = f"this has {len(value)} element(s), so none at {position.value}"
            raise RefusalError("shape", message, "check the number of dimensions of the argument")
        return value[int(position.value)]
    if isinstance(value, Number):
        raise RefusalError("shape", "this is a number, which takes no subscript", "pass an array of more dimensions")
    if not isinstance(value, Array):
        raise RefusalError("unsupported", f"a kernel cannot subscript {describe(value)}", "use a NumPy array")
    keys = key if isinstance(key, tuple) else (key,)
    if len(keys) > len(value.shape):
        count, rank = len(value.subscripts) + len(keys), len(value.symbol.shape)
        message = f"'{value.symbol.name}' has {rank} dimension(s), but is given {count} subscript(s)"
        raise RefusalError("shape", message, "give one subscript for each dimension")
    subscripts = (*value.subscripts, *(as_index(part, "a subscript") for part in keys))
    if len(subscripts) < len(value.symbol.shape):
        return Array(value.symbol, value.scalar_type, subscripts)
    return of_type(ir.Load(value.symbol, subscripts, place), value.scalar_type)


def maker_name(function: Any) -> str | None:
    names = (name + suffix for name in _MAKERS for suffix in ("", "_like"))
    return next((name for name in names if getattr(np, name) is function), None)


def make(context: Context, place: Place, maker: str, values: list[Value], keywords: dict[str, Value]) -> Array:
    """`np.zeros` and its kin. The tensor is defined before all else, and filled again if this is in a loop."""
    preset = _MAKERS[maker.removesuffix("_like")]
    names = ["shape", *(["fill_value"] if preset is None else []), "dtype"]
    given = dict(zip(names, values, strict=False)) | keywords
    if len(given) != len(values) + len(keywords) or not set(names[:-1]) <= given.keys() <= set(names):
        raise RefusalError("unsupported", f"a kernel cannot call `{maker}` so", f"give it just {', '.join(names)}")
    fill = of_type(ir.constant(preset, "f64"), float) if preset is not None else as_number(given["fill_value"])
    shape, scalar_type = given["shape"], np.dtype(max(fill.kinds, key=repr).type).type
    if maker.endswith("_like"):
        if not isinstance(shape, Array):
            raise RefusalError("type", f"`{maker}` takes an array, not {describe(shape)}", "pass an array")
        scalar_type = np.dtype(shape.scalar_type).type
        shape = attribute(shape, "shape")
    if given.get("dtype", Object(None)) != Object(None):
        scalar_type = _scalar_type(given["dtype"])
    extents = tuple(as_index(extent, "an extent") for extent in (shape if isinstance(shape, tuple) else (shape,)))
    roles = (ir.Role.EXTENT, ir.Role.ARGUMENT)
    if not all(symbol.role in roles and is_integer(symbol.type) for symbol in ir.symbols_in(*extents)):
        message = "the shape of a new array must follow from shapes and integer arguments"
        raise RefusalError("unsupported", message, "pass the extent as an integer, or give the largest that it needs")
    symbol = ir.Symbol("array", element_type(scalar_type) or "", ir.Role.TENSOR, extents)
    value = ir.cast(fill.expression, symbol.type)
    is_constant = isinstance(value, ir.Constant)
    context.fills[symbol] = value if is_constant else ir.constant(0, symbol.type)
    if not is_constant or (context.depth > 0 and not maker.startswith("empty")):
        indices = [ir.Symbol("element", "i64", ir.Role.INDEX) for _ in extents]
        statement: ir.Statement = ir.Assign(place, ir.Load(symbol, tuple(map(ir.Load, indices))), value)
        for index, extent in reversed(list(zip(indices, extents, strict=True))):
            statement = ir.Loop(place, index, ir.integer(0), extent, [statement])
        context.block.append(statement)
    return Array(symbol, scalar_type)


def _scalar_type(dtype: Value) -> Any:
    try:
        scalar_type = np.dtype(dtype.held).type if isinstance(dtype, Object) else object
    except (TypeError, ValueError):
        scalar_type = object
    if element_type(scalar_type) is None:
        raise RefusalError("type", "this is no element type of a kernel", "use one such as np.float32, or `x.dtype`")
    return scalar_type
