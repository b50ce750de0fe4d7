"""ATen's operators on the builder's tensors.

Each takes the `Result` that PyTorch expects and then the operator's own arguments, and raises `Error` for a case that
it does not cover.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import torch

import tilewright as tw
from tilewright import ops
from tilewright._error import Error
from tilewright._expr import Tensor
from tilewright.torch._types import DTYPES, NAMES

aten, prims = torch.ops.aten, torch.ops.prims


class Result(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    is_on_gpu: bool


Lowering = Callable[..., Tensor]
LOWERINGS: dict[Any, Lowering] = {}
# These cost PyTorch nothing or next to nothing, so a kernel takes them in only where they are on its way.
MOVES: set[Any] = set()
# A kernel holds one of these at most.
PRODUCTS: set[Any] = set()


def _lowers(*targets: Any, kind: set[Any] | None = None) -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(targets, lowering))
        if kind is not None:
            kind.update(targets)
        return lowering

    return register


def _refuse(reason: str) -> NoReturn:
    raise Error("unsupported", reason)


def _is_float(dtype: str) -> bool:
    return "f" in dtype


def _as(value: Any, dtype: str) -> Any:
    """A float literal stays one, so that it is not rounded to a half."""
    is_kept = value.dtype == dtype if isinstance(value, tw.Expr) else _is_float(dtype) and not isinstance(value, bool)
    return value if is_kept else tw.cast(value, dtype)


def _map(function: Callable[..., Any], *targets: Any, conditions: int = 0) -> None:
    """Registers an elementwise operator whose operands, after the first `conditions`, take the result's type."""

    def lowering(result: Result, *operands: Any, **options: Any) -> Tensor:
        # As in PyTorch, a tensor of rank 0 is not rounded to the half type of a larger operand.
        scalar_type = "f32" if result.dtype in ("f16", "bf16") and result.shape else result.dtype
        dtypes = [scalar_type if isinstance(each, Tensor) and each.ndim == 0 else result.dtype for each in operands]

        def element(*values: Any) -> Any:
            return function(*values[:conditions], *map(_as, values[conditions:], dtypes[conditions:]), **options)

        return ops.elementwise(element, *operands)

    _lowers(*targets)(lowering)


def _test(function: Callable[..., Any], *targets: Any) -> None:
    def lowering(result: Result, *operands: Any) -> Tensor:
        samples = [
            torch.empty((1,) * each.ndim, dtype=DTYPES[each.dtype], device="meta") if isinstance(each, Tensor) else each
            for each in operands
        ]
        common = NAMES[torch.result_type(samples[0], samples[-1])]
        return ops.elementwise(lambda *values: function(*[tw.cast(each, common) for each in values]), *operands)

    _lowers(*targets)(lowering)


def _scaled(value: Any, factor: Any) -> Any:
    return value if factor == 1 else value * factor


def _gelu(x: Any, approximate: str = "none") -> Any:
    if approximate == "tanh":
        return x * tw.sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))
    return 0.5 * x * (1 + tw.erf(x * math.sqrt(0.5)))


@_lowers(aten.clamp.default, aten.clamp.Tensor)
def _clamp(result: Result, x: Tensor, lowest: Any = None, highest: Any = None) -> Tensor:
    x = x if lowest is None else LOWERINGS[aten.maximum.default](result, x, lowest)
    return x if highest is None else LOWERINGS[aten.minimum.default](result, x, highest)


def _power(x: Any, exponent: Any) -> Any:
    if not isinstance(exponent, tw.Expr):
        if exponent in (1, 2, 3):
            return math.prod([x] * (int(exponent) - 1), start=x)
        if exponent in (0.5, -0.5, -1):
            return tw.sqrt(x) if exponent > 0 else 1 / x if exponent == -1 else tw.rsqrt(x)
    return x**exponent


def _sign(x: Any) -> Any:
    return tw.cast(tw.cast(x > 0, "i8") - tw.cast(x < 0, "i8"), x.dtype)


for _name in "abs floor ceil round sqrt rsqrt exp expm1 log log1p sin cos tan tanh erf sigmoid".split():  # noqa: SIM905
    _map(getattr(tw, _name), getattr(aten, _name).default)
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _test(getattr(operator, _name), getattr(aten, _name).Tensor, getattr(aten, _name).Scalar)
for _name, _function in (("and", operator.and_), ("or", operator.or_), ("xor", operator.xor), ("not", operator.invert)):
    _logical, _bitwise = getattr(aten, f"logical_{_name}"), getattr(aten, f"bitwise_{_name}")
    _map(_function, _logical.default, _bitwise.default if _name == "not" else _bitwise.Tensor)
