"""Starts the measuring process, and starts it again for the remaining rows after a fault, a crash or a hang."""

import contextlib
import multiprocessing
import os
import tempfile
from collections.abc import Callable, Collection, Iterator
from multiprocessing.connection import Connection
from time import monotonic

from ..results import BenchmarkError, Failure
from .results import Finding, Request, Setup

Measure = Callable[[Request, Collection[str]], Iterator[Finding]]

_SPAWN = multiprocessing.get_context("spawn")
_HANG_SECONDS = 90
# Each holds a CUDA context and one row's tensors.
_MOST_COMPILERS = 12


def _findings(request: Request, done: Collection[str]) -> Iterator[Finding]:
    from .measure import findings

    return findings(request, done)


def _fill_torch_cache(request: Request, share: int, shares: int) -> None:
    with contextlib.suppress(BenchmarkError):
        from .measure import fill_torch_cache

        fill_torch_cache(request, share, shares)


def _compile_peers(request: Request, deadline: float) -> None:
    """`torch.compile` takes seconds for each row, so all cores fill its cache before anything is timed."""
    shares = min(len(os.sched_getaffinity(0)), _MOST_COMPILERS)
    processes = [_SPAWN.Process(target=_fill_torch_cache, args=(request, share, shares)) for share in range(shares)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(max(deadline - monotonic(), 0))
        process.kill()
        process.join()


def _serve(measure: Measure, request: Request, done: Collection[str], connection: Connection) -> None:
    try:
        for finding in measure(request, done):
            connection.send(finding)
    except BenchmarkError as error:
        connection.send(error)


def _attempt(measure: Measure, request: Request, done: Collection[str], deadline: float) -> Iterator[Finding | str]:
    """The findings of one process, and then the reason if it did not end by its own choice."""
    receiver, sender = _SPAWN.Pipe(duplex=False)
    process = _SPAWN.Process(target=_serve, args=(measure, request, done, sender))
    process.start()
    sender.close()
    try:
        while receiver.poll(max(min(_HANG_SECONDS, deadline - monotonic()), 0)):
            message = receiver.recv()
            if isinstance(message, BenchmarkError):
                raise message
            yield message
        yield "the time ran out" if monotonic() >= deadline else f"no answer in {_HANG_SECONDS} s"
    except EOFError:
        process.join(_HANG_SECONDS)
        if process.exitcode != 0:
            yield f"the process ended with status {process.exitcode}"
    finally:
        process.kill()
        process.join()
        receiver.close()


def persist(measure: Measure, request: Request, deadline: float) -> Iterator[Finding]:
    """The set-up, and then a row or a failure for each of its names."""
    names: list[str] | None = None
    done: list[str] = []
    while names is None or (len(done) < len(names) and monotonic() < deadline):
        for finding in _attempt(measure, request, done, deadline):
            if isinstance(finding, Setup):
                if names is None:
                    names = finding.names
                    yield finding
            elif names is None:
                raise BenchmarkError(f"cannot start measuring: {finding}")
            elif len(done) < len(names):
                done.append(names[len(done)])
                yield Failure(done[-1], finding) if isinstance(finding, str) else finding
    yield from (Failure(name, "the time ran out") for name in names[len(done) :])


def measure_all(request: Request, seconds: float) -> Iterator[Finding]:
    """Yields each finding as it is made. Tilewright's cache and the CUDA driver's start empty."""
    start = monotonic()
    with tempfile.TemporaryDirectory(prefix="tilewright-benchmark-") as folder:
        os.environ.update(TILEWRIGHT_HOME=f"{folder}/home", CUDA_CACHE_PATH=f"{folder}/cuda")
        # A pool of its own would still be starting while the first rows are timed.
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
        if request.with_torch_compile:
            _compile_peers(request, start + seconds / 2)
        yield from persist(_findings, request, start + seconds)
