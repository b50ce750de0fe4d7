"""Task graphs on the stand-in driver, which counts its calls. test_cuda_driver.py gives these their own process."""

import os

import numpy as np
import pytest
from gpu_kernels import refusal
from graphs import random_graphs
from graphs.kernels import mix, mixed, numbers
from graphs.on_cuda import *  # noqa: F403
from graphs.on_cuda import time_loop
from libraries import calls, free_bytes

import tilewright as tw

LAUNCHES = "cuLaunchKernel", "cuGraphLaunch", "cuGraphInstantiateWithFlags"
ALLOCATIONS = "cuMemAlloc", "cuMemAllocFromPoolAsync"


def counted(functions, action):
    before = [calls(function) for function in functions]
    action()
    return [calls(function) - count for function, count in zip(functions, before, strict=True)]


def test_a_warm_run_is_replays_alone():
    graph = time_loop(numbers(), 1000)
    assert counted(LAUNCHES + ALLOCATIONS, graph.warm_up) == [0, 0, 0, 0, 3]
    for _ in range(2):
        assert counted(ALLOCATIONS, graph.run) == [0, 0]
    assert counted(LAUNCHES + ALLOCATIONS, graph.run) == [0, 6, 0, 0, 0]
    assert counted(LAUNCHES, graph.profile) == [1000, 0, 0]


def test_a_scalar_that_always_changes_costs_no_recordings():
    graph = time_loop(numbers(), 4)
    for k in range(30):
        graph.bind("k", k)
        assert counted(LAUNCHES, graph.run) == [4, 0, 0]


def test_two_gpus():
    assert sum(random_graphs.check(seed, ["cuda", "cuda:1", "cpu"]) for seed in range(20)) > 80


def test_a_graph_gives_everything_back():
    time_loop(numbers(), 1).run()
    free = free_bytes()
    graph = time_loop(numbers(), 600)
    graph.run()
    assert free_bytes() < free
    del graph
    assert free_bytes() == free
    assert calls("cuGraphInstantiateWithFlags") == calls("cuGraphDestroy") == calls("cuGraphExecDestroy") > 0


def test_too_little_memory_names_the_buffer_and_can_be_mended():
    graph = tw.Graph("cuda")
    graph.bind("a", np.zeros(10 << 20, np.int32))
    graph.task(mix, "a", "a", 1, out="b")
    launches = calls("cuLaunchKernel")
    error = refusal(graph.run)
    assert (error.code, calls("cuLaunchKernel")) == ("resources", launches)
    assert "40 MiB on cuda:0 for the buffer 'b' of task 'mix'" in error.message
    graph.bind("a", numbers())
    graph.run()
    assert graph.read("b").tolist() == mixed(numbers(), numbers(), 1).tolist()


@pytest.mark.parametrize("function", ["cuStreamBeginCapture", "cuLaunchKernel", *LAUNCHES[1:]])
def test_a_failed_capture_loses_nothing(function, monkeypatch):
    u = numbers()
    graph = time_loop(u, 4)
    graph.run()
    graph.bind("steps", 6)
    graph.run()
    monkeypatch.setenv("STAND_IN_FAULT", f"{function}=2")
    assert refusal(graph.run).code == "resources"
    monkeypatch.delenv("STAND_IN_FAULT")
    graph.run()
    assert u.tolist() == mixed(numbers(), numbers(), 1, times=16).tolist()


def test_a_failed_download_leaves_the_array_as_the_truth(monkeypatch):
    u = numbers()
    graph = time_loop(u, 3)
    monkeypatch.setenv("STAND_IN_FAULT", "cuMemcpyDtoHAsync=2")
    assert "get a buffer from the GPU" in refusal(graph.run).message
    monkeypatch.delenv("STAND_IN_FAULT")
    graph.run()
    assert u.tolist() == mixed(numbers(), numbers(), 1, times=3).tolist()


def test_a_forked_child_is_refused_and_can_drop_the_graph():
    graph = time_loop(numbers(), 600)
    graph.run()
    if (child := os.fork()) == 0:
        try:
            graph.run()
        except tw.Error as error:
            is_told = "fork" in error.message
        del graph
        os._exit(0 if is_told else 1)
    assert os.waitpid(child, 0)[1] == 0
