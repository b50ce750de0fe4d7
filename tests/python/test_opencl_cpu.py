"""OpenCL on a device that is a CPU, which gets the CPU's schedules and vectors.

PoCL takes the forms of the vector functions that use Clang's builtins, and Oclgrind the standard ones.
"""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from gpu_kernels import refusal
from known_kernels import Problem
from opencl_gpus import USUAL
from random_programs import generate
from random_programs.arguments import dtype_of
from random_programs.comparison import difference, run
from test_oclgrind import findings

import tilewright as tw

SMALL_CPU = USUAL | {
    "name": "a small CPU",
    "type": "cpu",
    "compute_units": 3,
    "max_threads": 64,
    "shared_bytes": 8192,
    "vector_bytes": 32,
    "vector_registers": 16,
    "l1_bytes": 4096,
    "l2_bytes": 32768,
    "l3_bytes": 65536,
}
CHANGES = {
    "small": {},
    "wide": {"vector_bytes": 64, "vector_registers": 32, "shared_bytes": 1024},
    "narrow": {"vector_bytes": 16, "fma": False},
    "oclgrind": {"fma": False, "exact_division": False},
    "no-f64": {"extensions": []},
}

# Just large enough to be shared among work-groups.
WORKLOADS = [
    "matmul M=87,K=81,N=95",
    "matmul M=80,K=72,N=104 f16",
    "dense_gelu M=79,K=81,N=95",
    "batch_matmul L=5,M=43,K=59,N=54",
    "conv2d N=1,IH=19,IW=21,C=9,R=3,S=3,F=21,STRIDE=1,PAD=1",
    "depthwise N=1,IH=31,IW=29,C=20,R=3,S=3,STRIDE=1,PAD=1",
    "softmax M=45,N=301",
    "add_layernorm M=37,N=517",
    "transpose M=303,N=290",
    "scatter_add N=600,C=160,U=567",
    "attention B=1,H=3,S=37,D=12,CAUSAL=1",
    "min_plus M=79,K=81,N=77",
]


def describe(folder, name):
    path = Path(folder, f"{name}.json")
    path.write_text(json.dumps(SMALL_CPU | CHANGES[name]))
    return str(path)


@pytest.mark.parametrize("text", WORKLOADS)
def test_workload(text, tmp_path):
    turn = WORKLOADS.index(text)
    Problem(text, turn).check(target=describe(tmp_path, ("small", "wide", "narrow")[turn % 3]))


def run_described(target_and_text):
    target, text = target_and_text.split("|")
    Problem(text).check(target=target)


def test_the_workloads_are_clean_under_oclgrind(tmp_path, command):
    target = describe(tmp_path, "oclgrind")
    for text in WORKLOADS:
        launches = command.json("check", *Problem(text).options, "--target", target)["launches"]
        assert any(launch["blocks"] > 1 for launch in launches), text
    # Oclgrind miscomputes the vectors of single bits that its optimiser makes of masks.
    options = ("--local-mem-size", "8192", "--max-wgsize", "64", "--build-options", "-cl-opt-disable")
    assert findings(tmp_path, run_described, [f"{target}|{text}" for text in WORKLOADS], *options) == ""


def test_work_groups_that_run_at_once_have_their_own_local_arrays(command):
    problem = Problem("matmul M=512,K=512,N=515")
    (launch,) = command.json("check", *problem.options, "--target", "opencl", "--threads", "2")["launches"]
    assert (launch["threads"], launch["blocks"] > 1, launch["shared_bytes"] > 0) == (1, True, True)
    problem.check(target="opencl", threads=2)


def test_a_panel_that_local_memory_cannot_hold_goes_to_scratch(command, tmp_path):
    problem = Problem("matmul M=87,K=81,N=95")
    report = command.json("check", *problem.options, "--target", describe(tmp_path, "wide"))
    assert report["launches"][0]["shared_bytes"] <= 1024 < report["scratch_bytes"]


