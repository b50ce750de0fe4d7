"""Checks and times one row. Each peer has a race of its own with `opencl`, so that the slow ones get turns too."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import perf_counter

import numpy as np

from ..imports import load
from ..loops.measure import Referee
from ..problem import Checker, Contender, in_float64
from ..results import BenchmarkError
from ..timing import OURS, Call, race
from .cases import LOOPS, MATMUL, Case
from .peers import Device

CPU = "cpu"

_LEAST_ROUNDS = 3


@dataclass(frozen=True)
class Row:
    group: str
    name: str
    seconds: float
    # For each peer, its time over that of `opencl`.
    ratios: dict[str, float]
    compile_seconds: float


def _check(checker: Checker, contender: Contender) -> None:
    if mismatch := checker.mismatch(contender.to_array(contender.call())):
        raise BenchmarkError(f"{contender.name} {mismatch}")


def measure(case: Case, target: str, device: Callable[[], Device], seconds: float) -> Row:
    arguments = case.arguments()
    values = list(arguments.values.values())

    def call_on(spelling: str) -> Call:
        return partial(
            load("tilewright").load(case.source, kernel=case.kernel, target=spelling), *values, **arguments.sizes
        )

    referee = Referee(arguments)
    start = perf_counter()
    ours = Contender(OURS, call_on(target))
    cold_seconds = perf_counter() - start + referee.time(ours.call)
    cpu = Contender(CPU, call_on(CPU))

    def checked_races(checker: Checker, peers: list[Contender]) -> list[dict[str, float]]:
        for peer in peers:
            _check(checker, peer)
        times = [race({OURS: ours.call, peer.name: peer.call}, seconds, least_rounds=_LEAST_ROUNDS) for peer in peers]
        # Last, since state left by earlier calls must not change the answer.
        _check(checker, ours)
        return times

    if case.group == LOOPS:
        referee.time(cpu.call)
        races = [race({CPU: cpu.call, OURS: ours.call}, seconds, referee.take_turn, _LEAST_ROUNDS)]
    elif case.group == MATMUL:
        with device().matmul_peers(*values) as peers:
            races = checked_races(Checker(in_float64(np.matmul, *values), exact=False), [cpu, *peers])
    else:
        races = checked_races(Checker(np.asarray(cpu.call()), exact=False), [cpu])
    ratios = {name: time / times[OURS] for times in races for name, time in times.items() if name != OURS}
    return Row(case.group, case.name, races[0][OURS], ratios, max(cold_seconds - races[0][OURS], 0))
