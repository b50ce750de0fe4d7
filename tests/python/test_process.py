"""Kernels among threads and forks, and the memory that they keep."""

import os
import resource
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

# NumPy would import this in the first thread to use it, and a `fork` meanwhile would leave it locked in the child.
from numpy.random import default_rng

import tilewright as tw

MATMUL = "kernel f(A: f32[M, K], B: f32[K, N]) -> Y { Y[i, j] = sum[k](A[i, k] * B[k, j]) }"
SCALE = "kernel f(a: f32, X: f32[N], R: size = 1) -> Y { Y[i] = a * X[i] + R }"

HAS_ASAN = "libasan" in Path("/proc/self/maps").read_text()
unsanitized = pytest.mark.skipif(HAS_ASAN, reason="AddressSanitizer holds on to freed memory")


def multiplies(kernel, size):
    a = default_rng(size).integers(-4, 4, (size, size)).astype(np.float32)
    return np.array_equal(kernel(a, a), np.einsum("ik,kj->ij", a, a))


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def run_python(code):
    prelude = f"import os, threading, numpy as np, tilewright as tw\nMATMUL = {MATMUL!r}\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(code)]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.strip()


def test_many_threads_call_one_kernel():
    kernel = tw.compile(MATMUL, threads=3)
    with ThreadPoolExecutor(6) as executor:
        assert all(executor.map(lambda size: multiplies(kernel, size), [130, 130, 7] * 20))


def test_a_call_releases_the_gil():
    # The kernel sees the flag change only if Python runs meanwhile. The interpreter reads it at every turn.
    source = """kernel f(inout F: i64[3], N: size) {
                  for i < N { F[0] = 1; if F[1] == 1 { F[2] = 1 } }
                  F[0] = 2
                }"""
    watch = tw.compile(source, target="interp")
    flags = np.zeros(3, np.int64)
    for turns in (10**6, 10**7, 10**8):
        flags[:] = 0
        caller = threading.Thread(target=watch, args=(flags,), kwargs={"N": turns})
        caller.start()
        while flags[0] == 0 and caller.is_alive():
            os.sched_yield()
        flags[1] = 1
        caller.join()
        if flags[2]:
            break
    assert flags[2] == 1


@pytest.mark.skipif(HAS_ASAN, reason="AddressSanitizer's own allocator can be left locked in the child of a fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fork_while_other_threads_call_and_compile():
    kernel = tw.compile(MATMUL, threads=2)
    stop = threading.Event()

    def keep_busy(step):
        size = 150
        while not stop.is_set():
            assert multiplies(kernel, size)
            size += step

    def child_status(size):
        child = os.fork()
        if child == 0:
            try:
                signal.alarm(60)
                os._exit(0 if multiplies(kernel, 150) and multiplies(kernel, size) else 1)
            finally:
                os._exit(2)
        return os.waitpid(child, 0)[1]

    with ThreadPoolExecutor(2) as executor:
        busy = [executor.submit(keep_busy, step) for step in (0, 1)]
        try:
            assert [child_status(size) for size in range(140, 144)] == [0] * 4
        finally:
            stop.set()
    assert [future.result() for future in busy] == [None, None]


def test_calls_import_nothing_that_a_fork_could_interrupt():
    code = """
        import sys
        class Foreign:
            def __dlpack__(self, **options): return a.__dlpack__(**options)
            def __dlpack_device__(self): return a.__dlpack_device__()
        a, before = np.ones((2, 2), np.float32), set(sys.modules)
        tw.compile(MATMUL)(a, Foreign())
        print(set(sys.modules) - before)
    """
    assert run_python(code) == "set()"


def test_threads_start_lazily_and_follow_the_request_or_the_mask():
    code = """
        def workers():
            names = [open(f"/proc/self/task/{task}/comm").read() for task in os.listdir("/proc/self/task")]
            return names.count("tilewright\\n")
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        a = np.ones((512, 512), np.float32)
        default, three = tw.compile(MATMUL), tw.compile(MATMUL, threads=3)
        default(a, a)
        print(default.threads, workers(), three(a, a).min(), workers())
    """
    assert run_python(code) == "1 0 512.0 2"


def test_the_process_exits_while_daemon_threads_call_and_compile():
    code = """
        kernel, started = tw.compile(MATMUL, threads=2), threading.Barrier(3)
        def spin(step):
            for turn in range(10**9):
                a = np.ones((100 + turn * step,) * 2, np.float32)
                kernel(a, a)
                if turn == 0:
                    started.wait()
        for step in (0, 1):
            threading.Thread(target=spin, args=(step,), daemon=True).start()
        started.wait()
        print("done")
    """
    assert run_python(code) == "done"


@unsanitized
def test_a_thread_with_a_small_stack_compiles_a_deep_kernel():
    code = """
        source = "kernel f(X: i32[N]) -> Y { Y[i] = X[i]" + " * X[i] + 1" * 900 + " }"
        def work():
            for target in ("interp", "cpu"):
                print(tw.compile(source, target=target)(np.ones(1, np.int32)))
        threading.stack_size(128 * 1024)
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    """
    assert run_python(code) == "[901]\n[901]"


@pytest.mark.skipif(HAS_ASAN, reason="AddressSanitizer needs larger stacks")
@pytest.mark.parametrize("way", ["by_kernel", "by_open_size", "by_loops", "by_graph", "by_model"])
def test_first_calls_at_once_on_small_stacks_and_then_in_a_child(way):
    code = f"""
        import sys
        from concurrent.futures import ThreadPoolExecutor
        sys.path.append({str(Path(__file__).parent)!r})
        from squarers import {way} as square
        together = threading.Barrier(4)
        def is_right(size):
            a = np.arange(size * size, dtype=np.float32).reshape(size, size) % 5
            return np.array_equal(square(a), np.einsum("ik,kj->ij", a, a))
        def first_call(size):
            together.wait()
            return is_right(size)
        threading.stack_size(128 * 1024)
        with ThreadPoolExecutor(4) as pool:
            print(*pool.map(first_call, [130, 130, 130, 7]), flush=True)
        if os.fork() == 0:
            print(is_right(130), is_right(131), flush=True)
            os._exit(0)
        print(os.wait()[1], is_right(130))
    """
    assert run_python(code).splitlines() == ["True True True True", "True True", "0 True"]


@unsanitized
def test_memory_stays_flat_over_calls():
    scale = tw.compile(SCALE)
    x, wrong = np.ones(100, np.float32), np.ones(100)
    references = sys.getrefcount(x)

    def call(count):
        for turn in range(count):
            scale(2.0, x, out=scale(1, x, R=2))
            if turn % 10 == 0:
                with pytest.raises(tw.Error):
                    scale(2.0, x, out=wrong)

    call(1000)
    before = resident_bytes()
    call(100_000)
    assert resident_bytes() - before < 1 << 20
    assert sys.getrefcount(x) == references


@unsanitized
def test_memory_stays_flat_over_compiles():
    x = np.ones(3, np.float32)

    def compile_for(values):
        for value in values:
            assert tw.compile(SCALE)(1, x, R=value)[0] == 1 + value

    compile_for(range(50))
    before = resident_bytes()
    compile_for(range(50, 1050))
    assert resident_bytes() - before < 2 << 20


def test_a_warm_call_with_a_large_result_faults_no_pages():
    scale = tw.compile(SCALE, threads=1)
    x = np.ones(8 << 20, np.float32)
    scale(2, x)
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    for _ in range(10):
        scale(2, x)
    # Fresh memory would take at least 16 huge pages a call.
    assert resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before < 80
