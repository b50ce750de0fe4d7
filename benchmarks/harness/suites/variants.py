"""The rows for variants.tw."""

from functools import partial

import numpy as np

from ..results import FUSED, PRODUCTS
from . import elementwise, movement, products, reductions, windows
from .cases import by_shape, by_window
from .windows import Window

_CUBE = "512x512x512"
_MATRIX = "4096x1024"
_LAYER = Window(1, 56, 64, filters=64)

_nt, _tn, _tt = (partial(products.transposed_matmul, layout=each) for each in ("nt", "tn", "tt"))
_nchw = partial(windows.convolution, nchw=True)
_to_nhwc = partial(movement.permute, axes=windows.TO_NHWC)
_to_nchw = partial(movement.permute, axes=windows.TO_NCHW)

CASES = [
    *by_shape(PRODUCTS, "matmul_nt", _nt, _CUBE, "4x2048x1024"),
    *by_shape(PRODUCTS, "matmul_tn", _tn, _CUBE),
    *by_shape(PRODUCTS, "matmul_tt", _tt, _CUBE),
    *by_shape(PRODUCTS, "matmul", partial(_tn, as_views=True), _CUBE, note="view of A"),
    *by_shape(PRODUCTS, "matmul", partial(_nt, as_views=True), _CUBE, note="view of B"),
    *by_shape(PRODUCTS, "matmul", partial(products.matmul, dtype=np.float64), _CUBE, note="f64"),
    *by_shape(PRODUCTS, "matmul_loops", products.matmul, _CUBE),
    *by_shape(PRODUCTS, "matmul_int8", products.matmul_int8, _CUBE),
    *by_shape(PRODUCTS, "matrix_vector", products.matrix_vector, "4096x4096", "509x1021"),
    *by_shape(PRODUCTS, "vector_matrix", products.vector_matrix, "4096x4096", "509x1021"),
    *by_window(PRODUCTS, "conv2d_nchw", _nchw, _LAYER, Window(1, 28, 128, filters=256, stride=2)),
    *by_window(PRODUCTS, "conv2d_guarded_load", windows.convolution, _LAYER),
    *by_window(PRODUCTS, "conv2d_guarded_product", windows.convolution, _LAYER),
    *by_window(PRODUCTS, "conv2d_grouped", windows.convolution, Window(1, 28, 256, 256, groups=8)),
    *by_window(FUSED, "conv2d_bias_relu", partial(windows.convolution, bias_relu=True), _LAYER),
    *by_window(FUSED, "depthwise_nchw", partial(windows.depthwise, nchw=True), Window(1, 56, 128)),
    *by_window(FUSED, "max_pool", windows.max_pool, Window(1, 112, 64, stride=2)),
    *by_shape(FUSED, "softmax_inline", reductions.softmax, _MATRIX),
    *by_shape(FUSED, "softmax_columns", partial(reductions.softmax, axis=0), _MATRIX),
    *by_shape(FUSED, "log_softmax", reductions.log_softmax, _MATRIX),
    *by_shape(FUSED, "rmsnorm", reductions.rmsnorm, _MATRIX),
    *by_shape(FUSED, "layernorm_power", reductions.layernorm, _MATRIX),
    *by_shape(FUSED, "row_sums", partial(reductions.sums, axes=(1,)), _MATRIX),
    *by_shape(FUSED, "column_sums", partial(reductions.sums, axes=(0,)), _MATRIX),
    *by_shape(FUSED, "whole_sum", partial(reductions.sums, axes=(0, 1)), _MATRIX),
    *by_shape(FUSED, "row_argmax", reductions.row_argmax, _MATRIX),
    *by_shape(FUSED, "add", elementwise.add, _MATRIX, "127x131"),
    *by_shape(FUSED, "bias_gelu", elementwise.bias_gelu, _MATRIX),
    *by_shape(FUSED, "swiglu", elementwise.swiglu, _MATRIX),
    *by_shape(FUSED, "nchw_to_nhwc", _to_nhwc, "8x64x56x56", "8x3x224x224"),
    *by_shape(FUSED, "nhwc_to_nchw", _to_nchw, "8x56x56x64", "8x224x224x3"),
    *by_shape(FUSED, "gather", movement.gather, "32768x256x8192"),
    *by_shape(FUSED, "concat", movement.concat, "2048x515x509"),
]
