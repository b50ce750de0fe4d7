"""Operators on whole tensors of the builder: see docs/operators.md.

They state only the maths, so they fuse with each other and with your own `compute`s. Shapes broadcast as in NumPy, and
a negative axis counts from the end.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from tilewright import _functions
from tilewright import _ops_arguments as _read
from tilewright._builder import _COMBINES, Shape, _extents, _name
from tilewright._error import Error
from tilewright._expr import Expr, Operand, Tensor, formula_of
from tilewright._native import ops as _native

__all__ = [
    "add", "argmax", "argmin", "attention", "average_pool", "batch_norm", "broadcast_to", "cast", "concat", "conv",
    "conv_transpose", "cumprod", "cumsum", "dequantize", "divide", "einsum", "elementwise", "gather",
    "gather_elements", "gather_nd", "gelu", "group_norm", "layer_norm", "log_softmax", "matmul", "max", "max_pool",
    "mean", "min", "multiply", "pad", "prod", "quantize", "relu", "reshape", "resize", "rms_norm", "scatter_elements",
    "scatter_nd", "slice", "softmax", "subtract", "sum", "transpose", "where",
]  # fmt: skip

_Ints: TypeAlias = int | Sequence[int]
_Pads: TypeAlias = int | Sequence[int | tuple[int, int]]

_COORDINATES = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")


def __dir__() -> list[str]:
    """Leaves out what this module imports for itself."""
    return __all__


def _apply(function: Any, x: Tensor, *more: object) -> Tensor:
    return Tensor(function(_read.node(x), *more), None)


def _axis(axis: int) -> int:
    return _read.integer("axis", axis)


def elementwise(function: Callable[..., Operand], *operands: Operand, name: str = "map") -> Tensor:
    """`function` gets one element of each tensor, and any other operand as it is."""
    if not callable(function):
        raise Error("type", f"a function of the elements is needed, not {type(function).__name__}")

    def element(formulas: list[Any]) -> Any:
        values = map(Expr, formulas)
        return formula_of(function(*(next(values) if isinstance(each, Tensor) else each for each in operands)))

    for each in operands:
        if not isinstance(each, Tensor):
            formula_of(each)
    tensors = [each._node for each in operands if isinstance(each, Tensor)]
    return Tensor(_native.elementwise(tensors, element, _name(name).encode()), None)


def add(a: Operand, b: Operand, /) -> Tensor:
    return elementwise(operator.add, a, b, name="add")


def subtract(a: Operand, b: Operand, /) -> Tensor:
    return elementwise(operator.sub, a, b, name="subtract")


def multiply(a: Operand, b: Operand, /) -> Tensor:
    return elementwise(operator.mul, a, b, name="multiply")


def divide(a: Operand, b: Operand, /) -> Tensor:
    return elementwise(operator.truediv, a, b, name="divide")


def where(condition: Operand, if_true: Operand, if_false: Operand) -> Tensor:
    return elementwise(_functions.where, condition, if_true, if_false, name="where")


def cast(x: Tensor, dtype: object) -> Tensor:
    return elementwise(lambda value: _functions.cast(value, dtype), x, name="cast")


def relu(x: Tensor) -> Tensor:
    return _apply(_native.relu, x)


def gelu(x: Tensor) -> Tensor:
    return _apply(_native.gelu, x)


def quantize(x: Tensor, scale: Tensor, zero_point: Tensor, axis: int = 1, *, block: int = 0) -> Tensor:
    """The result has the zero point's type.

    A scale or a zero point is one value, a vector along `axis`, or with a `block` a tensor of the same rank that has a
    value for each block along that axis.
    """
    return _apply(_native.quantize, x, *_read.nodes([scale, zero_point]), _axis(axis), _read.integer("block", block))


def dequantize(x: Tensor, scale: Tensor, zero_point: Tensor, axis: int = 1, *, block: int = 0) -> Tensor:
    return _apply(_native.dequantize, x, *_read.nodes([scale, zero_point]), _axis(axis), _read.integer("block", block))


def sum(x: Tensor, axis: _Ints | None = None, *, keepdims: bool = False) -> Tensor:
    return _apply(_native.sum, x, _read.optional_integers("axis", axis), _read.flag("keepdims", keepdims))


def prod(x: Tensor, axis: _Ints | None = None, *, keepdims: bool = False) -> Tensor:
    return _apply(_native.prod, x, _read.optional_integers("axis", axis), _read.flag("keepdims", keepdims))


def mean(x: Tensor, axis: _Ints | None = None, *, keepdims: bool = False) -> Tensor:
    return _apply(_native.mean, x, _read.optional_integers("axis", axis), _read.flag("keepdims", keepdims))


def min(x: Tensor, axis: _Ints | None = None, *, keepdims: bool = False) -> Tensor:
    return _apply(_native.min, x, _read.optional_integers("axis", axis), _read.flag("keepdims", keepdims))


def max(x: Tensor, axis: _Ints | None = None, *, keepdims: bool = False) -> Tensor:
    return _apply(_native.max, x, _read.optional_integers("axis", axis), _read.flag("keepdims", keepdims))


def argmin(x: Tensor, axis: int, *, keepdims: bool = False) -> Tensor:
    return _apply(_native.argmin, x, _axis(axis), _read.flag("keepdims", keepdims))


def argmax(x: Tensor, axis: int, *, keepdims: bool = False) -> Tensor:
    return _apply(_native.argmax, x, _axis(axis), _read.flag("keepdims", keepdims))


def cumsum(x: Tensor, axis: int, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    return _apply(_native.cumsum, x, _axis(axis), _read.flag("exclusive", exclusive), _read.flag("reverse", reverse))


def cumprod(x: Tensor, axis: int, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    return _apply(_native.cumprod, x, _axis(axis), _read.flag("exclusive", exclusive), _read.flag("reverse", reverse))


def matmul(a: Tensor, b: Tensor, /) -> Tensor:
    return _apply(_native.matmul, a, _read.node(b))


def einsum(equation: str, *operands: Tensor) -> Tensor:
    if not isinstance(equation, str):
        raise Error("type", f"'equation' must be a str, not {type(equation).__name__}")
    return Tensor(_native.einsum(equation.encode(errors="backslashreplace"), _read.nodes(operands)), None)


def conv(
    x: Tensor, filter: Tensor, *, strides: _Ints = 1, pads: _Pads = 0, dilations: _Ints = 1, groups: int = 1
) -> Tensor:
    """`x` is [batch, in, places...], and the filter is [out, in / groups, taps...]."""
    window = _read.window(strides, pads, dilations)
    return _apply(_native.conv, x, _read.node(filter), window, _read.integer("groups", groups))


def conv_transpose(
    x: Tensor, filter: Tensor, *, strides: _Ints = 1, pads: _Pads = 0, dilations: _Ints = 1, groups: int = 1
) -> Tensor:
    """The filter is [in, out / groups, taps...]. The pads are cut from the result, and a negative one extends it."""
    window = _read.window(strides, pads, dilations)
    return _apply(_native.conv_transpose, x, _read.node(filter), window, _read.integer("groups", groups))


def max_pool(x: Tensor, size: _Ints, *, strides: _Ints = 1, pads: _Pads = 0, dilations: _Ints = 1) -> Tensor:
    return _apply(_native.max_pool, x, _read.integers("size", size), _read.window(strides, pads, dilations))


def average_pool(
    x: Tensor, size: _Ints, *, strides: _Ints = 1, pads: _Pads = 0, dilations: _Ints = 1, counts_pads: bool = False
) -> Tensor:
    window = _read.window(strides, pads, dilations)
    return _apply(_native.average_pool, x, _read.integers("size", size), window, _read.flag("counts_pads", counts_pads))


def layer_norm(x: Tensor, gain: Tensor, bias: Tensor | None = None, axis: int = -1, *, epsilon: float = 1e-5) -> Tensor:
    """Over all the dimensions from `axis` on."""
    settings = _axis(axis), _read.real("epsilon", epsilon)
    return _apply(_native.layer_norm, x, _read.node(gain), _read.optional_node(bias), *settings)


def rms_norm(x: Tensor, gain: Tensor, axis: int = -1, *, epsilon: float = 1e-5) -> Tensor:
    return _apply(_native.rms_norm, x, _read.node(gain), _axis(axis), _read.real("epsilon", epsilon))


def group_norm(x: Tensor, gain: Tensor, bias: Tensor, groups: int, *, epsilon: float = 1e-5) -> Tensor:
    settings = _read.integer("groups", groups), _read.real("epsilon", epsilon)
    return _apply(_native.group_norm, x, *_read.nodes([gain, bias]), *settings)


def batch_norm(
    x: Tensor, gain: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, *, epsilon: float = 1e-5
) -> Tensor:
    return _apply(_native.batch_norm, x, *_read.nodes([gain, bias, mean, variance]), _read.real("epsilon", epsilon))


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    return _apply(_native.softmax, x, _axis(axis))


def log_softmax(x: Tensor, axis: int = -1) -> Tensor:
    return _apply(_native.log_softmax, x, _axis(axis))


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """On [..., positions, features]. A mask of bools keeps the scores where it is true, and any other is added."""
    settings = (
        _read.optional_node(mask),
        _read.flag("causal", causal),
        None if scale is None else _read.real("scale", scale),
    )
    return _apply(_native.attention, query, *_read.nodes([key, value]), *settings)


def reshape(x: Tensor, shape: Shape) -> Tensor:
    return _apply(_native.reshape, x, _extents(shape))


def transpose(x: Tensor, order: Sequence[int] | None = None) -> Tensor:
    return _apply(_native.transpose, x, _read.optional_integers("order", order))


def broadcast_to(x: Tensor, shape: Shape) -> Tensor:
    return _apply(_native.broadcast_to, x, _extents(shape))


def slice(x: Tensor, axis: int, start: int | None = None, stop: int | None = None, step: int = 1) -> Tensor:
    """As `start:stop:step` along one axis."""
    bounds = _read.optional_integer("start", start), _read.optional_integer("stop", stop)
    return _apply(_native.slice, x, _axis(axis), *bounds, _read.integer("step", step))


def concat(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    return Tensor(_native.concat(_read.nodes(parts), _axis(axis)), None)


def pad(x: Tensor, pads: int | Sequence[tuple[int, int]], mode: str = "constant", value: Operand = 0) -> Tensor:
    """`pads` is one number, or a pair for each dimension. A negative one cuts elements off."""
    how = _read.choice("mode", mode, ("constant", "edge", "reflect", "wrap"))
    return _apply(_native.pad, x, *_read.pairs(pads, len(_read.node(x).shape())), how, formula_of(value))


def resize(
    x: Tensor,
    shape: Shape,
    mode: str = "nearest",
    *,
    coordinates: str = "half_pixel",
    rounding: str = "half_down",
    cubic_coefficient: float = -0.75,
    excludes_outside: bool = False,
    scales: Sequence[float] = (),
) -> Tensor:
    """The settings mean what they do in ONNX's Resize. By default the scales are the ratios of the extents."""
    how = (
        _read.choice("mode", mode, ("nearest", "linear", "cubic")),
        _read.choice("coordinates", coordinates, _COORDINATES),
        _read.choice("rounding", rounding, ("half_down", "half_up", "floor", "ceil")),
        _read.real("cubic_coefficient", cubic_coefficient),
        _read.flag("excludes_outside", excludes_outside),
        _read.reals("scales", scales),
    )
    return _apply(_native.resize, x, _extents(shape), how)


def gather(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    """NumPy's `take`. In every gather and scatter, a negative index counts from the end."""
    return _apply(_native.gather, x, _read.node(indices), _axis(axis))


def gather_elements(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    """Each index replaces its own subscript along `axis`, so the result has the shape of `indices`."""
    return _apply(_native.gather_elements, x, _read.node(indices), _axis(axis))


def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    """The last dimension of `indices` subscripts those of `x` that follow the `batch_dims` which both share."""
    return _apply(_native.gather_nd, x, _read.node(indices), _read.integer("batch_dims", batch_dims))


def scatter_elements(x: Tensor, indices: Tensor, updates: Tensor, axis: int = 0, combine: str = "set") -> Tensor:
    """The inverse of `gather_elements`, on a copy of `x`. `combine` is as for `tilewright.scatter`."""
    how = _read.choice("combine", combine, _COMBINES)
    return _apply(_native.scatter_elements, x, *_read.nodes([indices, updates]), _axis(axis), how)


def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, combine: str = "set") -> Tensor:
    """The inverse of `gather_nd`, on a copy of `x`."""
    return _apply(_native.scatter_nd, x, *_read.nodes([indices, updates]), _read.choice("combine", combine, _COMBINES))
