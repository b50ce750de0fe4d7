"""TVM's MetaSchedule on the same matmul. Tilewright then gets a tenth of the time that it took."""

import os
from functools import partial
from time import perf_counter

import numpy as np

from ..compilers.definitions import matmul
from ..launch import set_pool_sizes
from ..problem import Checker, in_float64
from ..results import BenchmarkError
from ..tables import duration, verdict
from ..timing import OURS, race
from .cases import PACE

_TIME_SHARE = 0.1


def compare_with_tvm(trials: int) -> None:
    cores = len(os.sched_getaffinity(0))
    set_pool_sizes(cores)
    from ..compilers.tvm_peers import peer, tvm

    a, b = PACE.arguments()
    start = perf_counter()
    theirs = peer(matmul, (a, b), {}, cores, trials)
    their_seconds = perf_counter() - start
    ours = PACE.compile()
    tuning = ours.tune(a, b, budget=0.9 * _TIME_SHARE * their_seconds, progress=False)

    product = ours(a, b)
    times = race({OURS: partial(ours, a, b), "TVM": theirs.call}, 3)
    checker = Checker(in_float64(np.matmul, a, b), exact=False)
    for name, result in {OURS: product, "TVM": theirs.to_array(theirs.call())}.items():
        if mismatch := checker.mismatch(result):
            raise BenchmarkError(f"{name} {mismatch}")
    print(f"TVM {tvm.__version__}: {trials} trials in {their_seconds:.0f} s, and then {duration(times['TVM'])} a call")
    print(f"Tilewright: {tuning.trials} trials in {tuning.seconds:.1f} s, and then {duration(times[OURS])} a call")
    ratio = times["TVM"] / times[OURS]
    is_met = ratio > 1 and tuning.seconds <= _TIME_SHARE * their_seconds
    print(f"{PACE.name}: {ratio:.2f}x in {tuning.seconds / their_seconds:.2f} of the time: {verdict(is_met)}")
