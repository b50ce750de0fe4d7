"""Affine loop nests on a GPU: their answers on the simulator, and the launches that they make at full size."""

import random
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from gpu_nests import NESTS
from random_nests import Nest

import tilewright as tw

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "benchmarks"))

from harness.loops.cases import CASES, SOURCE
from harness.loops.measure import Referee

HOPPER = "cuda:sm_90a"
BY_NAME = {case.kernel: case for case in CASES}

ODD_SIZES = {"M": 59, "N": 71, "K": 43, "P": 37, "Q": 7, "R": 5, "STEPS": 3}
# Large enough for strips, tiles or launches from the host.
OWN_SIZES = {name: {"N": 139} for name in ("lu", "cholesky", "nussinov")}
OWN_SIZES |= {"trisolv": {"N": 301}, "gramschmidt": {"M": 263, "N": 67}, "heat3d": {"N": 19}, "adi": {"N": 23}}


@pytest.fixture
def simulator(targets):
    return targets.named("small-gpu") + "+sim"


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.kernel)
def test_the_benchmarks_loops_agree_with_the_interpreter(case, simulator):
    sizes = ODD_SIZES | OWN_SIZES.get(case.kernel, {})
    arguments = replace(case, sizes={name: sizes[name] for name in case.sizes}).arguments()
    referee = Referee(arguments)
    for target in ("interp", simulator):
        kernel = tw.load(SOURCE, kernel=case.kernel, target=target)
        referee.time(lambda kernel=kernel: kernel(*arguments.values.values(), **arguments.sizes))
        referee.check(target)


def agree(source, arrays, target, schedule=None):
    got, want = ([array.copy() for array in arrays] for _ in range(2))
    tw.compile(source, target="interp")(*want)
    tw.compile(source, target=target, schedule=schedule)(*got)
    for a, b in zip(got, want, strict=True):
        np.testing.assert_array_equal(a, b, err_msg=f"{schedule}\n{source}")


@pytest.mark.parametrize("name", NESTS)
def test_a_nest_takes_its_recipe_and_agrees_with_the_interpreter(name, command, simulator):
    nest = NESTS[name]
    Path("nest.tw").write_text(nest.source)
    assert re.search(nest.steps, command.schedule("nest.tw", "--target", simulator), re.DOTALL)
    agree(nest.source, nest.arguments(), simulator)


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_what_lies_outside_a_triangle_does_not_show_through(value, simulator):
    nest = NESTS["triangle times matrix in place"]
    triangle, matrix = nest.arguments()
    triangle[np.triu_indices_from(triangle)] = value
    matrix[20, 5] = value
    agree(nest.source, [triangle, matrix], simulator)


@pytest.mark.parametrize("seed", range(16))
def test_a_random_nest_agrees_with_the_interpreter(seed, simulator):
    nest = Nest(seed)
    agree(nest.source, nest.arguments(), simulator)
    pick = random.Random(seed).choice
    agree(nest.source, nest.arguments(), "cpu", f"polyhedral t blocks {pick([2, 132])} tile {pick([2, 3, 5])}")


def at_full_size(command, name, stage):
    sizes = BY_NAME[name].label.replace(" ", ",")
    return command.text("emit", SOURCE, "--kernel", name, "--size", sizes, "--target", HOPPER, "--stage", stage)


@pytest.mark.parametrize("name", ["gemm", "two_mm", "syrk", "syr2k", "trmm", "symm", "doitgen", "covariance"])
def test_products_written_as_loops_get_the_tiles_of_a_contraction(name, command):
    assert "instruction" in at_full_size(command, name, "schedule")


@pytest.mark.parametrize("name", ["gemver", "mvt", "jacobi1d", "jacobi2d", "heat3d", "fdtd2d", "adi", "deriche"])
def test_loops_that_are_in_a_good_order_keep_it(name, command):
    steps = at_full_size(command, name, "schedule")
    assert "polyhedral" not in steps
    assert "parallel" in steps


def launches(command, *arguments):
    return command.json("check", *arguments, "--target", HOPPER)["launches"]


@pytest.mark.parametrize(
    "name", ["atax", "bicg", "trisolv", "lu", "cholesky", "gramschmidt", "seidel2d", "floyd_warshall", "nussinov"]
)
def test_dependent_loops_become_wide_launches(name, command):
    found = launches(command, SOURCE, "--kernel", name, "--size", BY_NAME[name].label.replace(" ", ","))
    assert any(launch["blocks"] >= 128 and launch["threads"] >= 64 for launch in found)
    assert all(launch["threads"] >= 32 and not launch["spill_bytes"] for launch in found)


def test_a_wide_stencil_reads_its_box_from_shared_memory(command):
    taps = " + ".join(f"A[i + {n // 9}, j + {n // 3 % 3}, k + {n % 3}]" for n in range(27))
    Path("cube.tw").write_text(f"kernel f(A: f32[171, 211, 711]) -> B {{ B[i < 169, j < 209, k < 709] = {taps} }}")
    (launch,) = launches(command, "cube.tw")
    assert launch["shared_bytes"] >= 34 * 10 * 6 * 4
    assert not launch["spill_bytes"]


def test_past_the_budget_the_loops_keep_their_order_and_check_says_so(command, simulator):
    updates = "\n".join(f"for j < 40 {{ A[i, j] += A[i - 1, j] * {factor} }}" for factor in range(70))
    source = f"kernel f(inout A: i32[9, 40]) {{ for 1 <= i < 9 {{ {updates} }} }}"
    Path("long.tw").write_text(source)
    assert any("budget" in line for line in command.json("check", "long.tw", "--target", simulator)["advice"])
    agree(source, [np.arange(360, dtype=np.int32).reshape(9, 40)], simulator)
