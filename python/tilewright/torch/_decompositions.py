"""Operators that the backend takes as the simpler ones that make them up."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import get_decompositions

aten = torch.ops.aten

# PyTorch's own formulas, where every part has a lowering. Splitting any other would only slow PyTorch down.
_BY_PYTORCH = """
    _log_softmax_backward_data _native_batch_norm_legit_functional _native_batch_norm_legit_no_training
    _native_batch_norm_legit native_batch_norm
    _softmax_backward_data addcdiv addcmul binary_cross_entropy_with_logits elu elu_backward gelu_backward hardsigmoid
    hardsigmoid_backward hardswish hardswish_backward hardtanh hardtanh_backward leaky_relu leaky_relu_backward lerp
    masked_fill mish mse_loss mse_loss_backward native_batch_norm_backward native_dropout_backward native_group_norm
    native_group_norm_backward native_layer_norm native_layer_norm_backward new_full new_ones new_zeros rsub
    sigmoid_backward silu_backward softplus softplus_backward split split_with_sizes stack tanh_backward
    threshold_backward tril triu unbind
"""


def _variance_and_mean(x: torch.Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    if x.dim() == 0 or not x.is_floating_point():
        return NotImplemented
    axes = list(dim or range(x.dim()))
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    mean = wide.mean(axes, keepdim=True)
    degrees = torch.sym_max(math.prod(x.shape[axis] for axis in axes) - (1 if correction is None else correction), 0)
    deviation = wide - mean
    variance = (deviation * deviation).sum(axes, keepdim=keepdim) / degrees
    return variance.to(x.dtype), (mean if keepdim else mean.squeeze(axes)).to(x.dtype)


def _variance(x: torch.Tensor, *arguments: Any, **options: Any) -> Any:
    both = _variance_and_mean(x, *arguments, **options)
    return both if both is NotImplemented else both[0]


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table = dict(get_decompositions([getattr(aten, name) for name in _BY_PYTORCH.split()]))
    return table | {aten.var_mean.correction: _variance_and_mean, aten.var.correction: _variance}
