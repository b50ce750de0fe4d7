"""A mistake in a task graph is told before anything launches, and costs nothing that the graph had."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
from gpu_kernels import refusal
from graphs.kernels import N, add_to, double, mix, numbers, total

import tilewright as tw


@pytest.fixture
def graph():
    """It has one good task, which must not have run when a mistake is told."""
    graph, counter = tw.Graph(), numbers()
    graph.bind("alpha", numbers())
    graph.bind("counter", counter)
    graph.bind("long", np.zeros(N + 1, np.int32))
    graph.bind("real", np.zeros(N, np.float32))
    graph.bind("k", 1)
    graph.task(add_to, "alpha", "counter")
    yield graph
    assert counter.tolist() == numbers().tolist()


def repeat(graph, count, swap=(), *tasks):
    with graph.repeat(count, swap):
        for kernel, *arguments, out in tasks:
            graph.task(kernel, *arguments, out=out)


MISTAKES = [
    (lambda g: g.task(total, "alpah", out="s"), "name", "task 'total' reads 'alpah', which", "did you mean 'alpha'"),
    (lambda g: g.task(add_to, "alpha", "new"), "name", "task 'add_to#2' reads 'new'", "bind it first"),
    (lambda g: g.task(mix, "alpha", "long", 1, out="c"), "shape", "task 'mix' (A = 'alpha', B = 'long')"),
    (lambda g: g.task(total, "real", out="s", name="sum"), "type", "task 'sum' (A = 'real')", "takes i32"),
    (lambda g: g.task(mix, "alpha", "alpha", 1, out="long"), "shape", "is i32[6], but the buffer 'long' is i32[7]"),
    (lambda g: g.task(mix, "alpha", "alpha", 1, out="real"), "type", "the buffer 'real' is f32[6]"),
    (lambda g: g.task(total, "alpha", out="k"), "type", "'k', which is bound to a number"),
    (lambda g: g.task(total, "k", out="s"), "shape", "(A = 'k')", "a number"),
    (lambda g: g.task(mix, "alpha", "alpha", 1.5, out="c"), "type", "'k' takes i32"),
    (lambda g: g.task(mix, "alpha", "alpha", 2**40, out="c"), "type", "cannot hold"),
    (lambda g: g.task(mix, "alpha", "alpha", 2**70, out="c"), "type", "64 bits"),
    (lambda g: g.task(mix, "alpha", out="c"), "type", "task 'mix'", "takes 3 arguments"),
    (lambda g: g.task(total, "alpha"), "type", "has 1 result", "name a buffer"),
    (lambda g: g.task(total, "alpha", out="s", Q=1), "name", "task 'total'", "'Q'"),
    (lambda g: g.task(total, "alpha", out="s", device="cpu"), "type", "'device'", "target="),
    (lambda g: g.task(total, numbers(), out="s"), "type", "argument 1 of task 'total'", "bind(name, array)"),
    (lambda g: g.task(total, None, out="s"), "type", "NoneType"),
    (lambda g: g.task(total, "alpha", out=numbers()), "type", "'out' must be a str"),
    (lambda g: g.task(double, "alpha", out=("y", "y")), "shape", "'y' is written, and is passed twice"),
    (lambda g: g.task(add_to, "alpha", "alpha"), "shape", "'alpha' is written, and is passed twice"),
    (lambda g: g.task(len, "alpha"), "type", "takes a kernel", "jit"),
    (lambda g: g.task(total, "alpha", out="s", target="gpu"), "device", "task 'total'", "no target 'gpu'"),
    (lambda g: g.task(total, "alpha", out="s", target="opencl:99"), "device", "task 'total'", "opencl:99"),
    (lambda g: g.task(total, "alpha", out="s", target=[]), "type", "empty"),
    (lambda g: g.task(total, "alpha", out="a\nb"), "name", "control character"),
    (lambda g: g.bind("", 1), "name", "empty"),
    (lambda g: g.bind(numbers(), "a"), "type", "'name' must be a str"),
    (lambda g: g.bind("a", [1, 2]), "type", "'a' takes an array or a number, not list"),
    (lambda g: g.bind("a", np.zeros(2, complex)), "type", "complex128"),
    (lambda g: g.constant("a", 1), "type", "'a' takes an array"),
    (lambda g: g.keep("nothing"), "name", "cannot keep 'nothing'"),
    (lambda g: g.read("countre"), "name", "did you mean 'counter'"),
    (lambda g: g.read("k"), "type", "number"),
    (lambda g: repeat(g, -1), "limit", "not -1"),
    (lambda g: repeat(g, 2.0), "type", "must be an integer"),
    (lambda g: repeat(g, None), "type", "the count of a repeat"),
    (lambda g: repeat(g, "steps"), "name", "'steps', the count of a repeat"),
    (lambda g: repeat(g, 2, ("alpha", "long")), "shape", "'alpha', which is i32[6], with 'long', which is i32[7]"),
    (lambda g: repeat(g, 2, ("alpha", "real")), "type", "'real', which is f32[6]"),
    (lambda g: repeat(g, 2, ("alpha", "alpha")), "name", "with itself"),
    (lambda g: repeat(g, 2, ("alpha", "k")), "type", "number"),
    (lambda g: repeat(g, 2, "uv"), "type", "two names"),
    (lambda g: repeat(g, 2, ("a", "b", "c")), "type", "rotate"),
    (lambda g: repeat(g, 2, ("alpha", "w"), (mix, "alpha", "alpha", 1, "v")), "name", "swaps 'w'"),
    (lambda g: repeat(g, 2, (), (total, "alpha", "s"), (total, "missing", "t")), "name", "reads 'missing'"),
    (copy.copy, "unsupported", "cannot be pickled"),
]


@pytest.mark.parametrize("mistake", MISTAKES, ids=[mistake[2] for mistake in MISTAKES])
def test_a_mistake_is_told_at_its_line_and_leaves_the_graph_as_it_was(graph, mistake):
    action, code, *phrases = mistake
    before = graph.plan()
    error = refusal(action, graph)
    assert error.code == code
    assert [phrase for phrase in phrases if phrase not in str(error)] == []
    assert graph.plan() == before


def test_a_missing_device_is_told_at_once():
    assert refusal(tw.Graph, "opencl:99").code == "device"


def test_a_repeat_that_may_not_write_a_buffer(graph):
    repeat(graph, "k", (), (mix, "alpha", "alpha", 1, "v"))
    graph.task(total, "v", out="s")
    graph.warm_up()
    graph.bind("k", 0)
    assert refusal(graph.run).message == "task 'total' would read 'v' before anything has written it"
    graph.bind("k", -2)
    assert refusal(graph.run).code == "limit"


def test_a_count_that_becomes_an_array_is_refused(graph):
    repeat(graph, "k", (), (mix, "alpha", "alpha", 1, "v"))
    graph.warm_up()
    graph.bind("k", np.array(2))
    assert "is not bound to a number" in refusal(graph.run).message


def test_a_repeat_must_be_entered_and_left(graph):
    with graph.repeat(2):
        assert "still open" in refusal(graph.run).message
    graph.repeat(5)
    assert "with graph.repeat" in refusal(graph.task, total, "alpha", out="s").hint
    graph.task(total, "alpha", out="s")


def test_repeats_nest_to_a_limit(graph):
    def nest():
        with graph.repeat(2):
            nest()

    assert refusal(nest).code == "limit"


def test_arrays_that_are_written_must_be_writable_and_apart(graph):
    whole = np.zeros(2 * N, np.int32)
    graph.bind("a", whole[:N])
    graph.task(mix, "a", "a", 1, out="b")
    for array, words in [
        (whole[1 : N + 1], "task 'mix': 'b' is written, and overlaps 'a'"),
        (np.broadcast_to(numbers(), N), "task 'mix': 'b' is written, but its array is read-only"),
        (np.lib.stride_tricks.as_strided(numbers(), strides=[0]), "task 'mix': 'b' is written, and overlaps itself"),
    ]:
        graph.bind("b", whole[N:])
        graph.warm_up()
        graph.bind("b", array)
        assert refusal(graph.run).message == refusal(graph.run).message == words
    graph.constant("b", numbers())
    assert "bound as a constant" in refusal(graph.run).message


def test_a_new_binding_that_does_not_fit_can_be_mended(graph):
    graph.task(mix, "alpha", "alpha", "k", out="c")
    graph.warm_up()
    for name, wrong, right in (
        ("alpha", numbers()[1:], numbers()),
        ("k", 2**31, 1),
        ("k", 0.5, 1),
        ("alpha", 1, numbers()),
    ):
        graph.bind(name, wrong)
        assert f"= '{name}'" in refusal(graph.run).message
        graph.bind(name, right)
        graph.warm_up()


def test_a_result_needs_a_run(graph):
    graph.task(total, "alpha", out="s")
    assert refusal(graph.read, "s").hint == "run the graph first"


def test_a_task_that_no_device_takes_gives_each_reason(graph):
    graph.task(total, "alpha", out="s", target=["cuda:99", "opencl:99"])
    error = refusal(graph.run)
    assert error.message == "task 'total': none of its devices takes it"
    assert "note: cuda:99: error[device]" in str(error)
    assert "note: opencl:99: error[device]" in str(error)


def test_too_little_memory_on_the_host(graph):
    graph.task(tw.compile("kernel huge(R: size) -> Y { Y[i < R] = 1.0 }"), out="y", R=2**45)
    for action in graph.run, graph.warm_up:
        error = refusal(action)
        assert error.code == "resources"
        assert "128 TiB of memory for the buffer 'y' of task 'huge'" in error.message


def test_buffers_that_fit_an_opencl_device_one_by_one_but_not_together(graph, command):
    device = next(device for device in command.json("devices")["devices"] if device["target"] == "opencl")
    Path("small.json").write_text(json.dumps(device | {"memory_bytes": 1 << 20, "max_buffer_bytes": 1 << 19}))
    ones = tw.compile("kernel ones(R: size = 100000) -> Y { Y[i < R] = 1.0 }", target="small.json")
    for name in "xyz":
        graph.task(ones, out=name)
    error = refusal(graph.run)
    assert error.code == "resources"
    assert "has 1 MiB of memory, and with the buffer 'z' of task 'ones#3' the graph needs 1.144 MiB" in error.message
