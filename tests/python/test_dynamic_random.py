"""Compares kernels whose sizes are left open with `interp`: random programs, and the conformance cases.

DYNAMIC_PROGRAMS sets how many programs are tried, FIRST_SEED where they start, and DYNAMIC_CASE_STEP how many
conformance cases there are for each that is run.
"""

import dataclasses
import os
import random
import re
import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from random_programs import generate, generate_small
from random_programs.comparison import difference, run_kernel
from test_conformance import FOLDER, RUNNER

import tilewright as tw

FIRST_SEED = int(os.environ.get("FIRST_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("DYNAMIC_PROGRAMS", "12")))
CASES = [
    pytest.param(case, id=f"{path.stem}-{case.name}")
    for path in sorted(FOLDER.glob("*.py"))
    for case in runpy.run_path(str(path)).get("CASES", [])
    if not case.heavy
]


def with_named_extents(program, extents):
    """The generator writes ranges as numbers. These become the sizes of the dimensions that have those extents."""
    source = re.sub(r"(?<=\w < )(\d+)\b(?!\.)", lambda m: f"N{m[1]}" if int(m[1]) in extents else m[1], program.source)
    return dataclasses.replace(program, source=source)


def resized(program, values):
    def resize(argument):
        shape = [values.get(extent, extent) for extent in argument.values.shape]
        return dataclasses.replace(argument, values=np.resize(argument.values, shape))

    return dataclasses.replace(program, arguments=[resize(argument) for argument in program.arguments])


def outcome(program, kernel):
    try:
        return run_kernel(program, kernel)
    except tw.Error as error:
        if error.code not in ("shape", "bounds"):
            raise
        return error.code


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed, targets):
    chance = random.Random(seed)
    program = (generate_small if seed % 3 == 0 else generate)(seed)
    extents = sorted({extent for argument in program.arguments for extent in argument.values.shape})
    if not extents:
        pytest.skip("it has no size")
    chosen = chance.sample(extents, min(len(extents), chance.choice((1, 1, 1, 2, 5))))
    program = with_named_extents(program, chosen)
    target, threads = chance.choice(("cpu", "cpu", "tiny-caches", "cpu:x86-64-v2")), chance.choice((1, 2, 3))
    names = [f"N{extent}" for extent in chosen]
    print(f"# FIRST_SEED={seed} DYNAMIC_PROGRAMS=1: {names} on {target}, {threads} threads\n{program.source}")
    kernel = tw.compile(program.source, target=targets.named(target), threads=threads, dynamic=names)
    interpreter = tw.compile(program.source, target="interp")
    # The generator keeps sums exact for its own extents, and so for smaller ones.
    smaller = [{extent: chance.randint(0, extent) for extent in chosen} for _ in range(3)]
    for values in [{}, {chosen[0]: 0}, dict.fromkeys(chosen, 1), *smaller]:
        call = resized(program, values)
        got, want = outcome(call, kernel), outcome(call, interpreter)
        is_refused = isinstance(got, str) or isinstance(want, str)
        assert got == want if is_refused else difference(call, got, want) is None, f"at {values}"


def compile_with_open_sizes(text, **options):
    """Leaves up to two sizes open, whose names it reads from the hint of an error."""
    with pytest.raises(tw.Error) as caught:
        tw.compile(text, **options, dynamic="no such size")
    known = re.match(r"its sizes are (.*)", caught.value.hint or "")
    names = known[1].split(", ") if known else []
    chance = random.Random(f"{FIRST_SEED} {text}")
    return tw.compile(text, **options, dynamic=chance.sample(names, min(len(names), chance.choice((1, 2)))))


@pytest.mark.parametrize("case", CASES[:: int(os.environ.get("DYNAMIC_CASE_STEP", "16"))])
def test_conformance_case(case):
    engine = SimpleNamespace(compile=compile_with_open_sizes, Error=tw.Error)
    assert RUNNER["failure"](engine, case, "cpu") is None
