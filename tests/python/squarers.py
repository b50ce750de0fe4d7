"""A matrix times itself through each way into the compiler. Nothing is compiled until one is called."""

import numpy as np
from onnx_graphs import Graph

import tilewright as tw

SOURCE = "kernel f(A: f32[M, K], B: f32[K, N]) -> Y { Y[i, j] = sum[k](A[i, k] * B[k, j]) }"
FIXED, OPEN = tw.compile(SOURCE, threads=2), tw.compile(SOURCE, threads=2, dynamic="M")


def load_model():
    g = Graph()
    a = g.input("a", np.ones((2, 2), np.float32), ["n", "n"])
    return tw.onnx.load(g.model(g.MatMul(a, a)), threads=2)


MODEL = load_model()


@tw.jit(threads=2)
def add_product(a, y):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            for k in range(a.shape[1]):
                y[i, j] += a[i, k] * a[k, j]


def by_kernel(a):
    return FIXED(a, a)


def by_open_size(a):
    return OPEN(a, a)


def by_loops(a):
    y = np.zeros_like(a)
    add_product(a, y)
    return y


def by_graph(a):
    graph = tw.Graph()
    graph.bind("a", a)
    graph.task(FIXED, "a", "a", out="y")
    graph.run()
    return graph.read("y")


def by_model(a):
    (y,) = MODEL.run({"a": a}).values()
    return y
