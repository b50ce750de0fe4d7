"""The rows: matmul, which has peers on the device, then the other workloads and the plain loops."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ..loops import cases as loops
from ..problem import Array, Data

MATMUL, WORKLOADS, LOOPS = "matmul", "workloads", "loops"

_WORKLOADS_SOURCE = Path(__file__).resolve().parents[2] / "workloads.tw"

# M x N x K
_MATMULS = (
    (256, 256, 256),
    (512, 512, 512),
    (1024, 1024, 1024),
    (1021, 1031, 1019),
    (128, 1536, 384),
    (8, 2048, 1024),
    (4096, 10, 1024),
    (1024, 1024, 16),
)


@dataclass(frozen=True)
class Case:
    group: str
    kernel: str
    label: str
    # Deferred, so that a row which is not selected costs nothing.
    arguments: Callable[[], loops.Arguments]
    source: Path = _WORKLOADS_SOURCE

    @property
    def name(self) -> str:
        return f"{self.kernel} {self.label}".strip()


@dataclass(frozen=True)
class _Inputs:
    shapes: tuple[tuple[int, ...], ...]
    sizes: Mapping[str, int] = field(default_factory=dict)

    def __call__(self) -> loops.Arguments:
        data = Data()
        return _by_position([data.uniform(*shape) for shape in self.shapes], self.sizes)


def _by_position(arrays: list[Array], sizes: Mapping[str, int]) -> loops.Arguments:
    return loops.Arguments({str(position): array for position, array in enumerate(arrays)}, [], dict(sizes))


def _scattered(rows: int, columns: int, updates: int) -> loops.Arguments:
    data = Data()
    arrays = [data.uniform(rows, columns), data.integers(updates, end=rows), data.uniform(updates, columns)]
    return _by_position(arrays, {})


def _workload(kernel: str, *shapes: tuple[int, ...], **sizes: int) -> Case:
    label = " ".join(["x".join(map(str, shapes[0])), *(f"{name}={value}" for name, value in sizes.items())])
    return Case(WORKLOADS, kernel, label, _Inputs(shapes, sizes))


CASES = [
    *(Case(MATMUL, "matmul", f"{m}x{n}x{k}", _Inputs(((m, k), (k, n)))) for m, n, k in _MATMULS),
    _workload("batch_matmul", (8, 197, 197), (8, 197, 64)),
    _workload("dense_gelu", (128, 384), (384, 1536), (1536,)),
    _workload("conv2d", (1, 56, 56, 64), (3, 3, 64, 64), PAD=1),
    _workload("conv2d", (3, 29, 29, 37), (3, 3, 37, 53), PAD=1),
    _workload("depthwise", (8, 112, 112, 32), (3, 3, 32), PAD=1),
    _workload("softmax", (4096, 1024)),
    _workload("softmax", (65536, 10)),
    _workload("add_layernorm", (4096, 1024), (4096, 1024), (1024,), (1024,)),
    _workload("transpose", (2048, 2048)),
    _workload("transpose", (1021, 1031)),
    Case(WORKLOADS, "scatter_add", "16384x128", partial(_scattered, 16384, 128, 16384)),
    _workload("attention", *[(1, 12, 512, 64)] * 3),
    _workload("attention", *[(1, 8, 1024, 64)] * 3, CAUSAL=1),
    _workload("min_plus", (384, 384), (384, 384)),
    *(Case(LOOPS, case.kernel, "", case.arguments, loops.SOURCE) for case in loops.CASES),
]
