"""The benchmark's loop nests against the interpreter, and the benchmark's own checks."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "benchmarks"))

from harness.loops.cases import CASES, SOURCE
from harness.loops.compilers import COMPILERS, Compiler
from harness.loops.measure import Referee
from harness.results import BenchmarkError

TINY = {"M": 13, "N": 11, "K": 7, "P": 5, "Q": 3, "R": 2, "STEPS": 3}
SEVERAL_TILES = {"M": 83, "N": 71, "K": 59, "P": 37, "Q": 7, "R": 5, "STEPS": 5}

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.kernel)


def resized(case, sizes):
    if case.kernel == "heat3d":
        sizes = sizes | {"N": min(sizes["N"], 23)}
    return replace(case, sizes={name: sizes[name] for name in case.sizes})


def call_of(case, arguments, **options):
    kernel = tw.load(SOURCE, kernel=case.kernel, **options)
    return lambda: kernel(*arguments.values.values(), **arguments.sizes)


def referee_after_interpreter(case, arguments):
    referee = Referee(arguments)
    referee.time(call_of(case, arguments, target="interp"))
    referee.check("the interpreter")
    return referee


@each_case
@pytest.mark.parametrize(("sizes", "target"), [(TINY, "cpu"), (SEVERAL_TILES, "cpu"), (SEVERAL_TILES, "tiny-caches")])
def test_compiled_loops_agree_with_the_interpreter(case, sizes, target, targets):
    case = resized(case, sizes)
    arguments = case.arguments()
    referee = referee_after_interpreter(case, arguments)
    referee.take_turn("compiled code", call_of(case, arguments, target=targets.named(target), threads=3))


@each_case
@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_the_loops_in_c_agree_with_the_interpreter(case, tmp_path):
    case = resized(case, TINY)
    arguments = case.arguments()
    quick = replace(COMPILERS[0], flags=("-O0",))
    referee_after_interpreter(case, arguments).take_turn("C", quick.build(case, arguments.values.values(), tmp_path))


def test_each_turn_starts_from_the_same_arrays_and_a_wrong_one_is_found():
    arguments = resized(CASES[0], TINY).arguments()
    referee, updated = Referee(arguments), arguments.values["C"]
    for contender in ("first", "second"):
        referee.take_turn(contender, lambda: np.add(updated, 1, out=updated))
    with pytest.raises(BenchmarkError, match="in C, idle gave"):
        referee.take_turn("idle", lambda: None)


def test_an_absent_compiler_is_explained(tmp_path):
    assert "cannot run" in Compiler("none", str(tmp_path / "cc"), ()).why_absent(tmp_path)
