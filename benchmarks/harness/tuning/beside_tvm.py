"""TVM's MetaSchedule on the same matmul. Tilewright then gets a tenth of the time that it took."""

import logging
import os
import tempfile
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from ..imports import load
from ..problem import Checker, in_float64
from ..results import BenchmarkError
from ..tables import duration, verdict
from ..timing import OURS, race
from .cases import PACE

_TIME_SHARE = 0.1


def _tune_with_tvm(trials: int) -> Any:
    tvm, tuner = load("tvm"), load("tvm.s_tir.meta_schedule")
    te, cores = load("tvm.te"), len(os.sched_getaffinity(0))
    (m, k), (_, n) = PACE.shapes
    a, b, depth = te.placeholder((m, k), name="A"), te.placeholder((k, n), name="B"), te.reduce_axis((0, k), name="k")
    c = te.compute((m, n), lambda i, j: te.sum(a[i, depth] * b[depth, j], axis=depth), name="C")
    function = te.create_prim_func([a, b, c])
    processor = load("tvm.target.codegen").llvm_get_system_cpu()
    target = tvm.target.Target({"kind": "llvm", "mcpu": processor, "num-cores": cores})
    logging.disable(logging.INFO)
    records = tuner.tune_tir(function, target, tempfile.mkdtemp(), trials, num_tuning_cores=cores, seed=1)
    schedule = tuner.tir_integration.compile_tir(records, function, target)
    if schedule is None:
        raise BenchmarkError("TVM found no schedule")
    return tvm.compile(schedule.mod, target)


def compare_with_tvm(trials: int) -> None:
    os.environ["TVM_NUM_THREADS"] = str(len(os.sched_getaffinity(0)))
    # As for the other peers, its idle threads must not hold a core for long, nor its pool pin this thread.
    os.environ.setdefault("TVM_BIND_THREADS", "0")
    tvm = load("tvm")
    start = perf_counter()
    theirs = _tune_with_tvm(trials)
    their_seconds = perf_counter() - start
    a, b = PACE.arguments()
    ours = PACE.compile()
    tuning = ours.tune(a, b, budget=0.9 * _TIME_SHARE * their_seconds, progress=False)

    product = ours(a, b)
    tensors = [tvm.runtime.tensor(array) for array in (a, b, np.zeros_like(product))]
    times = race({OURS: partial(ours, a, b), "TVM": partial(theirs, *tensors)}, 3)
    checker = Checker(in_float64(np.matmul, a, b), exact=False)
    for name, result in {OURS: product, "TVM": tensors[2].numpy()}.items():
        if mismatch := checker.mismatch(result):
            raise BenchmarkError(f"{name} {mismatch}")
    print(f"TVM {tvm.__version__}: {trials} trials in {their_seconds:.0f} s, and then {duration(times['TVM'])} a call")
    print(f"Tilewright: {tuning.trials} trials in {tuning.seconds:.1f} s, and then {duration(times[OURS])} a call")
    ratio = times["TVM"] / times[OURS]
    is_met = ratio > 1 and tuning.seconds <= _TIME_SHARE * their_seconds
    print(f"{PACE.name}: {ratio:.2f}x in {tuning.seconds / their_seconds:.2f} of the time: {verdict(is_met)}")
