"""One task graph across the CPU and an OpenCL device. Nothing here asks for a transfer."""

import numpy as np

import tilewright as tw

KERNELS = """
kernel embed(Table: f32[V, D], Words: i64[B, L]) -> X { X[b, d] = sum[l](Table[Words[b, l], d]) / L }
kernel layer(X: f32[B, D], W: f32[D, C]) -> Y { Y[b, c] = tanh(sum[d](X[b, d] * W[d, c])) }
kernel best(Y: f32[B, C]) -> Label { Label[b] = argmax[c](Y[b, c]) }
"""
embed, layer, best = (tw.compile(KERNELS, name) for name in ("embed", "layer", "best"))

random = np.random.default_rng(0)
table = random.standard_normal((50_000, 64), np.float32)
first, second = random.standard_normal((2, 64, 64), np.float32) / 8
words = np.zeros((32, 12), np.int64)
labels = np.zeros(32, np.int64)

graph = tw.Graph()
graph.constant("table", table)
graph.constant("first", first)
graph.constant("second", second)
graph.bind("words", words)
graph.bind("labels", labels)
# The large table stays on the host, and the weights on the device.
graph.task(embed, "table", "words", out="x", target="cpu")
graph.task(layer, "x", "first", out="hidden", target="opencl")
graph.task(layer, "hidden", "second", out="scores", target="opencl")
graph.task(best, "scores", out="labels", target="cpu")
print(graph.plan())

graph.warm_up()
for batch in range(3):
    words[:] = random.integers(len(table), size=words.shape)
    profile = graph.profile()
    expected = np.tanh(np.tanh(table[words].mean(axis=1) @ first) @ second).argmax(axis=1)
    moved = f"uploads {profile.transfers.uploads}, downloads {profile.transfers.downloads}"
    print(f"batch {batch}: {np.sum(labels == expected)} of {len(labels)} labels agree with NumPy; {moved}")
print(f"\n{profile}", end="")
