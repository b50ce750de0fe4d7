"""The calls that are tuned."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..imports import load
from ..problem import Array, Data

_WORKLOADS = Path(__file__).resolve().parents[2] / "workloads.tw"


@dataclass(frozen=True)
class Case:
    kernel: str
    shapes: list[tuple[int, ...]]
    sizes: dict[str, int] = field(default_factory=dict)
    template: str | None = None

    @property
    def name(self) -> str:
        shapes = dict.fromkeys("x".join(map(str, shape)) for shape in self.shapes[:2])
        return " ".join([self.kernel, *shapes])

    def arguments(self) -> list[Array]:
        data = Data()
        return [data.uniform(*shape) for shape in self.shapes]

    def compile(self, schedule: str | None = None, records: Path | None = None) -> Any:
        """Without `records`, it has an empty file of its own."""
        records = records or new_records()
        return load("tilewright").load(_WORKLOADS, self.kernel, schedule=schedule or self.template, records=records)


def new_records() -> Path:
    return Path(tempfile.mkdtemp(), "records")


PACE = Case("matmul", [(600, 600), (600, 600)])

GAINS = [
    PACE,
    Case("matmul", [(8, 1024), (1024, 2048)]),
    Case("matmul", [(4096, 1024), (1024, 10)]),
    Case("dense_gelu", [(128, 384), (384, 1536), (1536,)]),
    Case("conv2d", [(3, 29, 29, 37), (3, 3, 37, 53)], {"PAD": 1}),
    Case("depthwise", [(8, 112, 112, 32), (3, 3, 32)], {"PAD": 1}),
    Case("softmax", [(4096, 1024)]),
    Case("transpose", [(2048, 2048)]),
    Case("attention", [(1, 12, 512, 64)] * 3),
    Case("jacobi2d", [(1000, 1000)] * 2, {"STEPS": 10}),
]

# The recipes' defaults are often within 5% of the best, which `guided` would reach with its first trial. So these
# are templates, whose defaults are the first values.
STRATEGIES = [
    Case(
        "matmul",
        [(384, 384), (384, 384)],
        template="""
        choose width from 16 32 48 96 192 384
        choose depth from 8 16 32 64 128 192 384
        choose lanes from 2 4 8
        choose rows from 1 2 3 4 6 8 12
        choose vectors from 1 2 3 4
        choose steps from 1 2 4
        split C.j by $width as columns
        parallel columns
        split C.k by $depth as blocks
        vectorize C.j by $lanes
        unroll C.j by $vectors
        unroll C.i by $rows
        unroll C.k by $steps
        """,
    ),
    Case(
        "conv2d",
        [(1, 34, 34, 48), (3, 3, 48, 96)],
        template="""
        choose height from 1 2 4 8 16 32
        choose filters from 8 16 24 32 48 96
        choose lanes from 2 4 8
        choose pixels from 1 2 3 4 6 8
        choose vectors from 1 2 3 4
        choose steps from 1 2 4
        tile Y.p Y.f by $height $filters as rows group
        parallel rows group
        vectorize Y.f by $lanes
        unroll Y.f by $vectors
        unroll Y.q by $pixels
        unroll Y.c by $steps
        """,
    ),
    Case(
        "min_plus",
        [(256, 256), (256, 256)],
        template="""
        choose height from 4 8 16 32 64 128
        choose width from 8 16 32 64 128 256
        choose depth from 4 16 64 256
        choose lanes from 2 4 8
        choose rows from 1 2 3 4 6 8
        choose vectors from 1 2 3 4
        tile C.i C.j by $height $width as y x
        parallel y x
        split C.k by $depth as blocks
        vectorize C.j by $lanes
        unroll C.j by $vectors
        unroll C.i by $rows
        """,
    ),
]
