"""The GPU check and the GPU benchmark keep going after a failure, and blame the right case. No GPU is needed."""

import json
import math
import os
import re
import runpy
import sys
from pathlib import Path

import pytest
from cuda_products import small_chip
from known_kernels import Problem

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "benchmarks"), str(ROOT / "scripts")]

from case_runner import Limits, run_cases  # noqa: E402
from check_gpu import describe_crowded  # noqa: E402
from harness.gpu import report  # noqa: E402
from harness.gpu.cases import CASES  # noqa: E402
from harness.gpu.launch import persist  # noqa: E402
from harness.gpu.results import Row, Run, Setup  # noqa: E402
from harness.results import Failure  # noqa: E402

import tilewright as tw  # noqa: E402

# `racy` gives a right result, and spoils the status as a sanitizer does.
WORKER = """
for name; do
  echo "start $name"
  case $name in
    wrong) echo "got 1, want 2"; exit 1 ;;
    crash) kill -TERM $$ ;;
    hang) sleep 600 ;;
    racy) status=3 ;;
  esac
  echo "passed $name"
done
exit ${status:-0}
"""
COMMAND = ["sh", "-c", WORKER, "worker"]
GPU_CASES = runpy.run_path(str(ROOT / "tests" / "gpu" / "cases.py"))


def test_a_failure_or_a_crash_costs_one_case():
    outcome = run_cases(COMMAND, ["a", "wrong", "b", "crash", "c"], Limits(math.inf))
    assert (outcome.passed, outcome.not_run) == (["a", "b", "c"], [])
    assert outcome.failed == {"wrong": "exit status 1: got 1, want 2", "crash": "Terminated"}


@pytest.mark.parametrize("names", [["a", "racy", "b"], ["a", "racy", "wrong", "b"]])
def test_a_sanitizers_verdict_falls_on_the_case_that_caused_it(names):
    outcome = run_cases(COMMAND, names, Limits(math.inf))
    assert outcome.passed == ["a", "b"]
    assert outcome.failed["racy"] == "exit status 3, after a right result"


def test_a_silent_process_is_ended():
    outcome = run_cases(COMMAND, ["hang"], Limits(math.inf, silent_seconds=0.1))
    assert outcome.failed["hang"].startswith("no answer in 0.1 s")


def test_cases_beyond_the_deadline_have_not_passed():
    outcome = run_cases(COMMAND, ["a", "b"], Limits(-math.inf))
    assert (outcome.passed, outcome.failed, outcome.not_run) == ([], {}, ["a", "b"])


def row(name, seconds=1, target_ratio=None):
    return Row(name, None, 10, seconds, {"eager": 3, "torch.compile": 2}, {}, 0.5, target_ratio)


def measure_with_faults(request, done):
    names = ["a", "fault", "crash", "b"]
    yield Setup("a GPU", {}, names)
    for name in names[len(done) :]:
        if name == "fault":
            yield Failure(name, "an illegal address")
            return
        if name == "crash":
            os._exit(9)
        yield row(name)


@pytest.mark.slow
def test_the_benchmark_starts_again_after_a_fault_or_a_crash():
    assert list(persist(measure_with_faults, None, math.inf))[1:] == [
        row("a"),
        Failure("fault", "an illegal address"),
        Failure("crash", "the process ended with status 9"),
        row("b"),
    ]


def test_a_target_is_judged_against_the_faster_peer():
    rows = [row("quick", 1, 1.4), row("slow", 2.5, 0.95), row("other")]
    assert re.search(r"2\.00x +1\.40x met", report.text_row(rows[0]))
    assert re.search(r"0\.80x +0\.95x MISSED", report.text_row(rows[1]))
    assert "1 of the 2 measured rows" in report.as_markdown(Run(False, rows=rows))
    assert "the times mean nothing" in report.as_markdown(Run(True, rows=rows))


def test_every_benchmark_row_names_a_kernel():
    assert len({case.name for case in CASES}) == len(CASES)
    for source, kernel in {(case.source, case.kernel) for case in CASES}:
        assert tw.load(source, kernel=kernel).name == kernel


@pytest.mark.slow
def test_the_ragged_cases_are_right_on_the_cpu():
    checks = [check for name, check in GPU_CASES["ragged"]() if name.endswith(" f16") or "int8" in name]
    assert len(checks) > 20
    for check in checks:
        check("cpu")


@pytest.mark.slow
def test_the_sanitizers_cases_reach_every_part_of_a_large_product(command, tmp_path):
    """On a whole GPU, shapes that are small enough for a sanitizer use none of these."""
    whole = json.loads(Path(small_chip(tmp_path, 90, 132).removesuffix("+sim")).read_text())
    target = describe_crowded("cuda", [whole], tmp_path) + "+sim"
    calls = [(*Problem(f"{text} f16").options, "--target", target) for text in GPU_CASES["CROWDED_CONTRACTIONS"]]
    sources = [command.text("emit", *call, "--stage", "source") for call in calls]
    assert all("wgmma.mma_async" in source for source in sources)
    for part in "m64n256k16", "setmaxnreg", ".im2col", "global.shared::cta", "cp.async.cg":
        assert any(part in source for source in sources), part
    assert any(source.count("__global__") > 1 for source in sources)
    assert any(re.search("persist .* by 2", command.schedule(*call)) for call in calls)


def test_the_check_of_real_functions_tells_four_units_from_five(monkeypatch):
    def claim(function):
        monkeypatch.setitem(GPU_CASES["REAL_FUNCTIONS"], "sqrt", function)
        GPU_CASES["check_function"]("sqrt", "float32", "cpu")

    exact = GPU_CASES["REAL_FUNCTIONS"]["sqrt"]
    claim(lambda x: exact(x) * (1 + 3 * 2**-24))
    with pytest.raises(AssertionError, match="sqrt"):
        claim(lambda x: exact(x) * (1 + 5 * 2**-24))