_test(tw.isnan, aten.isnan.default)
_test(tw.isinf, aten.isinf.default)
_map(lambda a, b, alpha=1: a + _scaled(b, alpha), aten.add.Tensor, aten.add.Scalar)
_map(lambda a, b, alpha=1: a - _scaled(b, alpha), aten.sub.Tensor, aten.sub.Scalar)
_map(operator.mul, aten.mul.Tensor, aten.mul.Scalar)
_map(operator.truediv, aten.div.Tensor, aten.div.Scalar)
_map(operator.neg, aten.neg.default)
_map(lambda x: 1 / x, aten.reciprocal.default)
_map(_power, aten.pow.Tensor_Scalar, aten.pow.Tensor_Tensor, aten.pow.Scalar)
_map(_sign, aten.sign.default, aten.sgn.default)
_map(tw.atan2, aten.atan2.default)
_map(tw.maximum, aten.maximum.default)
_map(tw.minimum, aten.minimum.default)
_map(lambda x: tw.maximum(x, 0), aten.relu.default)
_map(lambda x: x * tw.sigmoid(x), aten.silu.default)
_map(_gelu, aten.gelu.default)
_map(tw.maximum, aten.clamp_min.default)
_map(tw.minimum, aten.clamp_max.default)
_map(tw.where, aten.where.self, conditions=1)


@_lowers(aten._to_copy.default, prims.convert_element_type.default, aten.clone.default, aten.lift_fresh_copy.default)
def _copy(result: Result, x: Tensor, *_: object, **options: Any) -> Tensor:
    if options.get("pin_memory"):
        _refuse("it pins memory")
    return ops.cast(x, result.dtype)


def _filled(result: Result, value: Any) -> Tensor:
    return tw.compute(result.shape, lambda *_: tw.cast(value, result.dtype))


_lowers(aten.full.default, kind=MOVES)(lambda result, _, value, **__: _filled(result, value))
_lowers(aten.scalar_tensor.default, kind=MOVES)(lambda result, value, **_: _filled(result, value))
_lowers(aten.zeros.default, kind=MOVES)(lambda result, *_, **__: _filled(result, 0))
_lowers(aten.ones.default, kind=MOVES)(lambda result, *_, **__: _filled(result, 1))
_lowers(aten.full_like.default)(lambda result, _, value, **__: _filled(result, value))
_lowers(aten.zeros_like.default)(lambda result, *_, **__: _filled(result, 0))
_lowers(aten.ones_like.default)(lambda result, *_, **__: _filled(result, 1))


@_lowers(aten.arange.default, aten.arange.start, aten.arange.start_step, kind=MOVES)
def _arange(result: Result, *bounds: Any, **_: object) -> Tensor:
    start, step = bounds[0] if len(bounds) > 1 else 0, bounds[2] if len(bounds) > 2 else 1
    if not isinstance(start + step, int):
        _refuse("its bounds are not integers")
    return tw.compute(result.shape, lambda i: tw.cast(start + i * step, result.dtype))


@_lowers(
    aten.view.default,
    aten._unsafe_view.default,
    aten.unsqueeze.default,
    aten.squeeze.default,
    aten.squeeze.dim,
    aten.squeeze.dims,
    aten.alias.default,
    aten.detach.default,
    kind=MOVES,
)
def _reshape(result: Result, x: Tensor, *_: object) -> Tensor:
    return x if x.shape == result.shape else ops.reshape(x, result.shape)


_lowers(aten.expand.default, kind=MOVES)(lambda result, x, *_, **__: ops.broadcast_to(x, result.shape))
_lowers(aten.permute.default, kind=MOVES)(lambda _, x, order: ops.transpose(x, order))
_lowers(aten.t.default, kind=MOVES)(lambda _, x: ops.transpose(x))


@_lowers(aten.transpose.int, kind=MOVES)
def _transpose(result: Result, x: Tensor, first: int, second: int) -> Tensor:
    order = list(range(x.ndim))
    if order:
        order[first], order[second] = order[second], order[first]
    return ops.transpose(x, order)


