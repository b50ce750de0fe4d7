"""Verifies one kernel, and times it in turns with Numba's builds of the same function."""

import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from types import FunctionType
from typing import Any

import numpy as np

from ..imports import load
from ..results import BenchmarkError
from ..timing import OURS, race
from .cases import Case, Maker

# At this scale, plain Python takes a moment.
SMALL_SCALE = 0.035


@dataclass(frozen=True)
class Row:
    kernel: str
    seconds: float
    peer: str
    peer_seconds: float
    first_call_seconds: float
    peer_first_call_seconds: float

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


def outcome(function: Callable[..., Any], arguments: list[Any]) -> list[Any]:
    """The arrays after a call, and what it returns."""
    returned = function(*arguments)
    results = returned if isinstance(returned, tuple) else () if returned is None else (returned,)
    return [np.asarray(part) for part in (*(part for part in arguments if isinstance(part, np.ndarray)), *results)]


def verify(case: Case, found: list[Any], wanted: list[Any], reference: str) -> None:
    tolerance = 1e-4 if any(part.dtype == np.float32 for part in wanted) else 1e-10
    for ours, theirs in zip(found, wanted, strict=True):
        allowed = tolerance * (np.abs(theirs) + np.abs(theirs).mean()) if theirs.dtype.kind == "f" else 0
        strays = np.count_nonzero(~(np.abs(ours.astype(np.float64) - theirs) <= allowed))
        if strays > case.strays * theirs.size:
            raise BenchmarkError(f"{strays} of {theirs.size} elements differ from those of {reference}")


def numba_builds(function: Any) -> dict[str, Callable[..., Any]]:
    numba = load("numba")
    twin = FunctionType(function.__code__, function.__globals__ | {"prange": numba.prange})
    warnings.simplefilter("ignore", numba.NumbaPerformanceWarning)
    return {
        "parallel": numba.njit(twin, parallel=True),
        "parallel, fastmath": numba.njit(twin, parallel=True, fastmath=True),
    }


def measure(case: Case, threads: int, seconds: float) -> Row:
    contenders = {OURS: load("tilewright").jit(target="cpu", threads=threads)(case.function)}
    contenders |= numba_builds(case.function)
    outcomes, first_calls = {}, {}
    for name, function in contenders.items():
        arguments = case.arguments(Maker(1))
        start = perf_counter()
        outcomes[name] = outcome(function, arguments)
        first_calls[name] = perf_counter() - start
    verify(case, outcomes[OURS], outcomes["parallel"], "Numba")
    small = (outcome(function, case.arguments(Maker(SMALL_SCALE))) for function in (contenders[OURS], case.function))
    verify(case, next(small), next(small), "plain Python")

    # The same arrays for all, so that none is luckier in its alignment.
    times = race({name: functools.partial(function, *arguments) for name, function in contenders.items()}, seconds)
    peer = min((name for name in times if name != OURS), key=times.__getitem__)
    return Row(case.name, times[OURS], peer, times[peer], first_calls[OURS], first_calls[peer])
