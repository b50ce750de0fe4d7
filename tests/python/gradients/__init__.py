"""Kernels to differentiate, with arguments. The tests with and without PyTorch share them."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

KERNELS = (Path(__file__).parent / "kernels.tw").read_text()
WORKLOADS = (Path(__file__).parents[3] / "benchmarks/workloads.tw").read_text()

WORKLOAD_ARGUMENTS = [
    ("matmul", "3x4 4x5"),
    ("dense_gelu", "3x4 4x5 5"),
    ("batch_matmul", "2x3x4 2x4x2"),
    ("conv2d", "2x4x5x2 3x2x2x3 PAD=1"),
    ("conv2d", "1x6x7x2 3x3x2x2 STRIDE=2 PAD=1"),
    ("depthwise", "1x7x6x2 3x3x2 STRIDE=2 PAD=1"),
    ("softmax", "3x5"),
    ("add_layernorm", "3x5 3x5 5 5"),
    ("transpose", "3x4"),
    ("scatter_add", "4x3 6<4 6x3"),
    ("attention", "1x2x4x3 1x2x4x3 1x2x4x3"),
    ("attention", "2x1x4x3 2x1x4x3 2x1x4x3 CAUSAL=1"),
    ("min_plus", "3x4 4x5"),
]


@dataclass(frozen=True)
class Case:
    text: str
    kernel: str
    layout: str  # as the comment at the top of kernels.tw explains

    def __str__(self):
        return "-".join([self.kernel, *(word for word in self.layout.split() if "=" in word)])

    @property
    def sizes(self):
        return {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", self.layout)}

    def arguments(self, seed=0):
        generator = np.random.default_rng(seed)
        arrays = []
        for word in self.layout.split():
            if "=" not in word:
                extents, _, limit = word.partition("<")
                shape = [int(extent) for extent in re.findall(r"\d+", extents)]
                arrays.append(generator.integers(int(limit), size=shape) if limit else generator.normal(size=shape))
        return arrays


WORKLOAD_CASES = [Case(WORKLOADS, kernel, layout) for kernel, layout in WORKLOAD_ARGUMENTS]
FEATURE_CASES = [Case(KERNELS, kernel, layout) for layout, kernel in re.findall(r"# (.*)\nkernel (\w+)", KERNELS)]
