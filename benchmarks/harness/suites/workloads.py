"""The rows for workloads.tw: common shapes first, then awkward ones."""

from ..results import FUSED, PRODUCTS
from . import movement, products, reductions, windows
from .cases import by_shape, by_window
from .windows import Window

_SQUARE_MATMULS = ("128x128x128", "512x512x512", "1024x1024x1024", "2048x2048x2048")
_ODD_MATMULS = ("128x1536x384", "1021x1031x1019", "67x71x61")
_SKINNY_MATMULS = ("1x4096x4096", "8x2048x1024", "4096x10x1024", "1024x1024x16", "48x48x16384")
_BATCHES = ("12x128x128x64", "8x197x64x197", "2048x8x8x8")
_CONVOLUTIONS = (
    Window(1, 56, 64, filters=64),
    Window(1, 14, 256, filters=256),
    Window(1, 224, 3, filters=64, side=7, stride=2),
    Window(1, 56, 64, filters=256, side=1),
    Window(1, 56, 128, filters=128, stride=2),
    Window(1, 7, 512, filters=512),
    Window(3, 29, 37, filters=53),
)
_DENSE_LAYERS = ("128x1536x384", "4x3072x768", "1009x263x67")
_DEPTHWISE = (
    Window(1, 112, 32),
    Window(1, 56, 144, stride=2),
    Window(1, 7, 960, side=5),
    Window(3, 29, 37),
)
_ROWS = ("4096x1024", "509x1021", "65536x10", "4x262144")

CASES = [
    *by_shape(PRODUCTS, "matmul", products.matmul, *_SQUARE_MATMULS, *_ODD_MATMULS),
    *by_shape(PRODUCTS, "matmul", products.matmul, *_SKINNY_MATMULS),
    *by_shape(PRODUCTS, "batch_matmul", products.batch_matmul, *_BATCHES),
    *by_window(PRODUCTS, "conv2d", windows.convolution, *_CONVOLUTIONS),
    *by_shape(FUSED, "dense_gelu", products.dense_gelu, *_DENSE_LAYERS),
    *by_window(FUSED, "depthwise", windows.depthwise, *_DEPTHWISE),
    *by_shape(FUSED, "softmax", reductions.softmax, *_ROWS),
    *by_shape(FUSED, "add_layernorm", reductions.add_layernorm, *_ROWS),
    *by_shape(FUSED, "transpose", movement.permute, "2048x2048", "1021x1031", "262144x3"),
    *by_shape(FUSED, "scatter_add", movement.scatter_add, "16384x128x16384", "1009x7x100003"),
    *by_shape(FUSED, "min_plus", products.min_plus, "384x384x384", "251x257x241"),
]
