"""Contractions with known answers, and chips small enough that small operands reach every part of a pipeline.

Operands are small whole numbers, so every sum is exact in any order and results compare bit for bit.
"""

import json
import random
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

import tilewright as tw

TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
TYPES |= {"i8": np.int8, "u8": np.uint8, "i32": np.int32}

CHIPS = {
    75: {"shared_bytes": 65536, "multiprocessor_shared_bytes": 65536, "multiprocessor_threads": 1024},
    80: {"shared_bytes": 166912, "multiprocessor_shared_bytes": 167936, "multiprocessor_threads": 2048},
    90: {"shared_bytes": 232448, "multiprocessor_shared_bytes": 233472, "multiprocessor_threads": 2048},
}

MATMUL = "kernel f<T>(A: T[M, K], B: T[K, N]) -> C { C[i, j] = sum[k](A[i, k] * B[k, j]) }"
INTEGER_MATMUL = "kernel f<T, U>(A: T[M, K], B: U[K, N]) -> C { C[i, j] = sum[k](i32(A[i, k]) * i32(B[k, j])) }"
CONVOLUTION = """kernel f<T>(X: T[N, IH, IW, C], W: T[R, S, C, F], STRIDE: size, PAD: size) -> Y {
  P[n, h < IH + 2 * PAD, w < IW + 2 * PAD, c] = (
    X[n, h - PAD, w - PAD, c] if PAD <= h < IH + PAD and PAD <= w < IW + PAD else 0)
  Y[n, p < (IH + 2 * PAD - R) // STRIDE + 1, q < (IW + 2 * PAD - S) // STRIDE + 1, f] = (
    sum[r, s, c](P[n, p * STRIDE + r, q * STRIDE + s, c] * W[r, s, c, f]))
}"""


def small_chip(folder, capability, multiprocessors=2):
    """A simulated target with so few multiprocessors that resident blocks take several tiles each."""
    path = folder / f"sm_{capability}_{multiprocessors}.json"
    chip = {
        "version": 1,
        "target": "cuda",
        "name": "small",
        "kind": "cuda",
        "capability": capability,
        "multiprocessors": multiprocessors,
    }
    chip |= {"max_threads": 1024, "l2_bytes": 1 << 22, "multiprocessor_blocks": 16, "multiprocessor_registers": 65536}
    path.write_text(json.dumps(chip | CHIPS[capability]))
    return f"{path}+sim"


def whole_numbers(shape, kind, seed=0):
    values = np.random.default_rng([seed, *shape]).integers(-3, 4, shape)
    return (values * 37 if kind in ("i8", "u8") else values).astype(TYPES[kind])


def laid_out(array, layout):
    """The same values: transposed in memory, in rows padded to 16 bytes, or off their alignment."""
    if layout == "transposed":
        return np.ascontiguousarray(array.swapaxes(-1, -2)).swapaxes(-1, -2)
    if layout == "dense":
        return array
    start = 1 if layout == "shifted" else 0
    columns = array.shape[-1]
    wide = np.full((*array.shape[:-1], (columns // 16 + 1) * 16), 77, array.dtype)
    wide[..., start : start + columns] = array
    return wide[..., start : start + columns]


def convolve(images, weights, stride, pad):
    padded = np.pad(images.astype(np.float64), [(0, 0), (pad, pad), (pad, pad), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, weights.shape[:2], axis=(1, 2))[:, ::stride, ::stride]
    return np.einsum("npqcrs,rscf->npqf", windows, weights.astype(np.float64), optimize=True)


@dataclass
class Product:
    source: str
    arguments: list
    expected: np.ndarray
    sizes: dict = field(default_factory=dict)

    def check(self, target, **options):
        result = tw.compile(self.source, target=target, **options)(*self.arguments, **self.sizes)
        expected = self.expected.astype(result.dtype).astype(np.float64)
        np.testing.assert_array_equal(result.astype(np.float64), expected, strict=True)


def matmul(size, kind, layouts=("dense", "dense"), other_kind=None):
    m, n, k = size
    a, b = whole_numbers((m, k), kind), whole_numbers((k, n), other_kind or kind, 1)
    source = INTEGER_MATMUL if kind in ("i8", "u8") else MATMUL
    return Product(source, [laid_out(a, layouts[0]), laid_out(b, layouts[1])], a.astype(float) @ b.astype(float))


def convolution(images, weights, stride, pad, kind="f16"):
    x, w = whole_numbers(images, kind), whole_numbers(weights, kind, 1)
    return Product(CONVOLUTION, [x, w], convolve(x, w, stride, pad), {"STRIDE": stride, "PAD": pad})


def random_tile(draw, capability, kind, precision):
    """A tile whose parts agree with each other and the chip. It may still be too large."""
    instructions = [(1, 1, 1)]
    if kind == "f16" or (kind == "bf16" and capability >= 80):
        instructions = [(16, 8, 8)] + [(16, 8, 16)] * (capability >= 80)
        instructions += [(64, draw.choice([16, 32, 48, 64, 128]), 16)] * (4 if capability == 90 else 0)
    elif kind in ("i8", "u8"):
        instructions = [(8, 8, 16)] + [(16, 8, 32)] * (capability >= 80)
    elif kind == "f32" and precision and capability >= 80:
        instructions = [(16, 8, 8)]
    m, n, k = draw.choice(instructions)
    few = (1, 1, 2) if m == 64 else (1, 2, 3, 4)
    warp = (max(m, 8) * draw.choice(few), max(n, 8) * draw.choice(few), max(k, 2) * draw.choice((1, 2, 3, 4)))
    block = (warp[0] * draw.choice(few[:3]), warp[1] * draw.choice(few[:3]), warp[2])
    shapes = {"block": block, "warp": warp, "instruction": (m, n, k), "stages": [draw.randint(1, 5)]}
    return ",".join(f"{name}={'x'.join(map(str, shape))}" for name, shape in shapes.items())


def check_random_product(seed, folder):
    """A random product on a random chip, with a random tile or none. A refused tile must come with one that runs."""
    draw = random.Random(seed)
    capability = draw.choice([75, 80, 90, 90])
    kind = draw.choice(["f16", "f16", "f16", "bf16", "f32", "f32", "f64", "i8", "u8"])
    precision = draw.choice(["tf32", None]) if kind == "f32" else None

    def extent(most):
        return draw.choice([draw.randint(2, most), 8 * draw.randint(1, most // 8), 64 * draw.randint(1, most // 64)])

    if kind in ("i8", "u8") or draw.random() < 0.65:
        layouts = [draw.choice(["dense", "dense", "transposed", "padded", "shifted"]) for _ in range(2)]
        other = draw.choice(["i8", "u8"]) if kind in ("i8", "u8") else kind
        product = matmul((extent(200), extent(200), extent(260)), kind, layouts, other)
    else:
        channels = draw.choice([3, 8, 16, 32, 64])
        images = (draw.randint(1, 3), draw.randint(3, 12), draw.randint(3, 12), channels)
        weights = (draw.randint(1, 3), draw.randint(1, 3), channels, extent(72))
        product = convolution(images, weights, draw.randint(1, 3), draw.randint(0, 2), kind)
    options = {"precision": precision} if precision else {}
    tile = random_tile(draw, capability, kind, precision) if draw.random() < 0.75 else None
    target = small_chip(folder, capability, draw.choice([1, 2, 3, 100]))
    try:
        product.check(target, tile=tile, **options)
    except tw.Error as error:
        if error.code != "resources" or tile is None:
            raise
        product.check(target, tile=error.tile, **options)
