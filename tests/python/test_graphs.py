"""Task graphs: results, transfers and memory. A simulated GPU has memory of its own, as a real one does."""

import contextlib
import gc
import os
import re
import signal
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from gpu_kernels import AXPY, refusal
from graphs import random_graphs
from graphs.kernels import N, add_to, double, fold, gather, mix, mixed, moves, numbers, total

import tilewright as tw

GPU, OTHER_GPU = "cuda:sm_80+sim", "cuda:sm_75+sim"
EVERYWHERE = pytest.mark.parametrize("target", ["cpu", GPU, "opencl"])


def bound(target=None, **arrays):
    graph = tw.Graph(target)
    for name, array in arrays.items():
        graph.bind(name, array)
    return graph


def time_loop(target, count, u):
    graph = bound(target, u=u, b=numbers(), steps=count)
    with graph.repeat("steps", swap=("u", "v")):
        graph.task(mix, "u", "b", 1, out="v")
    return graph


@pytest.mark.parametrize("first", range(0, 300, 100))
@pytest.mark.slow
def test_random_graphs_agree_with_numpy_and_make_the_fewest_transfers(first):
    runs = [
        random_graphs.check(seed, ["cpu", "interp", GPU, OTHER_GPU, "opencl"]) for seed in range(first, first + 100)
    ]
    assert sum(runs) > 450


def test_a_chain_on_one_device_moves_only_its_ends():
    a, out = numbers(), numbers()
    graph = bound(GPU, a=a, out=out)
    graph.task(double, "a", out=("y", "z"))
    graph.task(fold, "y", out="f")
    graph.task(total, "z", out="sum")
    graph.task(mix, "f", "a", "sum", out="out")
    graph.run()
    assert out.tolist() == mixed(3 * a + 2, a, (a - 7).sum()).tolist()
    assert graph.transfers() == tw.Transfers(uploads=1, downloads=1, uploaded_bytes=4 * N, downloaded_bytes=4 * N)


def test_data_goes_between_devices_through_the_host_once():
    graph = bound(a=numbers())
    graph.task(mix, "a", "a", 0, out="b", target=GPU)
    for name, target in ("c", OTHER_GPU), ("d", "cpu"), ("e", "interp"), ("f", OTHER_GPU):
        graph.task(mix, "b", "b", 0, out=name, target=target)
    assert moves(graph) == (2, 1)


