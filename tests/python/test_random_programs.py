"""Compares `cpu` with `interp` on random programs.

RANDOM_PROGRAMS sets how many are tried, and FIRST_SEED where they start: each test's id is its seed.
"""

import json
import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from random_programs import generate

import tilewright as tw

FIRST_SEED = int(os.environ.get("FIRST_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("RANDOM_PROGRAMS", "150")))


def run(program, target, threads=None):
    """By name, each result and the whole memory around each argument after one call; None if it fails with `index`."""
    layouts = [argument.lay_out() for argument in program.arguments]
    try:
        results = tw.compile(program.source, target=target, threads=threads)(*(view for view, _ in layouts))
    except tw.Error as error:
        if error.code != "index":
            raise
        return None
    if not isinstance(results, tuple):
        results = () if results is None else (results,)
    memories = {argument.name: memory for argument, (_, memory) in zip(program.arguments, layouts, strict=True)}
    return dict(zip(program.results, map(np.asarray, results), strict=True)) | memories


def matches(got, want, tolerance):
    if want.dtype.kind in "biu":
        return got == want
    relative = absolute = 0.0
    if tolerance is not None:
        stored = ml_dtypes.finfo(want.dtype)
        computed = np.finfo(np.float64 if want.dtype == np.float64 else np.float32)
        # A half may be rounded in each of a few intermediates.
        relative = tolerance.roundings * float(computed.eps) + (4 * float(stored.eps) if stored.bits == 16 else 0)
        absolute = relative * tolerance.scale + 4 * float(stored.smallest_subnormal)
    return np.isclose(got.astype(np.float64), want.astype(np.float64), rtol=relative, atol=absolute, equal_nan=True)


def difference(program, got, want):
    """Says how two runs differ, or None."""
    if got is None or want is None:
        return None if got is want else f"only {'cpu' if got is None else 'interp'} failed with `index`"
    for name, expected in want.items():
        actual = got[name]
        if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
            return f"{name} is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
        wrong = np.argwhere(~np.asarray(matches(actual, expected, program.results.get(name))))
        if len(wrong) > 0:
            at = tuple(wrong[0].tolist())
            return f"{name}{list(at)} is {actual[at]}, not {expected[at]} ({len(wrong)} of {expected.size} differ)"
    return None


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
    (tmp_path / "kernel.tw").write_text(program.source)
    command = [sys.executable, "-m", "tilewright", "run", str(tmp_path / "kernel.tw"), "--verify", "--json"]
    extents = {extent for argument in program.arguments for extent in argument.values.shape}
    if extents:
        command += ["--size", ",".join(f"N{extent}={extent}" for extent in extents)]
    for argument in program.arguments:
        if argument.values.dtype.kind in "iu":
            np.save(tmp_path / argument.name, argument.values)
            command += ["--input", f"{argument.name}={tmp_path / argument.name}.npy"]
    report = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
    assert report["error"]["code"] == "index" if program.must_fail else report.get("verified"), report