@_lowers(aten.slice.Tensor, kind=MOVES)
def _slice(result: Result, x: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Tensor:
    return ops.slice(x, dim, start, end, step)


@_lowers(aten.select.int, kind=MOVES)
def _select(result: Result, x: Tensor, dim: int, index: int) -> Tensor:
    return ops.reshape(ops.slice(x, dim, index, index + 1 or None), result.shape)


@_lowers(aten.cat.default)
def _cat(result: Result, parts: Sequence[Tensor], dim: int = 0) -> Tensor:
    # PyTorch lets an empty vector stand for nothing at any rank.
    kept = [part for part in parts if part.ndim == len(result.shape)]
    return ops.concat([_converted(part, result.dtype) for part in kept], dim)


@_lowers(aten.constant_pad_nd.default)
def _pad(result: Result, x: Tensor, pads: Sequence[int], value: Any = 0) -> Tensor:
    pairs = list(zip(pads[::2], pads[1::2], strict=True))[::-1]
    return ops.pad(x, [(0, 0)] * (x.ndim - len(pairs)) + pairs, value=tw.cast(value, result.dtype))


def _converted(x: Tensor, dtype: str) -> Tensor:
    return x if x.dtype == dtype else ops.cast(x, dtype)


def _reduction(function: Callable[..., Tensor], *targets: Any, dtype: str | None = None) -> None:
    def lowering(result: Result, x: Tensor, dim: Any = None, keepdim: bool = False, **_: object) -> Tensor:
        axes = None if dim is None or dim == [] or x.ndim == 0 else dim
        return function(_converted(x, dtype or result.dtype), axes, keepdims=keepdim)

    _lowers(*targets)(lowering)


_reduction(ops.sum, aten.sum.default, aten.sum.dim_IntList)
_reduction(ops.mean, aten.mean.default, aten.mean.dim)
_reduction(ops.prod, aten.prod.default, aten.prod.dim_int)
_reduction(ops.max, aten.amax.default, aten.max.default)
_reduction(ops.min, aten.amin.default, aten.min.default)
_reduction(ops.max, aten.any.default, aten.any.dim, dtype="bool")
_reduction(ops.min, aten.all.default, aten.all.dim, dtype="bool")


def _position(function: Callable[..., Tensor], target: Any) -> None:
    def lowering(result: Result, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        along = ops.reshape(x, (math.prod(x.shape),)) if dim is None else x
        return ops.reshape(function(along, dim or 0), result.shape)

    _lowers(target)(lowering)


_position(ops.argmax, aten.argmax.default)
_position(ops.argmin, aten.argmin.default)
_lowers(aten._softmax.default)(lambda result, x, dim, _: ops.softmax(_converted(x, result.dtype), dim))
_lowers(aten._log_softmax.default)(lambda result, x, dim, _: ops.log_softmax(_converted(x, result.dtype), dim))
_lowers(aten.mm.default, aten.bmm.default, aten.mv.default, aten.dot.default, kind=PRODUCTS)(
    lambda _, a, b: ops.matmul(a, b)
)


@_lowers(aten.addmm.default, aten.baddbmm.default, kind=PRODUCTS)
def _add_product(result: Result, bias: Tensor, a: Tensor, b: Tensor, beta: Any = 1, alpha: Any = 1) -> Tensor:
    if not _is_float(result.dtype):
        beta, alpha = int(beta), int(alpha)
    if beta == 0:
        return ops.elementwise(lambda product: _scaled(product, alpha), ops.matmul(a, b))
    return ops.elementwise(lambda total, term: _scaled(total, alpha) + _scaled(term, beta), ops.matmul(a, b), bias)


@_lowers(aten.convolution.default, kind=PRODUCTS)
def _convolution(result: Result, x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
    strides, pads, dilations, is_transposed, _, groups = settings
    if is_transposed:
        _refuse("it is transposed")
    strides, pads, dilations = (each[0] if len(each) == 1 else each for each in (strides, pads, dilations))
    sums = ops.conv(x, weight, strides=strides, pads=pads, dilations=dilations, groups=groups)
    return sums if bias is None else ops.add(sums, ops.reshape(bias, (*bias.shape, *[1] * (x.ndim - 2))))


@_lowers(aten.avg_pool2d.default)
def _average_pool(
    result: Result,
    x: Tensor,
    size: Any,
    stride: Any = (),
    padding: Any = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    if ceil_mode or divisor_override is not None:
        _refuse("it rounds its size up or has a divisor of its own")
    size, stride, padding = _pairs(size, stride or size, padding)
    return ops.average_pool(x, size, strides=stride, pads=padding, counts_pads=count_include_pad)


def _pairs(*settings: Any) -> list[list[int]]:
    return [list(each) * (2 // len(each)) for each in settings]


# The next ones have several results, of which these give the first.


@_lowers(aten.max_pool2d_with_indices.default)
def _max_pool(
    result: Result,
    x: Tensor,
    size: Any,
    stride: Any = (),
    padding: Any = (0,),
    dilation: Any = (1,),
    ceil: bool = False,
) -> Tensor:
    if ceil:
        _refuse("it rounds its size up")
    size, stride, padding, dilation = _pairs(size, stride or size, padding, dilation)
    return ops.max_pool(x, size, strides=stride, pads=padding, dilations=dilation)


@_lowers(
    aten._scaled_dot_product_flash_attention_for_cpu.default,
    aten._scaled_dot_product_flash_attention.default,
    kind=PRODUCTS,
)
def _attention(
    result: Result,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: float = 0,
    causal: bool = False,
    *_: object,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> Tensor:
    if dropout or attn_mask is not None:
        # PyTorch gives 0 for a row that is all masked, and a softmax gives NaN.
        _refuse("it has dropout or a mask")
    if causal and query.shape[-2] != key.shape[-2]:
        _refuse("it is causal over unequal lengths")
    return ops.attention(query, key, value, causal=causal, scale=scale)


def _require_host(result: Result) -> None:
    if result.is_on_gpu:
        _refuse("checking its indices would make the host wait for the GPU")


# Not by `ops.gather`, which takes a negative index that PyTorch refuses.


@_lowers(aten.embedding.default)
def _embedding(result: Result, table: Tensor, indices: Tensor, *_: object) -> Tensor:
    _require_host(result)
    return tw.compute(result.shape, lambda *at: table[indices[at[:-1]], at[-1]])


@_lowers(aten.gather.default)
def _gather(result: Result, x: Tensor, dim: int, indices: Tensor, **_: object) -> Tensor:
    _require_host(result)
    axis = dim % max(x.ndim, 1)
    return tw.compute(result.shape, lambda *at: x[(*at[:axis], indices[at], *at[axis + 1 :])])
