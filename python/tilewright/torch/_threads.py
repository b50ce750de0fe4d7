"""Calls kernels on PyTorch's own threads. They spin for a while after each operator, and would take cores from ours."""

import os
from collections.abc import Callable
from typing import Any

import torch

from tilewright import _native

_team: Any = _native
if torch.backends.openmp.is_available():
    _team.borrow_team(os.fsencode(torch._C.__file__))

# Takes a kernel, its arguments and its sizes.
call: Callable[[_native.Kernel, tuple[Any, ...], dict[str, int]], Any] = _team.on_team
