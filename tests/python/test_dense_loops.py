"""Factorisations, solves and orthogonalisations as plain loops, at sizes that are cut into blocks."""

import re
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw

SOURCE = Path(__file__).with_name("dense_loops.tw")
KERNELS = re.findall(r"kernel (\w+)", SOURCE.read_text())
ONE_LEVEL_OF_BLOCKS = 131
TWO_LEVELS_OF_BLOCKS = 301


def results(kernel, size, **options):
    random = np.random.default_rng(0)
    noise = random.uniform(-0.5, 0.5, (size, size))
    arrays = [noise + noise.T + size * np.eye(size), *map(random.random, [(size, size), size, size])]
    tw.load(SOURCE, kernel=kernel, **options)(*arrays)
    return arrays


@pytest.mark.parametrize(
    ("kernel", "size"),
    [(kernel, ONE_LEVEL_OF_BLOCKS) for kernel in KERNELS]
    + [
        (kernel, TWO_LEVELS_OF_BLOCKS)
        for kernel in ("lu_by_sums", "cholesky_by_elimination", "matrix_chain", "householder")
    ],
)
def test_it_agrees_with_the_interpreter(kernel, size):
    for ours, right in zip(results(kernel, size, threads=3), results(kernel, size, target="interp"), strict=True):
        assert np.isfinite(right).all()
        np.testing.assert_allclose(ours, right, rtol=1e-11, atol=1e-11)


def loops_of(command, kernel, size):
    return command.text("emit", SOURCE, "--kernel", kernel, "--size", f"N={size}", "--stage", "loops")


@pytest.mark.parametrize("kernel", ["cholesky_by_elimination", "solve_left"])
def test_every_block_of_a_large_triangle_is_packed(kernel, command):
    loops = loops_of(command, kernel, 20011)
    assert loops.count("mma ") == len(re.findall(r"\* \w+_packed", loops)) >= 2


def test_whole_columns_are_worked_on_as_rows(command):
    assert "A_columns" in loops_of(command, "gram_schmidt_by_columns", ONE_LEVEL_OF_BLOCKS)