LAYOUTS = {
    "dense": lambda: np.zeros((2, 3000), np.int32),
    "rows": lambda: np.zeros((4, 3001), np.int32)[::2, 1:],
    "columns": lambda: np.zeros((3000, 2), np.int32).T,
    "reversed": lambda: np.zeros((2, 3000), np.int32)[::-1, ::-1],
    "big-endian": lambda: np.zeros((2, 3000), ">i4"),
    "unaligned": lambda: np.zeros(24001, np.uint8)[1:].view(np.int32).reshape(2, 3000),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_change_to_an_array_is_seen_and_nothing_else_is_uploaded(layout):
    y = LAYOUTS[layout]()
    read_only = y.view()
    read_only.flags.writeable = False
    graph = bound(GPU, y=read_only)
    graph.task(fold, "y", out="a")
    assert [moves(graph), moves(graph)] == [(1, 0), (0, 0)]
    for place in (0, 0), (1, 2999), (0, 2048), (1, 1000):
        y[place] += 1
        assert [moves(graph), moves(graph)] == [(1, 0), (0, 0)]
        assert graph.read("a").tolist() == (y[0] + 2 * y[1]).tolist()
    graph.bind("y", LAYOUTS[layout]())
    assert moves(graph) == (1, 0)
    graph.bind("y", LAYOUTS[layout]())
    assert moves(graph) == (0, 0)


def test_changes_are_told_by_bits():
    x = np.array([np.nan, 0], np.float32)
    graph = bound(GPU, x=x)
    graph.task(tw.compile("kernel invert(X: f32[N]) -> Y { Y[i] = 1 / X[i] }"), "x", out="y")
    assert [moves(graph), moves(graph)] == [(1, 0), (0, 0)]
    x[1] = -0.0
    graph.run()
    assert graph.read("y")[1] == -np.inf


def test_an_array_that_the_graph_writes_stays_on_its_device_until_the_host_changes_it():
    b = numbers()
    graph = bound(GPU, a=numbers(), b=b)
    graph.task(add_to, "a", "b")
    assert [moves(graph), moves(graph)] == [(2, 1), (0, 1)]
    assert b.tolist() == (31 * numbers()).tolist()
    for _ in range(2):
        b[:] = numbers()
        assert moves(graph) == (1, 1)
        assert b.tolist() == (6 * numbers()).tolist()


def test_a_constant_is_taken_again_only_when_it_is_named_again():
    a = numbers()
    graph = tw.Graph(GPU)
    graph.constant("a", a)
    graph.task(total, "a", out="sum")
    assert moves(graph) == (1, 0)
    assert [row.kind for row in graph.profile().rows] == ["task"]
    a += 1
    graph.constant("a", a)
    assert moves(graph) == (1, 0)
    assert graph.read("sum") == a.sum()


@EVERYWHERE
def test_a_kept_buffer_lasts_through_runs_and_new_plans(target):
    start = numbers()
    graph = bound(target, b=numbers(1))
    graph.keep("state", start)
    start[:] = 0
    graph.task(mix, "state", "b", 2, out="state")
    assert [moves(graph) for _ in range(3)] == [(0 if target == "cpu" else 2, 0), (0, 0), (0, 0)]
    graph.task(total, "state", out="sum", target="cpu")
    graph.run()
    assert graph.read("state").tolist() == mixed(numbers(), numbers(1), 2, times=4).tolist()
    assert not start.any()
    graph.keep("state", numbers(5))
    assert graph.read("state").tolist() == numbers(5).tolist()
    graph.run()
    assert graph.read("sum") == mixed(numbers(5), numbers(1), 2).sum()


def test_names_that_only_read_may_share_memory():
    whole = np.arange(N + 1, dtype=np.int32)
    graph = bound(GPU, a=whole[1:], b=whole[:-1])
    graph.task(mix, "a", "b", 0, out="c")
    graph.run()
    whole[0] = 50
    assert moves(graph) == (1, 0)
    assert graph.read("c").tolist() == mixed(whole[1:], whole[:-1], 0).tolist()


@EVERYWHERE
@pytest.mark.parametrize("count", [0, 1, 2, 7, 1000])
def test_a_time_loop_makes_one_upload_of_each_input_and_one_download(target, count):
    u = numbers(3)
    graph = time_loop(target, count, u)
    moved = int(target != "cpu" and count > 0)
    assert [moves(graph), moves(graph)] == [(2 * moved, moved), (0, moved)]
    assert u.tolist() == mixed(numbers(3), numbers(), 1, times=2 * count).tolist()


def test_a_plan_does_not_grow_with_its_counts():
    graph = bound(u=numbers())
    with graph.repeat(10**6), graph.repeat(10**9 + 1, swap=("u", "v")):
        graph.task(mix, "u", "u", 1, out="t", target=GPU)
        graph.task(mix, "t", "t", 1, out="v")
    assert f"a first run makes {10**15 + 10**6} uploads" in graph.plan()


def test_three_buffers_rotate():
    old, now = numbers(), numbers(1)
    graph = bound(old=old, now=now)
    with graph.repeat(5, swap=[("old", "now"), ("now", "new")]):
        graph.task(mix, "now", "old", 0, out="new")
    graph.run()
    expected = numbers(), numbers(1)
    for _ in range(5):
        expected = expected[1], mixed(expected[1], expected[0], 0)
    assert [old.tolist(), now.tolist()] == [each.tolist() for each in expected]


@EVERYWHERE
def test_scalars_change_without_compiling_or_uploading(target, tilewright_home):
    x = np.arange(4, dtype=np.float32)
    graph = bound(target, x=x, alpha=2)
    graph.task(tw.compile(AXPY), "alpha", "x", "x", out="z")
    graph.run()
    compiled = sorted(tilewright_home.rglob("*"))
    for alpha in 0.5, 3, np.float64(0.25), True:
        graph.bind("alpha", alpha)
        assert moves(graph) == (0, 0)
        assert graph.read("z").tolist() == (alpha * x + x).tolist()
    assert sorted(tilewright_home.rglob("*")) == compiled


def test_a_new_shape_or_type_gives_a_new_plan():
    graph = bound(x=numbers())
    graph.task(tw.compile("kernel scale<T>(X: T[N], s: T) -> Y { Y[i] = X[i] * s }"), "x", 3, out="y")
    for x in numbers(), np.ones(9, np.float64), np.ones(0, np.int8), np.ones(2, ml_dtypes.bfloat16):
        graph.bind("x", x)
        graph.run()
        assert (graph.read("y").dtype, graph.read("y").tolist()) == (x.dtype, (3 * x).tolist())


def test_an_array_that_no_task_uses_costs_no_new_plan():
    graph = bound(GPU, a=numbers(), spare=numbers())
    graph.task(total, "a", out="sum")
    graph.run()
    graph.bind("spare", np.zeros(2))
    graph.warm_up()
    assert graph.read("sum") == numbers().sum()
    assert moves(graph) == (0, 0)


@EVERYWHERE
def test_empty_buffers(target):
    graph = bound(target, u=numbers()[:0])
    with graph.repeat(3, swap=("u", "v")):
        graph.task(mix, "u", "u", 1, out="v")
    graph.task(total, "u", out="sum")
    graph.run()
    assert graph.read("sum") == 0


def test_sizes_go_by_name_even_where_an_option_has_theirs():
    graph = tw.Graph()
    graph.task(tw.compile("kernel ones(R: size, name: size) -> Y { Y[i < R, j < name] = 1 }"), out="y", R=2, name=3)
    graph.run()
    assert graph.read("y").shape == (2, 3)


def test_a_tasks_target_comes_before_its_kernels_and_that_before_the_graphs():
    own = tw.compile(total.source, target="interp")
    graph = bound(GPU, a=numbers())
    graph.task(total, "a", out="x")
    graph.task(own, "a", out="y")
    graph.task(own, "a", out="z", target="cpu")
    targets = {row.name: row.target for row in graph.profile().rows if row.kind == "task"}
    assert targets == {"total": GPU, "total#2": "interp", "total#3": "cpu"}


def test_intermediates_share_memory_unless_they_are_kept():
    graph = bound(t0=np.ones(256, np.int32))
    for step in range(8):
        graph.task(mix, f"t{step}", f"t{step}", 0, out=f"t{step + 1}")
    assert "memory: 2 KiB on host" in graph.plan()
    graph.run()
    assert "keep" in refusal(graph.read, "t3").hint
    graph.keep("t3")
    assert "memory: 3 KiB on host" in graph.plan()
    graph.run()
    assert (graph.read("t3")[0], graph.read("t8")[0]) == (4**3, 4**8)


@EVERYWHERE
@pytest.mark.parametrize("choices", [[], ["cpu"]])
def test_warming_up_and_trying_devices_change_no_data(target, choices):
    b = numbers()
    graph = bound([target, *choices], a=numbers(), b=b)
    graph.task(add_to, "a", "b")
    graph.warm_up()
    assert (b.tolist(), graph.transfers()) == (numbers().tolist(), tw.Transfers(0, 0, 0, 0))
    graph.run()
    assert b.tolist() == (6 * numbers()).tolist()


@pytest.mark.parametrize("target", ["opencl", ["cpu", "interp"]])
def test_a_trial_does_not_read_an_array_that_an_earlier_task_fills(target):
    roots = tw.compile("kernel roots(n: i32) -> Y { Y = sum[a < n, b < n](sqrt(f32(a * b))) }")
    graph = bound(a=np.int32([1, 1]), count=np.array(2**31 - 1, np.int32))
    graph.task(total, "a", out="count")
    graph.task(roots, "count", out="y", target=target)
    graph.profile()
    assert graph.read("y") == 1


def test_the_fastest_device_is_chosen_and_refusals_are_shown():
    graph = bound(a=np.ones(20000, np.int32))
    graph.task(mix, "a", "a", 0, out="b", target=["interp", "cuda:99", "cpu", GPU])
    plan = graph.plan()
    assert "-> b on cpu\n" in plan
    assert re.findall(r"tried (\S+): \S+ \S+ a call", plan) == ["interp", "cpu", GPU]
    assert "skipped cuda:99: error[device]: " in plan
    assert moves(graph) == (0, 0)


def test_fastest_tries_every_device_but_the_interpreter(command):
    graph = bound("fastest", a=numbers())
    graph.task(total, "a", out="sum")
    present = [device["target"] for device in command.json("devices")["devices"]]
    assert [*re.findall(r"tried (\S+):", graph.plan()), "interp"] == present


def test_a_task_stays_with_its_data_when_moving_that_costs_more_than_it_saves():
    """The CPU reads one element sooner than the simulator starts, but each turn would bring down 16 MiB."""
    first = tw.compile("kernel first(A: i32[N]) -> S { S = A[0] }")
    touch = tw.compile("kernel touch(inout A: i32[N]) { for i < 1 { A[i] += 1 } }")
    graph = tw.Graph()
    graph.keep("a", np.zeros(1 << 22, np.int32))
    with graph.repeat(10):
        graph.task(touch, "a", target=GPU)
        graph.task(first, "a", out="s", target=["cpu", GPU])
    assert moves(graph) == (1, 0)
    assert graph.read("s") == 10


@EVERYWHERE
def test_an_index_error_stops_the_run_where_a_call_would_and_the_next_run_works(target):
    b, indices, after = numbers(), numbers(1), numbers()
    graph = bound(target, a=numbers(), b=b, indices=indices, after=after)
    graph.task(add_to, "a", "b")
    graph.task(gather, "b", "indices", out="picked")
    graph.task(add_to, "picked", "after")
    error = refusal(graph.run)
    assert (error.code, error.line) == ("index", 1)
    assert error.message.startswith("task 'gather' (A = 'b', I = 'indices'): ")
    assert (b.tolist(), after.tolist()) == ((6 * numbers()).tolist(), numbers().tolist())
    indices[:] = 1
    graph.run()
    assert after.tolist() == (5 * numbers() + 31).tolist()


@EVERYWHERE
def test_an_interrupted_repeat_leaves_a_whole_turn_and_can_run_again(target):
    step = tw.compile("kernel step(U: i64[N]) -> V { V[i] = U[i] + 1 }")
    u = np.arange(4)
    graph = bound(target, u=u, steps=10**15)
    with graph.repeat("steps", swap=("u", "v")):
        graph.task(step, "u", out="v")
    graph.warm_up()
    seen = []

    def interrupt(*_):
        seen.append(refusal(graph.run).message)
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGUSR1, interrupt)
    # The timer's thread needs the interpreter's lock, so this also shows that a run lets go of it.
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGUSR1)).start()
    with pytest.raises(KeyboardInterrupt):
        graph.run()
    signal.signal(signal.SIGUSR1, previous)
    turns = int(u[0])
    assert (turns > 0, seen) == (True, ["the graph is in use"])
    graph.bind("steps", 3)
    graph.run()
    assert u.tolist() == [turns + 3 + i for i in range(4)]


