"""The measuring process: compiles, checks and times each selected row."""

import os
import sys
import timeit
import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from .compilers.definitions import DEFINITIONS
from .libraries import describe, tilewright, torch
from .problem import Case, Checker, Contender, Problem
from .results import BenchmarkError, Failure, Finding, Overhead, Request, Row
from .suites import attention, sweep, variants, workloads
from .timing import OURS, UNTUNED, race, wait_for_idle_pools

_SUITES = {"workloads": workloads.CASES, "variants": variants.CASES, "attention": attention.CASES, "sweep": sweep.CASES}
_KERNEL_FOLDER = Path(__file__).resolve().parents[1]

_OVERHEAD = "overhead"
_TINY_KERNEL = "kernel add(A: f32[N], B: f32[N]) -> C { C[i] = A[i] + B[i] }"
# One tiny call is too short for the clock.
_TINY_CALLS = 1000


def _check(checker: Checker, contender: Contender, result: object) -> None:
    if mismatch := checker.mismatch(contender.to_array(result)):
        raise BenchmarkError(f"{contender.name} {mismatch}")


def _right_peers(checker: Checker, peers: list[Contender]) -> list[Contender]:
    """One may be less accurate at some shapes. If all are wrong, the fault is likelier in the expected result."""
    right, complaints = [], []
    for peer in peers:
        try:
            _check(checker, peer, peer.call())
            right.append(peer)
        except BenchmarkError as error:
            complaints.append(str(error))
            print(f"Left out: {error}", file=sys.stderr)
    if not right:
        raise BenchmarkError("; ".join(complaints))
    return right


def _compiled_peers(case: Case, problem: Problem, request: Request) -> Iterator[Contender]:
    define = DEFINITIONS.get(case.kernel) if request.suite in ("workloads", "sweep") else None
    if define and request.with_halide:
        from .compilers import halide_peers

        yield from halide_peers.peers(define, problem, request.threads)
    if define and request.tvm_trials:
        from .compilers import tvm_peers

        yield tvm_peers.peer(define, problem.arguments, problem.sizes, request.threads, request.tvm_trials)


def _load(case: Case, request: Request, **options: object) -> Any:
    source = _KERNEL_FOLDER / f"{case.source or request.suite}.tw"
    return tilewright.load(source, kernel=case.kernel, target="cpu", threads=request.threads, **options)


def _measure_row(case: Case, request: Request) -> Row:
    problem = case.build()
    checker = Checker(problem.expected, problem.exact)
    peers = _right_peers(checker, [*problem.peers, *_compiled_peers(case, problem, request)])

    wait_for_idle_pools()
    start = perf_counter()
    ours = [Contender(OURS, partial(_load(case, request), *problem.arguments, **problem.sizes))]
    first_result = ours[0].call()
    cold_seconds = perf_counter() - start
    _check(checker, ours[0], first_result)
    del first_result

    choice = {}
    if request.tuning_seconds:
        # Records of its own, or a later row would count as untuned and yet start from this one's choice.
        kernel = _load(case, request, records=Path(os.environ["TILEWRIGHT_HOME"]) / f"{uuid.uuid4()}.sqlite")
        choice = kernel.tune(*problem.arguments, **problem.sizes, budget=request.tuning_seconds, progress=False).choice
        ours = [Contender(OURS, partial(kernel, *problem.arguments, **problem.sizes)), replace(ours[0], name=UNTUNED)]

    times = race({each.name: each.call for each in (*ours, *peers)}, request.seconds)
    # State left by earlier calls, such as a reused buffer, must not change the answer.
    _check(checker, ours[0], ours[0].call())
    seconds, untuned_seconds = times.pop(OURS), times.pop(UNTUNED, None)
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
        untuned_seconds=untuned_seconds,
        choice=choice,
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
