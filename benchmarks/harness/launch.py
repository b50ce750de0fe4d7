"""Starts the measuring process, whose thread pools read their settings once, as they load."""

import multiprocessing
import os
import tempfile
from collections.abc import Iterator
from multiprocessing.connection import Connection

from .results import BenchmarkError, Failure, Finding, Request


def set_pool_sizes(threads: int) -> None:
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "HL_NUM_THREADS", "TVM_NUM_THREADS"):
        os.environ[name] = str(threads)
    # TVM's pool would pin the calling thread.
    os.environ.setdefault("TVM_BIND_THREADS", "0")


def _set_environment(threads: int, home: str) -> None:
    # These would override OpenBLAS's choice of kernels for the processor.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    set_pool_sizes(threads)
    os.environ["TILEWRIGHT_HOME"] = home
    # Idle pools spin for about 2 ms: they stay hot between calls, yet sleep soon after a turn.
    os.environ.setdefault("KMP_BLOCKTIME", "2")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "22")
    # Left alone, glibc moves these limits as it goes, and whether a fresh result costs page
    # faults would depend on the rows that ran before.
    os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(32 << 20))
    os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2000 << 20))


def _serve(request: Request, connection: Connection) -> None:
    try:
        from .measure import findings

        for finding in findings(request):
            connection.send(finding)
    except BenchmarkError as error:
        connection.send(error)


def measure_in_new_process(request: Request) -> Iterator[Finding]:
    """Yields each finding as it is made. The process starts with an empty code cache."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory(prefix="tilewright-benchmark-") as home, receiver:
        _set_environment(request.threads, home)
        process = context.Process(target=_serve, args=(request, sender), daemon=True)
        process.start()
        sender.close()
        while True:
            try:
                message = receiver.recv()
            except EOFError:
                break
            if isinstance(message, BenchmarkError):
                raise message
            yield message
        process.join()
    if process.exitcode != 0:
        yield Failure("the remaining rows", f"the process ended with status {process.exitcode}")
