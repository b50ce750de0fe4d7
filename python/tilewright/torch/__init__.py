"""Kernels as differentiable PyTorch operators, and a backend for `torch.compile`: see docs/torch.md."""

from importlib.util import find_spec as _find_spec

if _find_spec("torch") is None:
    raise ModuleNotFoundError("tilewright.torch needs PyTorch 2.11 or later: pip install torch", name="torch")

from tilewright.torch._backend import backend, report
from tilewright.torch._operator import op

__all__ = ["backend", "op", "report"]
