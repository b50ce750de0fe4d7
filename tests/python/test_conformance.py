"""Runs tests/conformance: every case on `cpu` and `opencl`, and the light ones on the other kinds of target."""

import runpy
from pathlib import Path

import pytest

import tilewright as tw

FOLDER = Path(__file__).parents[1] / "conformance"
RUNNER = runpy.run_path(str(FOLDER / "run.py"))
OTHER_CPUS = ("tiny-caches", "cpu:x86-64-v2", "cpu:x86-64")
SECONDS_TO_CALL_IT_A_HANG = 600


def all_cases(main_target, other_targets):
    for path in sorted(FOLDER.glob("*.py")):
        for turn, case in enumerate(runpy.run_path(str(path)).get("CASES", [])):
            for target in [main_target] if case.heavy else [main_target, *other_targets(turn)]:
                yield pytest.param(case, target, id=f"{target}-{path.stem}-{case.name}{'-heavy' * case.heavy}")


@pytest.mark.parametrize(
    ("case", "target"), list(all_cases("cpu", lambda turn: ["interp", OTHER_CPUS[turn % 3], "cuda:sm_90a+sim"]))
)
def test_case(case, target, targets):
    assert RUNNER["isolated_failure"](tw, case, targets.named(target), SECONDS_TO_CALL_IT_A_HANG) is None


@pytest.mark.parametrize(("case", "target"), list(all_cases("opencl", lambda _: ["opencl-gpu"])))
def test_case_on_opencl(case, target, targets):
    """Not isolated, as OpenCL does not survive a fork."""
    assert RUNNER["failure"](tw, case, targets.named(target)) is None
