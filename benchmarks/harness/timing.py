"""Times contenders in turns, so that a change in the machine's speed reaches them all."""

import gc
import operator
import resource
import statistics
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from time import perf_counter, sleep

Call = Callable[[], object]

OURS = "tilewright"
UNTUNED = "untuned"
_OUR_KERNELS = (OURS, UNTUNED)

_WARM_UP_SECONDS = 0.006
_MOST_WARM_UPS = 10
_STRAY_PAGE_FAULTS = 64
_BURST_SECONDS = 0.012
# Waking a pool and filling the caches is lost in a call this long.
_LONG_CALL_SECONDS = 0.05
_LONGEST_SPIN_SECONDS = 0.5
_LEAST_ROUNDS = 5
# A shorter race has shorter turns.
_FULL_RACE_SECONDS = 0.5


def _another_thread_is_running() -> bool:
    for task in Path("/proc/self/task").iterdir():
        if int(task.name) == threading.get_native_id():
            continue
        try:
            state = (task / "stat").read_bytes().rpartition(b")")[2].split()[0]
        except (FileNotFoundError, ProcessLookupError):
            continue
        if state == b"R":
            return True
    return False


def wait_for_idle_pools() -> None:
    """Thread states show a spinning pool at once; CPU time lags by a scheduler tick."""
    deadline = perf_counter() + _LONGEST_SPIN_SECONDS
    while _another_thread_is_running() and perf_counter() < deadline:
        sleep(0.0005)


def burst(call: Call, seconds: float) -> list[float]:
    """The time of each back-to-back call, freeing its result included. There is at least one."""
    times: list[float] = []
    deadline = perf_counter() + seconds
    while True:
        start = perf_counter()
        call()
        end = perf_counter()
        times.append(end - start)
        if end >= deadline:
            return times


def _page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def _take_turn(call: Call, share: float) -> float:
    wait_for_idle_pools()
    # The heap can grow for several calls before it reuses a freed result.
    for _ in range(_MOST_WARM_UPS):
        faults = _page_faults()
        first = burst(call, share * _WARM_UP_SECONDS)[0]
        if _page_faults() - faults <= _STRAY_PAGE_FAULTS:
            break
    if first >= _LONG_CALL_SECONDS:
        return first
    return statistics.median(burst(call, share * _BURST_SECONDS))


def still_in_the_running(turns: Mapping[str, list[float]], rounds: int) -> list[str]:
    """Tilewright, and the peers that may yet be the fastest. One round can be unlucky."""
    limit = 4 if rounds < 3 else 1.5
    best_peer = min(min(times) for name, times in turns.items() if name not in _OUR_KERNELS)
    return [name for name, times in turns.items() if name in _OUR_KERNELS or min(times) <= limit * best_peer]


def estimates(turns: Mapping[str, list[float]]) -> dict[str, float]:
    """One time for each contender, from its turns in round order.

    Ours is the lower quartile, since interference only adds time. A peer's is ours scaled by the
    median of their ratios within a round, which a change in the machine's speed leaves alone.
    """
    ours = turns[OURS]
    quartile = sorted(ours)[len(ours) // 4]
    finishers = {
        name: quartile * statistics.median(map(operator.truediv, times, ours))
        for name, times in turns.items()
        if len(times) == len(ours)
    }
    # A drop-out has too few rounds for a steady median, so it is placed behind the leading peer.
    leader = min((name for name in finishers if name not in _OUR_KERNELS), key=lambda name: min(turns[name]))
    scale = finishers[leader] / min(turns[leader])
    return {name: finishers.get(name, scale * min(times)) for name, times in turns.items()}


def race(
    calls: Mapping[str, Call],
    seconds: float,
    take_turn: Callable[[str, Call], float] | None = None,
    least_rounds: int = _LEAST_ROUNDS,
) -> dict[str, float]:
    """Each contender's seconds for one warm call, after rounds that last `seconds` in all."""
    turns: dict[str, list[float]] = {name: [] for name in calls}
    running = list(calls)
    share = min(seconds / _FULL_RACE_SECONDS, 1)
    rounds = 0
    deadline = perf_counter() + seconds
    gc.disable()
    try:
        while rounds < least_rounds or perf_counter() < deadline:
            for name in running:
                turns[name].append(take_turn(name, calls[name]) if take_turn else _take_turn(calls[name], share))
            rounds += 1
            running = still_in_the_running(turns, rounds)
            first = rounds % len(running)
            running = running[first:] + running[:first]
    finally:
        gc.enable()
    return estimates(turns)
