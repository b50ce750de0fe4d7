"""Transposes, gathers, scatters and concatenation."""

import numpy as np

from ..libraries import torch
from ..peers import node, numpy_peer, onnx_peer, thread_count, torch_peer
from ..problem import Array, Data, Problem, in_float64


def permute(*shape: int, axes: tuple[int, ...] = (1, 0)) -> Problem:
    x = Data().uniform(*shape)
    peers = [
        numpy_peer(lambda x: x.transpose(axes).copy(), x),
        torch_peer(lambda x: x.permute(axes).clone(memory_format=torch.contiguous_format), x),
        onnx_peer([node("Transpose", "x", perm=axes)], {"x": x}),
    ]
    return Problem([x], x.transpose(axes).copy(), peers, exact=True)


def scatter_add(rows: int, columns: int, updates: int) -> Problem:
    def with_numpy(d: Array, i: Array, v: Array) -> Array:
        y = d.copy()
        np.add.at(y, i, v)
        return y

    data = Data()
    d = data.uniform(rows, columns)
    i, v = data.integers(updates, end=rows), data.uniform(updates, columns)
    peers = [
        numpy_peer(with_numpy, d, i, v),
        torch_peer(lambda d, i, v: d.index_add(0, i, v), d, i, v, form="index_add"),
        torch_peer(lambda d, i, v: d.scatter_add(0, i[:, None].expand_as(v), v), d, i, v, form="scatter"),
    ]
    if thread_count() == 1:
        # With more threads, ScatterND races on repeated rows and loses updates.
        graph, indices = [node("ScatterND", "d i v", reduction="add")], i[:, None]
    else:
        graph, indices = (
            [node("ScatterElements", "d i v", reduction="add")],
            i[:, None].repeat(columns, 1),
        )
    peers.append(onnx_peer(graph, {"d": d, "i": indices, "v": v}))
    return Problem([d, i, v], in_float64(with_numpy, d, i, v), peers)


def gather(rows: int, columns: int, picks: int) -> Problem:
    data = Data()
    table, i = data.uniform(rows, columns), data.integers(picks, end=rows)
    peers = [
        numpy_peer(lambda table, i: table.take(i, 0), table, i),
        torch_peer(lambda table, i: table.index_select(0, i), table, i),
        onnx_peer([node("Gather", "table i")], {"table": table, "i": i}),
    ]
    expected = table[i]
    return Problem([table, i], expected, peers, exact=True, bytes_read=expected.nbytes + i.nbytes)


def concat(rows: int, left: int, right: int) -> Problem:
    data = Data()
    a, b = data.uniform(rows, left), data.uniform(rows, right)
    peers = [
        numpy_peer(lambda a, b: np.concatenate((a, b), 1), a, b),
        torch_peer(lambda a, b: torch.cat((a, b), 1), a, b),
        onnx_peer([node("Concat", "a b", axis=1)], {"a": a, "b": b}),
    ]
    return Problem([a, b], np.concatenate((a, b), 1), peers, exact=True)
