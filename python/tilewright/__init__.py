"""Tilewright, a tensor compiler: write a kernel's maths, and call it on arrays."""

from tilewright._compile import compile, load
from tilewright._error import Error
from tilewright._graph import Graph, Profile, Transfers
from tilewright._jit import jit
from tilewright._native import Kernel, __version__
from tilewright._schedule import Schedule

__all__ = ["Error", "Graph", "Kernel", "Profile", "Schedule", "Transfers", "__version__", "compile", "jit", "load"]
