"""Task graphs on `cuda`. test_cuda_device.py runs these on a real GPU, and stand_in/task_graphs.py on the stand-in."""

import numpy as np
from gpu_kernels import COUNT, refusal

import tilewright as tw
from graphs import random_graphs
from graphs.kernels import add_to, gather, mix, mixed, moves, numbers


def time_loop(u, count):
    graph = tw.Graph("cuda")
    for name, value in {"u": u, "b": numbers(), "k": 1, "steps": count}.items():
        graph.bind(name, value)
    with graph.repeat("steps", swap=("u", "v")):
        graph.task(mix, "u", "b", "k", out="v")
    return graph


def test_random_task_graphs():
    runs = [random_graphs.check(seed, ["cuda"], runs=8) for seed in range(30)]
    runs += [random_graphs.check(seed, ["cuda", "cpu"], counts=(2, 3, 400), runs=3) for seed in range(30, 45)]
    assert sum(runs) > 220


def test_a_replayed_time_loop_follows_its_scalars_and_its_count():
    u, expected = numbers(), numbers()
    graph = time_loop(u, 601)
    assert "in CUDA graphs of up to 192 turns" in graph.plan()
    for k, steps in (1, 601), (2, 601), (1, 601), (1, 5), (1, 5), (1, 5), (1, 5):
        graph.bind("k", k)
        graph.bind("steps", steps)
        graph.run()
        expected = mixed(expected, numbers(), k, times=steps)
        assert u.tolist() == expected.tolist()
    assert graph.transfers().uploads == 2


def test_a_replayed_stretch_sees_new_data_and_has_its_own_scratch_memory():
    scan = tw.compile("""kernel scan(A: i32[N]) -> Y {
      T[i] = A[i]
      for 1 <= i < N { T[i] += T[i - 1] }
      Y[i < N] = T[N - 1 - i]
    }""")
    a, out = numbers(), numbers()
    graph = tw.Graph("cuda")
    graph.bind("a", a)
    graph.bind("out", out)
    graph.task(scan, "a", out="t")
    graph.task(mix, "t", "a", 0, out="out")
    assert "CUDA graph on cuda" in graph.plan()
    for _ in range(4):
        a += 3
        assert moves(graph) == (1, 1)
        assert out.tolist() == mixed(a.cumsum()[::-1], a, 0).tolist()


def test_an_index_error_between_replayed_stretches():
    indices, after = numbers(), numbers()
    graph = tw.Graph("cuda")
    for name, array in {"a": numbers(), "indices": indices, "after": after}.items():
        graph.bind(name, array)
    graph.task(mix, "a", "a", 0, out="b")
    graph.task(mix, "b", "b", 0, out="c")
    graph.task(gather, "c", "indices", out="d")
    graph.task(mix, "d", "d", 0, out="e")
    graph.task(add_to, "e", "after")
    graph.task(tw.compile(COUNT), "indices", out="counts", BINS=6)
    for _ in range(3):
        graph.run()
    before = after.copy()
    indices[2] = 9
    assert refusal(graph.run).code == "index"
    assert after.tolist() == before.tolist()
    indices[2] = 3
    graph.run()
    assert graph.read("counts").tolist() == np.bincount(indices)[::-1].tolist()
