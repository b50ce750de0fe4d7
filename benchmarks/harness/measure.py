"""The measuring process: compiles, checks and times each selected row."""

import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np

from .libraries import describe, tilewright, torch
from .problem import Case, Checker, Contender
from .results import BenchmarkError, Failure, Finding, Overhead, Request, Row
from .suites import attention, variants, workloads
from .timing import OURS, race, wait_for_idle_pools

_SUITES = {"workloads": workloads.CASES, "variants": variants.CASES, "attention": attention.CASES}
_KERNEL_FOLDER = Path(__file__).resolve().parents[1]

_OVERHEAD = "overhead"
_TINY_KERNEL = "kernel add(A: f32[N], B: f32[N]) -> C { C[i] = A[i] + B[i] }"
# One tiny call is too short for the clock.
_TINY_CALLS = 1000


def _check(checker: Checker, contender: Contender, result: object) -> None:
    if mismatch := checker.mismatch(contender.to_array(result)):
        raise BenchmarkError(f"{contender.name} {mismatch}")


def _measure_row(case: Case, request: Request) -> Row:
    problem = case.build()
    checker = Checker(problem.expected, problem.exact)
    for peer in problem.peers:
        _check(checker, peer, peer.call())

    wait_for_idle_pools()
    start = perf_counter()
    source = _KERNEL_FOLDER / f"{case.source or request.suite}.tw"
    kernel = tilewright.load(source, kernel=case.kernel, target="cpu", threads=request.threads)
    ours = Contender(OURS, partial(kernel, *problem.arguments, **problem.sizes))
    first_result = ours.call()
    cold_seconds = perf_counter() - start
    _check(checker, ours, first_result)
    del first_result

    times = race({each.name: each.call for each in (ours, *problem.peers)}, request.seconds)
    # State left by earlier calls, such as a reused buffer, must not change the answer.
    _check(checker, ours, ours.call())
    seconds = times.pop(OURS)
    return Row(
        name=case.name,
        kernel=case.kernel,
        group=case.group,
        flops=problem.flops,
        bytes_moved=problem.bytes_moved,
        element_bytes=problem.expected.itemsize,
        seconds=seconds,
        peer_seconds=times,
        compile_seconds=max(cold_seconds - seconds, 0),
    )


def _measure_overhead(request: Request) -> Overhead:
    a, b = np.arange(8, dtype=np.float32), np.ones(8, np.float32)
    kernel = tilewright.compile(_TINY_KERNEL, threads=request.threads)
    _check(Checker(a + b, exact=True), Contender(OURS, kernel), kernel(a, b))
    timers = {
        name: timeit.Timer("add(a, b)", globals={"add": add, "a": a, "b": b})
        for name, add in ((OURS, kernel), ("numpy", np.add))
    }
    loops = {name: partial(timer.timeit, _TINY_CALLS) for name, timer in timers.items()}
    times = race(loops, request.seconds)
    return Overhead(times[OURS] / _TINY_CALLS, times["numpy"] / _TINY_CALLS)


def findings(request: Request) -> Iterator[Finding]:
    cases = _SUITES[request.suite]
    measurements: dict[str, Callable[[], Finding]] = {case.name: partial(_measure_row, case, request) for case in cases}
    measurements[_OVERHEAD] = partial(_measure_overhead, request)
    selected = list(filter(request.only.search, measurements))
    if not selected:
        names = "\n  ".join(measurements)
        raise BenchmarkError(f"no row matches '{request.only.pattern}'; the rows are:\n  {names}")

    torch.set_num_threads(request.threads)
    yield describe()
    with torch.inference_mode():
        for name in selected:
            try:
                yield measurements[name]()
            except (BenchmarkError, tilewright.Error) as error:
                yield Failure(name, str(error))
