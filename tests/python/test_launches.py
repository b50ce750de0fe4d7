"""Parallel loops inside serial ones: they take no stack, and are made only where they pay."""

import subprocess
import sys
from pathlib import Path

import pytest

# In a process of its own, as an overflow would end it. One byte of stack for each turn would be too much.
ON_A_SMALL_STACK = """
import threading

import numpy as np

import tilewright as tw

kernel = tw.compile(
    '''kernel f(inout A: i64[N], inout B: i64[N], STEPS: size) {
      for t < STEPS {
        for i < N { B[i] = A[N - 1 - i] + t }
        for i < N { A[i] = B[i] }
      }
    }''',
    schedule="split B_update.i by 8 as halves\\ncache_read B_update.A as Copy\\nparallel halves",
    threads=2,
)
turns = 270_000
kernel(np.zeros(16, np.int64), np.zeros(16, np.int64), STEPS=turns)
values = np.arange(16)
threading.stack_size(256 << 10)
caller = threading.Thread(target=lambda: kernel(values, np.zeros(16, np.int64), STEPS=turns))
caller.start()
caller.join()
assert np.array_equal(values, np.arange(16) + turns * (turns - 1) // 2), values
"""

SIGNATURE = "kernel f(inout A: f32[N, N], inout B: f32[N, N], STEPS: size)"
# Each turn needs all of the turn before, so only the work inside one turn can be shared out.
TURNS = [
    "for i < N, j < N { B[i, j] = A[N - 1 - i, N - 1 - j] + 1 }; for i < N, j < N { A[i, j] = B[j, i] * 2 }",
    "for i < N, j < N { B[i, j] = sum[k](A[k, i] * A[k, j]) }; for i < N, j < N { A[i, j] = B[i, j] / N }",
    "for t % N <= i < N, j < N { B[i, j] = A[N - 1 - j, i] + 1 }; for i < N, j <= t % N { A[i, j] = B[i, j] }",
]


def test_a_parallel_loop_in_a_long_serial_one_runs_in_constant_stack():
    subprocess.run([sys.executable, "-c", ON_A_SMALL_STACK], check=True, timeout=600)


def most_tasks(command, turn, size):
    Path("f.tw").write_text(f"{SIGNATURE} {{ for t < STEPS {{ {turn} }} }}")
    report = command.json(
        "check", "f.tw", "--size", f"N={size},STEPS=270000", "--threads", "4", "--target", "cpu:x86-64-v3"
    )
    return max(launch["tasks"] for launch in report["launches"])


@pytest.mark.parametrize("turn", TURNS)
def test_many_small_turns_do_not_add_up_to_a_launch(turn, command):
    assert most_tasks(command, turn, 24) == 1


def test_a_triangle_that_stays_in_one_cache_is_not_shared_out(command):
    source = Path(__file__).parents[2] / "benchmarks" / "polybench.tw"
    assert "parallel" not in command.schedule(source, "--kernel", "durbin", "--size", "N=20000", "--threads", "4")


@pytest.mark.parametrize("turn", TURNS)
def test_a_large_turn_is_shared_out(turn, command):
    assert most_tasks(command, turn, 1000) >= 4
