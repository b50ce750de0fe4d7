"""The workloads under Oclgrind, which reports races, stray accesses and barriers that only some work-items reach.

It must be preloaded, so each test runs this file as a program. It exits 0 after a finding, which only its log tells.
"""

import re
import subprocess
import sys

import numpy as np
import pytest
from gpu_kernels import refusal
from known_kernels import BENCHMARKS, Problem

import tilewright as tw

WORKLOADS = [
    "matmul M=35,K=37,N=29",
    "matmul M=18,K=24,N=40 f16",
    "dense_gelu M=19,K=21,N=35",
    "batch_matmul L=2,M=13,K=19,N=18",
    "conv2d N=1,IH=7,IW=9,C=3,R=3,S=3,F=10,STRIDE=2,PAD=1",
    "depthwise N=1,IH=7,IW=9,C=12,R=3,S=3,STRIDE=1,PAD=1",
    "softmax M=5,N=301",
    "softmax M=1,N=2503 f16",
    "add_layernorm M=3,N=517",
    "transpose M=67,N=70",
    "scatter_add N=5,C=7,U=67",
    "scatter_add N=5,C=6,U=67 f16",
    "scatter_add N=5,C=7,U=67 bf16",
    "attention B=1,H=1,S=19,D=6,CAUSAL=1",
    "min_plus M=19,K=21,N=17",
    "jacobi2d M=13,N=37,STEPS=2",
]

# One work-item fails before a barrier, in a loop with barriers, and in a loop that only its failure ends.
FAILING = [
    "T[i] = A[I[i]]; S = sum[i](T[i]); for i < N { Y[i] = T[N - 1 - i] / S }",
    "for t < 3 { for i < N { Y[i] += A[I[i] * t] }; for i < N // 2 { Y[i] += Y[N - 1 - i] } }",
    "for t < I[0] + 4611686018427387904 { for i < N { Y[i] += A[I[i]] } }",
]


def run_workload(text):
    problem = Problem(text)
    if problem.kernel != "jacobi2d":
        problem.check(target="opencl")
        return
    got, want = problem.arguments(), problem.arguments()
    problem.run(got, target="opencl")
    problem.run(want, target="interp")
    np.testing.assert_allclose(got, want, atol=1e-5)


def run_failing(body):
    kernel = tw.compile(f"kernel f(A: f32[N], I: i64[N], inout Y: f32[N]) {{ {body} }}", target="opencl")
    at = np.zeros(100, np.int64)
    at[77] = -(2**40)
    error = refusal(kernel, np.ones(100, np.float32), at, np.zeros(100, np.float32))
    assert error.code == "index"
    assert str(-(2**40)) in str(error)


def findings(folder, function, cases, *options, must_pass=True):
    log = folder / "oclgrind.log"
    script = function.__code__.co_filename
    command = ["oclgrind", "--data-races", "--max-errors", "5", "--log", log, *options, sys.executable, script]
    result = subprocess.run([*command, function.__name__, *cases], capture_output=True, check=False, timeout=600)
    assert result.returncode == 0 or not must_pass, result.stderr.decode()
    return log.read_text()


def test_every_workload_is_listed():
    kernels = re.findall(r"^kernel (\w+)", (BENCHMARKS / "workloads.tw").read_text(), re.MULTILINE)
    assert {text.split()[0] for text in WORKLOADS} == set(kernels)


@pytest.mark.parametrize("limits", [(), ("--max-wgsize", "64", "--local-mem-size", "8192")], ids=["usual", "small"])
def test_the_workloads_are_clean(limits, tmp_path):
    assert findings(tmp_path, run_workload, WORKLOADS, *limits) == ""


def test_a_failed_subscript_leaves_no_one_waiting_and_touches_nothing(tmp_path):
    assert findings(tmp_path, run_failing, FAILING) == ""


@pytest.mark.parametrize(
    ("fault", "words"), [("-Dbarrier=mem_fence", "data race"), ("-Dget_group_id=get_global_id", "Invalid read")]
)
def test_the_checks_bite(fault, words, tmp_path):
    log = findings(tmp_path, run_workload, ["softmax M=5,N=301"], "--build-options", fault, must_pass=False)
    assert words in log


if __name__ == "__main__":
    for case in sys.argv[2:]:
        globals()[sys.argv[1]](case)