def test_threads_take_turns():
    u = numbers()
    graph = time_loop("cpu", 101, u)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: graph.run(), range(20)))
    assert u.tolist() == mixed(numbers(), numbers(), 1, times=2020).tolist()


def test_a_graph_holds_its_arrays_until_it_ends():
    array = numbers()
    alive = weakref.ref(array)
    graph = bound(a=array)
    graph.task(total, "a", out="sum")
    del array
    gc.collect()
    graph.run()
    assert graph.read("sum") == numbers().sum()
    del graph
    assert alive() is None


def test_an_interrupted_bind_holds_the_array_that_it_bound():
    def interrupt(frame, event, _):
        if event == "line" and graph._engine.read(b"a")[0] == 7:
            raise KeyboardInterrupt
        return interrupt

    graph, array = bound(a=numbers()), numbers(7)
    alive, previous = weakref.ref(array), sys.gettrace()
    with contextlib.suppress(KeyboardInterrupt):
        sys.settrace(interrupt)
        try:
            graph.bind("a", array)
        finally:
            sys.settrace(previous)
    del array
    gc.collect()
    assert alive() is not None


def test_dlpack_tensors_are_bound_in_place():
    class Tensor:
        array = numbers()
        __dlpack__ = array.__dlpack__

    graph = bound(GPU, a=numbers(), b=Tensor())
    graph.task(add_to, "a", "b")
    graph.run()
    assert Tensor.array.tolist() == (6 * numbers()).tolist()


