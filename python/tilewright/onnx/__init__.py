"""Runs ONNX models: see docs/models.md."""

from importlib import import_module
from types import ModuleType

from tilewright.onnx._model import Model, Port, Profile, Step, Tuning, load

__all__ = ["Model", "Port", "Profile", "Step", "Tuning", "load"]


def __getattr__(name: str) -> ModuleType:
    # It alone needs the package onnx.
    if name == "backend":
        return import_module("tilewright.onnx.backend")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
