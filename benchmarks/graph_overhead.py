"""Times what a task graph adds to its kernels, beside the plain way to do the same."""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
from harness.timing import OURS, race

import tilewright as tw

STEP = "kernel step(U: f32[N]) -> V { V[i] = U[i] + 1 }"
FIRST = "kernel first(U: f32[N]) -> S { S = U[0] }"
LARGE_BYTES = 64 << 20


def report(what: str, ours: Callable[[], object], peer_name: str, peer: Callable[[], object], count: int = 1) -> None:
    seconds = race({OURS: ours, peer_name: peer}, seconds=1)
    mine, theirs = seconds[OURS] / count, seconds[peer_name] / count
    print(f"{what}: {mine * 1e6:.4g} us; {peer_name}: {theirs * 1e6:.4g} us; {theirs / mine:.2f}x")


def time_loop(target: str, turns: int) -> None:
    step = tw.compile(STEP, target=target)
    u, v = np.zeros((2, 16), np.float32)
    graph = tw.Graph()
    graph.bind("u", u)
    with graph.repeat(turns, swap=("u", "v")):
        graph.task(step, "u", out="v")

    def calls() -> None:
        for _ in range(turns // 2):
            step(u, out=v)
            step(v, out=u)

    report(f"a task in a repeat on {target}", graph.run, "a call from Python", calls, turns)


def single_task() -> None:
    step = tw.compile(STEP)
    u, v = np.zeros((2, 16), np.float32)
    graph = tw.Graph()
    graph.bind("u", u)
    graph.bind("v", v)
    graph.task(step, "u", out="v")
    report("a run of one task on cpu", graph.run, "a call from Python", partial(step, u, out=v))


def unchanged_array(target: str) -> None:
    array = np.ones(LARGE_BYTES // 4, np.float32)
    graph = tw.Graph(target)
    graph.bind("u", array)
    graph.task(tw.compile(FIRST), "u", out="s")
    report("finding 64 MiB unchanged", graph.run, "numpy.copyto", partial(np.copyto, array.copy(), array))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="opencl", help="a device with memory of its own; default: opencl")
    target = parser.parse_args().target
    time_loop("cpu", 100_000)
    time_loop(target, 2000)
    single_task()
    unchanged_array(target)


if __name__ == "__main__":
    main()
