"""PyTorch's element types, and the language's names for them."""

import torch

from tilewright._dlpack import _TYPE_NAMES

DTYPES: dict[str, torch.dtype] = {name: getattr(torch, long) for name, long in _TYPE_NAMES.items()}
NAMES: dict[torch.dtype, str] = {dtype: name for name, dtype in DTYPES.items()}
