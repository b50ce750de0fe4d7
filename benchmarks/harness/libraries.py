"""The libraries under test."""

import platform
import re
from pathlib import Path

import numpy as np

from .imports import load
from .results import Setup

# PyTorch comes first because it may need a newer C++ runtime than the others would load.
torch = load("torch")
functional = torch.nn.functional
onnx = load("onnx")
onnxruntime = load("onnxruntime")
threadpoolctl = load("threadpoolctl")
tilewright = load("tilewright")


def _first_match(pattern: str, text: str, otherwise: str) -> str:
    match = re.search(pattern, text)
    return match[1] if match else otherwise


def describe() -> Setup:
    cpu_info = Path("/proc/cpuinfo").read_text(encoding="utf-8")
    modules = (tilewright, torch, np, onnxruntime)
    loaded_blas = [
        f"{pool['internal_api']} {pool['version']} {pool.get('architecture') or ''}".strip()
        for pool in threadpoolctl.threadpool_info()
        if pool["user_api"] == "blas"
    ]
    return Setup(
        processor=_first_match(r"model name\s*: (.*)", cpu_info, platform.machine()),
        versions={module.__name__: str(getattr(module, "__version__", "?")) for module in modules},
        blas={
            "loaded": " and ".join(loaded_blas) or "unknown",
            "torch": _first_match(r"BLAS_INFO=(\w+)", torch.__config__.show(), "unknown"),
        },
    )
