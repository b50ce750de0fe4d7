"""Tilewright, a tensor compiler: write a kernel's maths, and call it on arrays."""

from tilewright._compile import compile, load
from tilewright._error import Error
from tilewright._native import Kernel, __version__

__all__ = ["Error", "Kernel", "__version__", "compile", "load"]
