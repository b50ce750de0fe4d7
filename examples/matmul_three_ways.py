"""Multiplies two matrices in plain Python loops, on `cpu` and on `opencl`, checks each product, and compares the times.

python examples/matmul_three_ways.py [SIZE]
"""

import argparse
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

import tilewright as tw

Matrix = list[list[float]]


def plain_loops(a: Matrix, b: Matrix) -> Matrix:
    product = [[0.0] * len(b[0]) for _ in a]
    for i in range(len(a)):
        for j in range(len(b[0])):
            for k in range(len(b)):
                product[i][j] += a[i][k] * b[k][j]
    return product


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", type=int, nargs="?", default=160, help="of the square matrices; default: 160")
    size = parser.parse_args().size
    if size < 1:
        parser.error("the size must be 1 or more")

    a, b = np.random.default_rng(0).random((2, size, size), np.float32)
    expected = a.astype(np.float64) @ b.astype(np.float64)

    def report(name: str, product: ArrayLike, seconds: float, baseline: float) -> None:
        np.testing.assert_allclose(np.asarray(product), expected, rtol=1e-4)
        print(f"{name:<8}{seconds * 1e3:10.3f} ms {baseline / seconds:9.0f}x  verified")

    start = timeit.default_timer()
    product = plain_loops(a.tolist(), b.tolist())
    baseline = timeit.default_timer() - start
    report("python", product, baseline, baseline)

    for target in ("cpu", "opencl"):
        matmul: Callable[[], ArrayLike] = partial(tw.load(Path(__file__).with_name("matmul.tw"), target=target), a, b)
        # The first call compiles the kernel for these sizes.
        report(target, matmul(), min(timeit.repeat(matmul, number=1, repeat=20)), baseline)


if __name__ == "__main__":
    main()
