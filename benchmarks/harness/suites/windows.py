"""Convolutions and pooling. Images are NHWC and filters HWIO, except where a name says NCHW."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..libraries import functional
from ..peers import node, numpy_peer, onnx_peer, torch_peer
from ..problem import Array, Contender, Data, Problem, in_float64, placed

TO_NCHW = (0, 3, 1, 2)
TO_NHWC = (0, 2, 3, 1)
_TO_OIHW = (3, 2, 0, 1)
_TO_OHWI = (3, 0, 1, 2)


@dataclass(frozen=True)
class Window:
    """A square window over square images, padded by half its side."""

    batch: int
    image: int
    channels: int
    # None for an operation that treats each channel alone.
    filters: int | None = None
    side: int = 3
    stride: int = 1
    groups: int = 1

    @property
    def pad(self) -> int:
        return self.side // 2

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.batch, self.image, self.image, self.channels)

    @property
    def sizes(self) -> dict[str, int]:
        return {"STRIDE": self.stride, "PAD": self.pad}

    @property
    def onnx_attributes(self) -> dict[str, Any]:
        return {
            "kernel_shape": [self.side] * 2,
            "strides": [self.stride] * 2,
            "pads": [self.pad] * 4,
        }

    @property
    def label(self) -> str:
        image = "x".join(map(str, self.shape)) + (f"->{self.filters}" if self.filters else "")
        stride = f" s{self.stride}" if self.stride > 1 else ""
        groups = f" g{self.groups}" if self.groups > 1 else ""
        return f"{image} {self.side}x{self.side}{stride}{groups}"

    def patches(self, x: Array, fill: float = 0) -> Array:
        """A view indexed by image, output row and column, window row and column, and channel."""
        if self.pad:
            border = (self.pad, self.pad)
            x = np.pad(x, ((0, 0), border, border, (0, 0)), constant_values=fill)
        view = sliding_window_view(x, (1, self.side, self.side, self.channels))
        return view[:, :: self.stride, :: self.stride, 0, 0]


def _numpy_convolution(window: Window, x: Array, w: Array, bias: Array | None = None) -> Array:
    patches = window.patches(x)
    y: Array
    if window.groups == 1:
        y = np.tensordot(patches, w, 3)
    else:
        grouped_patches = patches.reshape(*patches.shape[:-1], window.groups, -1)
        grouped_filters = w.reshape(*w.shape[:-1], window.groups, -1)
        y = np.einsum("npqrsgd,rsdgf->npqgf", grouped_patches, grouped_filters)
        y = y.reshape(*patches.shape[:3], -1)
    return y if bias is None else np.maximum(y + bias, 0)


def _framework_peers(window: Window, x: Array, w: Array, bias: list[Array], nchw: bool) -> list[Contender]:
    """A bias brings a ReLU with it. ONNX Runtime always gets NCHW, its own layout."""

    def with_torch(x: Any, w: Any, b: Any = None) -> Any:
        y = functional.conv2d(x, w, b, window.stride, window.pad, 1, window.groups)
        return y if b is None else y.relu_()

    attributes = window.onnx_attributes | {"group": window.groups}
    graph = [node("Conv", "x w", "y", **attributes)]
    x_nchw, w_oihw = placed(x.transpose(TO_NCHW)), placed(w.transpose(_TO_OIHW))
    weights = {"w": w_oihw}
    if bias:
        graph = [node("Conv", "x w b", "h", **attributes), node("Relu", "h")]
        weights["b"] = bias[0]
    if nchw:
        return [
            torch_peer(with_torch, x_nchw, w_oihw, *bias),
            onnx_peer(graph, {"x": x_nchw}, weights),
        ]
    channels_last = (x.transpose(TO_NCHW), placed(w.transpose(_TO_OHWI)).transpose(TO_NCHW))
    return [
        torch_peer(with_torch, *channels_last, *bias, result_axes=TO_NHWC),
        onnx_peer(graph, {"x": x_nchw}, weights, result_axes=TO_NHWC),
    ]


def convolution(window: Window, nchw: bool = False, bias_relu: bool = False) -> Problem:
    data = Data()
    filters = window.filters or window.channels
    x = data.uniform(*window.shape)
    w = data.uniform(window.side, window.side, window.channels // window.groups, filters)
    bias = [data.uniform(filters)] if bias_relu else []
    with_numpy = partial(_numpy_convolution, window)
    expected = in_float64(with_numpy, x, w, *bias)
    peers = _framework_peers(window, x, w, bias, nchw)
    if nchw:
        x, w = placed(x.transpose(TO_NCHW)), placed(w.transpose(_TO_OIHW))
        expected = expected.transpose(TO_NCHW)
    else:
        peers.append(numpy_peer(with_numpy, x, w, *bias))
        if (window.side, window.stride, window.groups) == (1, 1, 1) and not bias:
            product = [node("MatMul", "x w")]
            peers.append(onnx_peer(product, {"x": x}, {"w": w[0, 0]}, form="MatMul"))
    flops = 2 * expected.size * w.size // filters
    return Problem([x, w, *bias], expected, peers, flops, window.sizes)


def depthwise(window: Window, nchw: bool = False) -> Problem:
    problem = convolution(replace(window, groups=window.channels), nchw)
    x, w = problem.arguments
    return replace(problem, arguments=[x, w.squeeze(1 if nchw else 2)])


def max_pool(window: Window) -> Problem:
    def with_numpy(x: Array) -> Array:
        return np.asarray(window.patches(x, -np.inf).max((3, 4)))

    def with_torch(x: Any) -> Any:
        return functional.max_pool2d(x, window.side, window.stride, window.pad)

    x = Data().uniform(*window.shape)
    graph = [node("MaxPool", "x", **window.onnx_attributes)]
    peers = [
        numpy_peer(with_numpy, x),
        torch_peer(with_torch, x.transpose(TO_NCHW), result_axes=TO_NHWC),
        onnx_peer(graph, {"x": placed(x.transpose(TO_NCHW))}, result_axes=TO_NHWC),
    ]
    sizes = window.sizes | {"WINDOW": window.side}
    return Problem([x], with_numpy(x), peers, sizes=sizes, exact=True)
