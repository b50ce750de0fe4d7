"""Runs tests/conformance: every case on `cpu`, and the light ones on `interp`, another CPU and a simulated GPU."""

import runpy
from pathlib import Path

import pytest

import tilewright as tw

FOLDER = Path(__file__).parents[1] / "conformance"
RUNNER = runpy.run_path(str(FOLDER / "run.py"))
OTHER_TARGETS = ("tiny-caches", "cpu:x86-64-v2", "cpu:x86-64")
SECONDS_TO_CALL_IT_A_HANG = 600


def all_cases():
    for path in sorted(FOLDER.glob("*.py")):
        for turn, case in enumerate(runpy.run_path(str(path)).get("CASES", [])):
            for target in ["cpu"] if case.heavy else ["cpu", "interp", OTHER_TARGETS[turn % 3], "cuda:sm_90a+sim"]:
                yield pytest.param(case, target, id=f"{target}-{path.stem}-{case.name}{'-heavy' * case.heavy}")


@pytest.mark.parametrize(("case", "target"), list(all_cases()))
def test_case(case, target, targets):
    assert RUNNER["isolated_failure"](tw, case, targets.named(target), SECONDS_TO_CALL_IT_A_HANG) is None
