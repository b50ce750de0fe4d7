"""Tilewright, a tensor compiler: write a kernel's maths, and call it on arrays."""

import typing as _typing

from tilewright import onnx, ops
from tilewright._builder import build, compute, placeholder, reduce_axis, scatter, size
from tilewright._compile import compile, load
from tilewright._error import Error
from tilewright._expr import Expr, Tensor
from tilewright._functions import (
    abs,
    argmax,
    argmin,
    atan2,
    cast,
    ceil,
    clamp,
    cos,
    erf,
    exp,
    expm1,
    floor,
    isinf,
    isnan,
    log,
    log1p,
    max,
    maximum,
    min,
    minimum,
    pow,
    prod,
    round,
    rsqrt,
    sigmoid,
    sin,
    sqrt,
    sum,
    tan,
    tanh,
    where,
)
from tilewright._gradient import gradient
from tilewright._graph import Graph, Profile, Transfers
from tilewright._jit import JitFunction, jit
from tilewright._native import Kernel, __version__
from tilewright._schedule import Schedule
from tilewright._tune import Trial, Tuning

__all__ = ["Error", "Graph", "Kernel", "Profile", "Schedule", "Transfers", "__version__", "compile", "jit", "load"]
__all__ += ["JitFunction", "Trial", "Tuning", "gradient", "onnx", "ops"]
__all__ += ["Expr", "Tensor", "build", "compute", "placeholder", "reduce_axis", "scatter", "size"]
__all__ += [
    "abs", "argmax", "argmin", "atan2", "cast", "ceil", "clamp", "cos", "erf", "exp", "expm1", "floor", "isinf",
    "isnan", "log", "log1p", "max", "maximum", "min", "minimum", "pow", "prod", "round", "rsqrt", "sigmoid", "sin",
    "sqrt", "sum", "tan", "tanh", "where",
]  # fmt: skip

if _typing.TYPE_CHECKING:
    from tilewright import torch as torch
else:

    def __getattr__(name):
        # PyTorch is optional, and takes seconds to import.
        if name == "torch":
            import tilewright.torch

            return tilewright.torch
        raise AttributeError(f"module 'tilewright' has no attribute {name!r}")