@tw.jit
def smooth(u, v, count, rate=0.25):
    for i in range(count):
        v[i] = u[i] + rate * u[i - 1]


@tw.jit
def dot(a, b):
    result = 0.0
    for i in range(len(a)):
        result += a[i] * b[i]
    return result


@EVERYWHERE
def test_python_functions_are_tasks_and_follow_their_bindings(target):
    graph = tw.Graph(target)
    for dtype, count in (np.float64, 8), (np.float64, 5), (np.float32, 5):
        u, v = np.arange(8, dtype=dtype), np.zeros(8, dtype)
        is_first = count == 8
        for name, value in {"u": u, "v": v, "count": count}.items():
            graph.bind(name, value)
        if is_first:
            graph.task(smooth, "u", "v", "count")
            graph.task(dot, "u", "v", out="product")
        graph.run()
        assert v.tolist() == np.where(u < count, u + np.roll(u, 1) / 4, 0).tolist()
        assert graph.read("product") == u @ v


def test_a_python_functions_error_is_at_its_line():
    graph = bound(u=np.zeros(4), v=np.zeros(4))
    error = refusal(graph.task, smooth, "u", "v", 5)
    assert error.code == "bounds"
    assert error.message.startswith("task 'smooth' (u = 'u', v = 'v'): ")
    assert "v[i] = u[i] + rate * u[i - 1]" in str(error)


def test_a_python_function_must_take_its_arrays_as_arguments():
    weights = np.ones(4)

    @tw.jit
    def weigh(u):
        for i in range(len(u)):
            u[i] *= weights[i]

    assert "not one of its arguments" in refusal(bound(u=np.zeros(4)).task, weigh, "u").message
