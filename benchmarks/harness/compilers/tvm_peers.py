"""TVM, tuned by its MetaSchedule."""

import logging
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..imports import load
from ..problem import Array, Contender
from ..results import BenchmarkError
from .definitions import Element, Shape, Tensor

tvm, te, tuner = load("tvm"), load("tvm.te"), load("tvm.s_tir.meta_schedule")


@dataclass(frozen=True)
class _Tensor:
    tensor: Any
    shape: Shape

    def __call__(self, *indices: Any) -> Any:
        return self.tensor[indices]


class _Dialect:
    def define(self, shape: Shape, element: Element) -> Tensor:
        return _Tensor(te.compute(shape, lambda *indices: element(*indices)), shape)

    def reduce(self, kind: str, shape: Shape, extents: Shape, term: Element) -> Tensor:
        axes = [te.reduce_axis((0, extent), name=f"k{at}") for at, extent in enumerate(extents)]
        return self.define(shape, lambda *indices: getattr(te, kind)(term(*indices, *axes), axis=axes))

    def apply(self, function: str, value: Any) -> Any:
        return getattr(te, function)(value)

    def pad(self, images: Tensor, width: int) -> Tensor:
        padded = load("tvm.topi").nn.pad(images.tensor, (0, width, width, 0))
        return _Tensor(padded, [int(extent) for extent in padded.shape])


def peer(
    define: Callable[..., Tensor], arguments: Sequence[Array], sizes: Mapping[str, int], threads: int, trials: int
) -> Contender:
    """It writes into the same result at every call."""
    inputs = [_Tensor(te.placeholder(x.shape, name=f"X{at}"), x.shape) for at, x in enumerate(arguments)]
    result = define(_Dialect(), *inputs, **sizes)
    function = te.create_prim_func([each.tensor for each in (*inputs, result)])
    processor = load("tvm.target.codegen").llvm_get_system_cpu()
    target = tvm.target.Target({"kind": "llvm", "mcpu": processor, "num-cores": threads})
    logging.disable(logging.INFO)
    with tempfile.TemporaryDirectory() as folder:
        records = tuner.tune_tir(function, target, folder, trials, num_tuning_cores=threads, seed=1)
        schedule = tuner.tir_integration.compile_tir(records, function, target)
    if schedule is None:
        raise BenchmarkError("TVM found no schedule")
    compiled = tvm.compile(schedule.mod, target)
    tensors = [tvm.runtime.tensor(x) for x in (*arguments, np.zeros(result.shape, np.float32))]
    return Contender("TVM", lambda: compiled(*tensors), lambda _: tensors[-1].numpy())