@pytest.mark.parametrize("seed", range(24))
def test_random_program(seed, tmp_path):
    program = generate(seed)
    target = describe(tmp_path, ("small", "wide", "narrow")[seed % 3])
    assert difference(program, run(program, target), run(program, "interp")) is None, program.source


INTEGER_FORMS = (
    "a + b; a * b - a; -a; abs(a); min(a, b); a // b; a % b; a // 7; a % 7; a // 8; a % 8; a << b; a >> b; a << 3; "
    "a >> 3; a ** (b & 3); ~a ^ b; (a < b) == (b < 3); (a < b) < (b < 3); bool(a); f32(a); i8(a); i64(a < b)"
)
FLOAT_FORMS = (
    "min(a, b); max(a, b); max(a, 0); min(a, 0); max(a, -0.0); clamp(a, -2, 3); abs(a); floor(a); ceil(a); round(a); "
    "a / b; a % b; sqrt(a); isnan(a); isinf(a); a != b; a <= b; bool(a); i8(a); u16(a); i32(a); u32(a); i64(a); "
    "u64(a); f16(a); bf16(a); f64(a); a if isnan(f64(b)) or b < 1 else b; min(-0.0, a); -0.0 if a < 0 else a; "
    "-0.0 if a > 0 else a; a if not a < -0.0 else 0; -0.0 if a <= 0 else a"
)


def corner_values(dtype):
    if dtype.kind in "iu":
        limits, bits = np.iinfo(dtype), 8 * dtype.itemsize
        values = [0, 1, 2, 7, 15, bits - 1, bits, limits.max, limits.min, limits.min + 1, -1, -7, -8, -15]
        return np.array([value % 2**bits for value in values], f"u{dtype.itemsize}").view(dtype)
    sizes = [0, 1e-40, 6e-8, 0.49999997, 0.5, 1.5, 2.5, 127.9, 65520, 2**31, 2**32, 2**63, 2**64, np.inf]
    with np.errstate(over="ignore"):
        return np.array([*sizes, *(-float(size) for size in sizes), np.nan]).astype(dtype)


@pytest.mark.parametrize(
    ("type_", "lanes"),
    [("i8", 32), ("u16", 16), ("i32", 8), ("i64", 4), ("u64", 2), ("f16", 4), ("f32", 8), ("f64", 4)],
)
def test_vector_operations_keep_the_language_s_meaning(type_, lanes):
    dtype = dtype_of(type_)
    forms = (INTEGER_FORMS if dtype.kind in "iu" else FLOAT_FORMS).split("; ")
    names = [f"Y{number}" for number in range(len(forms))]
    terms = [re.sub(r"\b[ab]\b", lambda match: f"{match[0].upper()}[i]", form) for form in forms]
    body = "\n".join(f"{name}[i] = {term}" for name, term in zip(names, terms, strict=True))
    source = f"kernel f<T>(A: T[N], B: T[N]) -> ({', '.join(names)}) {{\n{body}\n}}"
    schedule = "\n".join(f"vectorize {name}.i by {lanes}" for name in names)
    a, b = (np.ascontiguousarray(grid).ravel() for grid in np.meshgrid(*[corner_values(dtype)] * 2))
    results = tw.compile(source, target="opencl", schedule=schedule)(a, b)
    for form, got, want in zip(forms, results, tw.compile(source, target="interp")(a, b), strict=True):
        got, want = np.asarray(got), np.asarray(want)
        if want.dtype.kind not in "biu":
            got, want = got.astype(np.float64), want.astype(np.float64)
            np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]), form)
        np.testing.assert_array_equal(got, want, form)


