"""The stored form of pickled kernels, models and PyTorch operators: a kind, a version, and a recipe of plain values."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from tilewright._error import Error

_VERSION = 1

# The function that follows each kind of recipe. They are imported late, since PyTorch is optional.
_MAKERS = {
    "kernel": ("tilewright._compile", "_from_recipe"),
    "model": ("tilewright.onnx._model", "Model"),
    "operator": ("tilewright.torch._operator", "_from_recipe"),
}


def reduction(kind: str, recipe: tuple[object, ...]) -> tuple[Callable[..., Any], tuple[object, ...]]:
    """What `__reduce__` returns."""
    return restore, (kind, _VERSION, *recipe)


def restore(kind: str, version: int, *recipe: object) -> Any:
    """Pickles name this function, so it must stay here, and go on reading every version."""
    if version > _VERSION or kind not in _MAKERS:
        raise Error("unsupported", f"a later release of Tilewright saved this {kind}", hint="upgrade Tilewright")
    module, maker = _MAKERS[kind]
    return getattr(import_module(module), maker)(*recipe)
