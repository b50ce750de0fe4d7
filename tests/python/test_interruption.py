"""A signal handler that raises, as Ctrl-C's does, stops a long call or compile, and leaves the kernel usable."""

import signal
from contextlib import contextmanager

import numpy as np
import pytest
from onnx_graphs import Graph

import tilewright as tw

# Each would run for days.
ENDLESS = {
    "one loop": "for t < T { X[0, 0] = X[0, 0] * 0.5 + 1 }",
    "parallel turns": "for i < N { for t < T { X[i, 0] = X[i, 0] * 0.5 + 1 } }",
    "a launch in each turn": "for t < T { for i < N, j < N { X[i, j] = X[i, j] * 0.5 + 1 } }",
    "a bound in the data": "for t < i64(X[1, 1]) * T + 1 { for j < N { X[0, j] = X[0, max(j - 1, 0)] * 0.5 + 1 } }",
}


@contextmanager
def handled_soon(handler):
    before = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3, 0.3)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


@pytest.mark.parametrize(("target", "threads"), [("cpu", 1), ("cpu", 3), ("interp", None)])
@pytest.mark.parametrize("body", ENDLESS.values(), ids=ENDLESS)
def test_a_long_call(body, target, threads):
    kernel = tw.compile(f"kernel f(inout X: f32[N, N], T: size) {{ {body} }}", target=target, threads=threads)
    x = np.ones((300, 300), np.float32)
    with pytest.raises(KeyboardInterrupt), handled_soon(signal.default_int_handler):
        kernel(x, T=10**13)
    x[...] = 0
    kernel(x, T=1)
    assert x[0, 0] == 1


def test_a_long_task_of_a_graph():
    graph, x = tw.Graph(), np.ones((2, 2), np.float32)
    graph.bind("x", x)
    graph.task(tw.compile(f"kernel f(inout X: f32[N, N], T: size) {{ {ENDLESS['one loop']} }}"), "x", T=10**13)
    with pytest.raises(KeyboardInterrupt), handled_soon(signal.default_int_handler):
        graph.run()


def test_a_long_function():
    @tw.jit
    def decay(x, turns):
        for _ in range(turns):
            x[0] = x[0] * 0.5 + 1

    with pytest.raises(KeyboardInterrupt), handled_soon(signal.default_int_handler):
        decay(np.ones(1, np.float32), 10**13)


def test_a_long_model():
    g = Graph()
    x = g.input("x", np.zeros(1 << 22, np.float32))
    distances = g.Abs(g.Sub(g.Unsqueeze(x, [0]), g.Unsqueeze(x, [1])))
    model = tw.onnx.load(g.model(g.ReduceMax(distances, [1])))
    with pytest.raises(KeyboardInterrupt), handled_soon(signal.default_int_handler):
        model.run(g.feeds)


def test_a_handler_that_returns_lets_the_call_go_on():
    seen = []

    def count(*_):
        seen.append(tw.compile("kernel g(X: f32[N]) -> Y { Y[i] = X[i] + 1 }")(np.ones(3, np.float32)))
        if len(seen) == 3:
            raise LookupError

    with pytest.raises(LookupError), handled_soon(count):
        tw.compile(f"kernel f(inout X: f32[N, N], T: size) {{ {ENDLESS['one loop']} }}")(np.ones((2, 2), "f"), T=10**13)
    assert np.array_equal(seen, np.full((3, 3), 2))


def test_a_long_compile():
    layers = "".join(f"T{n + 1}[i, j] = sum[k](T{n}[i, k] * X[k, j])\n" for n in range(5000))
    kernel = tw.compile(f"kernel f(X: f32[N, N]) -> T5000 {{ T0[i, j] = X[i, j]\n{layers} }}")
    # The second would wait for the first, if that went on.
    for size in 256, 255:
        with pytest.raises(KeyboardInterrupt), handled_soon(signal.default_int_handler):
            kernel(np.ones((size, size), np.float32))
