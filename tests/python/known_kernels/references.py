"""What each kernel computes, in NumPy. Floats arrive as `float64` and integers as `int64`."""

import math

import numpy as np


def taps(x, rows, columns, STRIDE=1, PAD=0, GAP=1, **padding):
    """For each tap of a window over NHWC images, what it meets at every position."""
    x = np.pad(x, [(0, 0), (PAD, PAD), (PAD, PAD), (0, 0)], **padding)
    height, width = x.shape[1] - (rows - 1) * GAP, x.shape[2] - (columns - 1) * GAP
    for r, s in np.ndindex(rows, columns):
        yield (r, s), x[:, r * GAP : r * GAP + height : STRIDE, s * GAP : s * GAP + width : STRIDE]


def conv2d(x, w, **window):
    return sum(pixels @ w[tap] for tap, pixels in taps(x, *w.shape[:2], **window))


def conv2d_guarded_product(x, w, **window):
    """Padding adds nothing here, even where the weight is not finite."""
    inside = dict(taps(np.ones_like(x[..., :1]), *w.shape[:2], **window))
    return sum(np.where(inside[tap], pixels @ w[tap], 0) for tap, pixels in taps(x, *w.shape[:2], **window))


def conv2d_flipped(x, w):
    rows, columns = w.shape[:2]
    return conv2d(np.pad(x, [(0, 0), (rows - 1,) * 2, (columns - 1,) * 2, (0, 0)]), w[::-1, ::-1])


def conv2d_grouped(x, w, **window):
    groups = x.shape[3] // w.shape[2]
    parts = zip(np.split(x, groups, 3), np.split(w, groups, 3), strict=True)
    return np.concatenate([conv2d(*part, **window) for part in parts], 3)


def depthwise(x, w, **window):
    return sum(pixels * w[tap] for tap, pixels in taps(x, *w.shape[:2], **window))


def max_pool(x, WINDOW, **window):
    return np.max([pixels for _, pixels in taps(x, WINDOW, WINDOW, constant_values=-np.inf, **window)], 0)


def to_nhwc(x):
    return x.transpose(0, 2, 3, 1)


def to_nchw(x):
    return x.transpose(0, 3, 1, 2)


def gelu(x):
    return 0.5 * x * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))


def softmax(x, axis=-1):
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def layernorm(x, gain, bias):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * gain + bias


def attention(q, k, v, CAUSAL):
    scores = q @ k.swapaxes(2, 3) / math.sqrt(q.shape[3])
    return softmax(np.where(np.tri(q.shape[2], dtype=bool) | (CAUSAL == 0), scores, -np.inf)) @ v


def scatter_add(data, rows, updates):
    np.add.at(data, rows, updates)
    return data


# On small whole numbers these give the same bits in any order.
EXACT = {
    "matmul": np.matmul,
    "matmul_nt": lambda a, b: a @ b.T,
    "matmul_tn": lambda a, b: a.T @ b,
    "matmul_tt": lambda a, b: a.T @ b.T,
    "matmul_loops": np.matmul,
    "matmul_int8": lambda a, b: (a @ b).astype(np.int32),
    "matmul_int16_nt": lambda a, b: (a @ b.T).astype(np.int32),
    "matmul_update": lambda a, b, d: 3 * d + 2 * a @ b,
    "matmul_to_columns": lambda a, b: (a @ b).T,
    "triangular_matmul": lambda a, b: np.tril(a) @ b,
    "batch_matmul": np.matmul,
    "matrix_vector": np.matmul,
    "vector_matrix": np.matmul,
    "min_plus": lambda a, b: (a[:, :, None] + b).min(1),
    "mlp": lambda x, u, v: np.maximum(x @ u, 0) @ v,
    "conv2d": conv2d,
    "conv2d_nchw": lambda x, w, **window: to_nchw(conv2d(to_nhwc(x), w.transpose(2, 3, 1, 0), **window)),
    "conv2d_guarded_load": conv2d,
    "conv2d_guarded_product": conv2d_guarded_product,
    "conv2d_grouped": conv2d_grouped,
    "conv2d_bias_relu": lambda x, w, b, **window: np.maximum(conv2d(x, w, **window) + b, 0),
    "conv2d_dilated": conv2d,
    "conv2d_edge": lambda x, w, **window: conv2d(x, w, mode="edge", **window),
    "conv2d_flipped": conv2d_flipped,
    "conv2d_int8": lambda x, w, **window: conv2d(x, w, **window).astype(np.int32),
    "depthwise": depthwise,
    "depthwise_nchw": lambda x, w, **window: to_nchw(depthwise(to_nhwc(x), w.transpose(1, 2, 0), **window)),
    "max_pool": max_pool,
    "row_sums": lambda x: x.sum(1),
    "column_sums": lambda x: x.sum(0),
    "whole_sum": np.sum,
    "row_argmax": lambda x: x.argmax(1),
    "column_maxima": lambda x: x.max(0),
    "column_argmin": lambda x: x.argmin(0),
    "running_sums": lambda x: x.cumsum(0),
    "add": np.add,
    "transpose": np.transpose,
    "nchw_to_nhwc": to_nhwc,
    "nhwc_to_nchw": to_nchw,
    "concat": lambda a, b: np.hstack([a, b]),
    "gather": lambda table, rows: table[rows],
    "gather_columns": lambda table, columns: table[:, columns],
    "scatter_add": scatter_add,
}

ROUNDED = {
    "dense_gelu": lambda x, w, b: gelu(x @ w + b),
    "bias_gelu": lambda x, b: gelu(x + b),
    "swiglu": lambda gate, up: gate / (1 + np.exp(-gate)) * up,
    "softmax": softmax,
    "softmax_inline": softmax,
    "softmax_columns": lambda x: softmax(x, 0),
    "log_softmax": lambda x: np.log(softmax(x)),
    "rmsnorm": lambda x, gain: x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * gain,
    "layernorm_power": layernorm,
    "add_layernorm": lambda x, r, gain, bias: layernorm(x + r, gain, bias),
    "attention": attention,
}
