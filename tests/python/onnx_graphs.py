"""Writes small ONNX models, and runs them on ONNX Runtime."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

import tilewright as tw


class Graph:
    """`graph.Add(x, array, **attributes)` adds a node, with arrays as initializers, and gives its output's name."""

    def __init__(self, opset=20):
        self.opset, self.nodes, self.inputs, self.initializers, self.feeds = opset, [], [], [], {}
        self.random = np.random.default_rng(0)

    def input(self, name, value, shape=None):
        self.feeds[name] = value
        kind = helper.np_dtype_to_tensor_dtype(value.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape or value.shape))
        return name

    def normal(self, *shape, scale=1.0):
        return np.float32(scale) * self.random.standard_normal(shape, np.float32)

    def constant(self, value):
        self.initializers.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.initializers)}"))
        return self.initializers[-1].name

    def __getattr__(self, operator):
        def add(*inputs, outputs=1, **attributes):
            names = [f"t{len(self.nodes)}_{number}" for number in range(outputs)]
            given = [each if isinstance(each, str) else self.constant(each) for each in inputs]
            self.nodes.append(helper.make_node(operator, given, names, **attributes))
            return names if outputs > 1 else names[0]

        return add

    def model(self, *outputs, functions=()):
        ports = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "graph", self.inputs, ports, self.initializers)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("own", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10, functions=functions)


def assert_matches(proto, feeds, model=None):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    wanted = onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, feeds)
    results = (model or tw.onnx.load(proto)).run(feeds)
    for got, want in zip(results.values(), wanted, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4, strict=True)


def transformer(layers, width=64):
    """With its shapes computed as an exporter writes them."""
    g = Graph()
    x = g.Gather(g.normal(50, width), g.input("ids", g.random.integers(0, 50, (2, 9)), ["batch", "length"]))
    split = g.Concat(g.Shape(x, end=2), [2, -1], axis=0)

    def dense(source, rows, columns):
        return g.Add(g.MatMul(source, g.normal(rows, columns, scale=rows**-0.5)), g.normal(columns))

    for _ in range(layers):
        q, k, v = (
            g.Reshape(part, split) for part in g.Split(dense(x, width, 3 * width), axis=2, num_outputs=3, outputs=3)
        )
        scores = g.MatMul(g.Transpose(q, perm=[0, 2, 1, 3]), g.Transpose(k, perm=[0, 2, 3, 1]))
        mixed = g.MatMul(g.Softmax(g.Div(scores, np.float32(8))), g.Transpose(v, perm=[0, 2, 1, 3]))
        merged = g.Reshape(g.Transpose(mixed, perm=[0, 2, 1, 3]), g.Shape(x))
        x = g.LayerNormalization(g.Add(x, dense(merged, width, width)), g.normal(width), g.normal(width))
        x = g.Add(x, dense(g.Gelu(dense(x, width, 150)), 150, width))
    return g.model(x), g.feeds


def convolutional():
    g = Graph()
    x = g.input("images", g.normal(2, 3, 14, 12), ["batch", 3, 14, 12])
    x = g.Relu(g.Conv(x, g.normal(70, 3, 3, 3, scale=0.2), g.normal(70), pads=[1] * 4))
    stem = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = g.Conv(stem, g.normal(70, 1, 3, 3, scale=0.3), pads=[1] * 4, group=70)
    x = g.BatchNormalization(x, g.normal(70), g.normal(70), g.normal(70), np.ones(70, np.float32))
    x = g.Relu(g.Add(g.Conv(x, g.normal(70, 70, 1, 1, scale=0.1)), stem))
    x = g.Gemm(g.Flatten(g.GlobalAveragePool(g.Concat(x, stem, axis=1))), g.normal(10, 140, scale=0.1), transB=1)
    return g.model(x, stem), g.feeds
