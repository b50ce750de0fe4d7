"""Checks and times one kernel. All contenders work on the same arrays, which are restored before each call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import perf_counter

from ..imports import load
from ..problem import Checker
from ..results import BenchmarkError
from ..timing import OURS, Call, race, wait_for_idle_pools
from .cases import SOURCE, Arguments, Case
from .compilers import Compiler

# A peer's call can take seconds, and is then steady. Shorter calls are repeated within their turn.
_LEAST_ROUNDS = 1
_TURN_SECONDS = 0.15
_MOST_CALLS_IN_TURN = 3


@dataclass(frozen=True)
class Row:
    kernel: str
    sizes: str
    seconds: float
    peer_seconds: dict[str, float]
    compile_seconds: float
    # Why each peer that has no time did not build.
    absences: list[str]

    @property
    def ratio(self) -> float:
        """Above 1 when Tilewright is faster than every peer."""
        return min(self.peer_seconds.values()) / self.seconds


class Referee:
    """Times calls from the same start, and compares each contender's results with those of the first to run."""

    def __init__(self, arguments: Arguments) -> None:
        self._updated = {name: arguments.values[name] for name in arguments.updated}
        self._originals = {name: array.copy() for name, array in self._updated.items()}
        self._checkers: dict[str, Checker] = {}
        self._checked: set[str] = set()

    def time(self, call: Call) -> float:
        for name, array in self._updated.items():
            array[...] = self._originals[name]
        wait_for_idle_pools()
        start = perf_counter()
        call()
        return perf_counter() - start

    def check(self, contender: str) -> None:
        self._checked.add(contender)
        for name, array in self._updated.items():
            if name not in self._checkers:
                self._checkers[name] = Checker(array.copy(), exact=False)
            if mismatch := self._checkers[name].mismatch(array):
                raise BenchmarkError(f"in {name}, {contender} {mismatch}")

    def take_turn(self, contender: str, call: Call) -> float:
        times = [self.time(call)]
        while sum(times) < _TURN_SECONDS and len(times) < _MOST_CALLS_IN_TURN:
            times.append(self.time(call))
        if contender not in self._checked:
            self.check(contender)
        return min(times)


def _our_call(case: Case, arguments: Arguments, threads: int) -> tuple[Callable[[], object], float]:
    """Also gives the seconds that loading the kernel took."""
    tilewright = load("tilewright")
    start = perf_counter()
    kernel = tilewright.load(SOURCE, kernel=case.kernel, target="cpu", threads=threads)
    return partial(kernel, *arguments.values.values(), **arguments.sizes), perf_counter() - start


def measure(case: Case, peers: Sequence[Compiler], threads: int, seconds: float, folder: Path) -> Row:
    arguments = case.arguments()
    referee = Referee(arguments)
    calls: dict[str, Call] = {}
    absences = []
    for peer in peers:
        try:
            calls[peer.name] = peer.build(case, arguments.values.values(), folder)
        except BenchmarkError as error:
            absences.append(str(error))
    if not calls:
        raise BenchmarkError(absences[0])
    calls[OURS], load_seconds = _our_call(case, arguments, threads)
    cold_seconds = load_seconds + referee.time(calls[OURS])

    times = race(calls, seconds, referee.take_turn, _LEAST_ROUNDS)
    # State left by earlier calls, such as a reused buffer, must not change the answer.
    referee.time(calls[OURS])
    referee.check(OURS)
    ours = times.pop(OURS)
    return Row(case.kernel, case.label, ours, times, max(cold_seconds - ours, 0), absences)