def test_functions_of_f32_need_no_f64(tmp_path):
    source = "kernel f(X: f32[N]) -> Y { Y[i] = X[i] ** X[i] + sin(X[i] * 1e6) + X[i] % 0.3 }"
    x = np.linspace(0.1, 4, 37, dtype=np.float32)
    got = tw.compile(source, target=describe(tmp_path, "no-f64"))(x)
    np.testing.assert_allclose(got, tw.compile(source, target="interp")(x), rtol=1e-6, atol=1e-6)


# The loops over `t` and `u` run on the host when the rows are long. `I` is checked, so no step can reorder them.
SWEEPS = """kernel f(inout A: i32[N], inout B: i32[N], I: i64[N], Flag: i32[1], STEPS: size) {
  for t < STEPS {
    for t <= u < STEPS {
      for i < N { B[i] = A[I[i]] + i32(u) }
      A[0] = B[1] * 3
      if Flag[0] > t { for i < N { A[i] += B[I[i]] } } else { for i < N { A[i] -= B[I[i]] * 5 } }
    }
  }
}"""


def sweep_arguments(count):
    generator = np.random.default_rng(0)
    a, b = generator.integers(-9, 9, (2, count), np.int32)
    return a.copy(), b.copy(), generator.permutation(count), np.array([1], np.int32)


@pytest.mark.parametrize(("count", "launches"), [(80_000, 1), (1_300_000, 4)])
def test_loops_go_to_the_host_only_where_launches_pay(count, launches, command, tmp_path):
    (tmp_path / "f.tw").write_text(SWEEPS)
    report = command.json("check", "f.tw", "--size", f"N={count},STEPS=3", "--target", "opencl", "--threads", "2")
    assert len(report["launches"]) == launches
    assert any("one core runs" in line for line in report["advice"]) == (launches == 1)
    got, want = sweep_arguments(count), sweep_arguments(count)
    tw.compile(SWEEPS, target="opencl", threads=2)(*got, STEPS=3)
    tw.compile(SWEEPS, target="cpu", threads=1)(*want, STEPS=3)
    np.testing.assert_array_equal(got[:2], want[:2])


def test_a_failed_subscript_stops_the_later_launches():
    a, b, places, flag = sweep_arguments(600_000)
    places[500_001] = -77
    before = a.copy()
    error = refusal(tw.compile(SWEEPS, target="opencl", threads=2), a, b, places, flag, STEPS=3)
    assert (error.code, "-77" in str(error)) == ("index", True)
    np.testing.assert_array_equal(a, before)


def test_uneven_turns_are_each_run_once():
    source = "kernel f(X: i32[N]) -> Y { Y[i < N] = sum[k <= i](X[k] * X[i - k]) }"
    x = np.random.default_rng(0).integers(-9, 9, 1501, np.int32)
    kernel = tw.compile(source, target="opencl", threads=3, schedule="split Y.i by 70 as rows\nparallel rows")
    np.testing.assert_array_equal(kernel(x), np.convolve(x, x)[: len(x)])


def test_a_printed_schedule_gives_the_same_source(command, tmp_path):
    options = (*Problem("dense_gelu M=259,K=141,N=175").options, "--target", "opencl")
    (tmp_path / "steps").write_text(command.schedule(*options))
    source = command.text("emit", *options, "--stage", "source")
    assert command.text("emit", *options, "--schedule", "steps", "--stage", "source") == source
    assert not re.search(r"double|f64|EXTENSION", source)


def test_names_of_the_source_s_own_are_fine_names():
    source = """kernel f(load_float8: f32[N], group: f32[N], body_of_compute_Y: f32[N], PREFETCH: f32) -> Y {
      Y[max_float8] = max(load_float8[max_float8], group[max_float8]) + body_of_compute_Y[max_float8] * PREFETCH
    }"""
    x = np.arange(37, dtype=np.float32)
    np.testing.assert_array_equal(tw.compile(source, target="opencl")(x, x[::-1], x, 2), np.maximum(x, x[::-1]) + 2 * x)


if __name__ == "__main__":
    for case in sys.argv[2:]:
        globals()[sys.argv[1]](case)
