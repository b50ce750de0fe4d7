"""Compares `cpu` with `interp` on random programs.

RANDOM_PROGRAMS sets how many are tried, and FIRST_SEED where they start: each test's id is its seed.
"""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from random_programs import generate
from random_programs.comparison import difference, run

FIRST_SEED = int(os.environ.get("FIRST_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("RANDOM_PROGRAMS", "150")))


def describe(seed, program):
    views = [(argument.name, argument.lay_out()[0]) for argument in program.arguments]
    layouts = "".join(f"# {name}: shape {view.shape}, byte strides {view.strides}\n" for name, view in views)
    return f"# Repeat with FIRST_SEED={seed} RANDOM_PROGRAMS=1\n{layouts}{program.source}"


@pytest.mark.parametrize("seed", SEEDS)
def test_cpu_agrees_with_the_interpreter(seed):
    program = generate(seed)
    print(describe(seed, program))  # pytest shows it on failure
    want = run(program, "interp")
    assert (want is None) == program.must_fail
    for threads in (1, 2, 3):
        assert difference(program, run(program, "cpu", threads), want) is None, f"on {threads} threads"


def write_call(program, folder):
    """Saves the source and the integer arguments, and gives the command's options for them."""
    (folder / "kernel.tw").write_text(program.source)
    options = [str(folder / "kernel.tw")]
    extents = {extent for argument in program.arguments for extent in argument.values.shape}
    if extents:
        options += ["--size", ",".join(f"N{extent}={extent}" for extent in extents)]
    for argument in program.arguments:
        if argument.values.dtype.kind in "iu":
            np.save(folder / argument.name, argument.values)
            options += ["--input", f"{argument.name}={folder / argument.name}.npy"]
    return options


@pytest.mark.parametrize("seed", SEEDS[::5])
def test_other_targets_agree_with_the_interpreter(seed, targets, command, tmp_path):
    program = generate(seed)
    print(describe(seed, program))
    name, threads = ("tiny-caches", "cpu:x86-64-v2", "cpu:x86-64", "wide")[seed % 4], (1, 3, 16)[seed // 4 % 3]
    if name == "wide":
        options = (*write_call(program, tmp_path), "--target", targets.wide(seed // 12), "--threads", str(threads))
        got = run(program, "cpu", threads, command.schedule(*options))
    else:
        got = run(program, targets.named(name), threads)
    assert difference(program, got, run(program, "interp")) is None, f"for {name} on {threads} threads"


def test_the_comparison_notices_one_wrong_element():
    planted = 0
    for seed in range(30):
        program = generate(seed)
        want = run(program, "interp")
        if want is None:
            continue
        assert difference(program, run(program, "interp"), want) is None
        for name in program.results:
            wrong = want[name].copy()
            if wrong.size > 0 and abs(float(wrong.flat[-1])) < 10:
                wrong.flat[-1] = not wrong.flat[-1] if wrong.dtype == bool else wrong.flat[-1] + 1
                assert difference(program, want | {name: wrong}, want) is not None, describe(seed, program)
                planted += 1
    assert planted >= 10


@pytest.mark.parametrize("seed", SEEDS[: (len(SEEDS) + 7) // 8])
def test_verification_accepts_cpu_on_inexact_data(seed, tmp_path):
    """The command draws fractions for the floats, so here the order of sums and fused multiplies do show."""
    program = generate(seed)
    print(describe(seed, program))
    command = [sys.executable, "-m", "tilewright", "run", *write_call(program, tmp_path), "--verify", "--json"]
    report = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
    assert report.get("error", {}).get("code") == ("index" if program.must_fail else None), report
    assert program.must_fail or report["verified"] or report["undecided_elements"] > 0
