"""Imports by name, so that type checking does not need the libraries under test."""

import importlib
from typing import Any

from .results import BenchmarkError


def load(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise BenchmarkError(f"cannot import {name} ({error}); docs/benchmarks.md says how to install it") from None
