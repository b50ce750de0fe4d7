"""Runs ONNX models: see docs/models.md."""

import importlib as _importlib
import typing as _typing

from tilewright.onnx._model import Model, Port, Profile, Step, Tuning, load

__all__ = ["Model", "Port", "Profile", "Step", "Tuning", "load"]

if _typing.TYPE_CHECKING:
    from tilewright.onnx import backend as backend
else:

    def __getattr__(name):
        # It alone needs the package onnx.
        if name == "backend":
            return _importlib.import_module("tilewright.onnx.backend")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
