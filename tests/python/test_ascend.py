"""Kernels on the simulated Ascends, which also report hazards, races, stray copies and junk."""

import json
import os
import re
import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from gpu_kernels import MATMUL, refusal
from known_kernels import Problem

import tilewright as tw

CHIPS = "ascend:910+sim", "ascend:310+sim"
CONFORMANCE = Path(__file__).parents[1] / "conformance"
REVERSED_ADD = "kernel f(A: f32[N], B: f32[N]) -> C { C[i] = A[i] + B[N - 1 - i] }"
RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("target", CHIPS)
@pytest.mark.parametrize("size", [5, 100_003])
def test_a_reversed_add(size, target):
    a, b = RANDOM.standard_normal((2, size), np.float32)
    np.testing.assert_array_equal(tw.compile(REVERSED_ADD, target=target)(a, b), a + b[::-1])


def test_its_source_is_as_a_person_would_write_it(command):
    Path("f.tw").write_text(REVERSED_ADD)
    source = command.text("emit", "f.tw", "--size", "N=5", "--target", "ascend:310", "--stage", "source")
    assert source == (Path(__file__).with_name("reversed_add.cce")).read_text()


@pytest.mark.parametrize("target", CHIPS)
@pytest.mark.parametrize(
    "text",
    [
        "matmul M=131,K=77,N=203",
        "dense_gelu M=79,K=181,N=95",
        "conv2d N=2,IH=19,IW=21,C=9,R=3,S=3,F=21,STRIDE=2,PAD=1",
        "softmax M=145,N=301",
        "add_layernorm M=137,N=517",
        "transpose M=503,N=390",
    ],
)
def test_the_workloads_verify_in_f16(text, target, command):
    run = command.json("run", *Problem(f"{text} f16").options, "--target", target, "--verify")
    assert (run["verified"], run["undecided_elements"]) == (True, 0)


@pytest.mark.parametrize(
    ("text", "units"),
    [
        ("matmul M=300,K=528,N=272 f16", "cube"),
        ("matmul M=1001,K=32,N=7 f16", "cube"),
        ("matmul M=2,K=16,N=3 f16", "cube"),
        ("matmul M=40,K=64,N=515 f16", "cube"),
        ("matmul_nt M=33,K=96,N=70 f16", "cube"),
        ("matmul_tn M=33,K=96,N=70 f16", "cube"),
        ("matmul_tt M=33,K=50,N=70 f16", "vector vector cube"),
        ("matmul_to_columns M=33,K=48,N=70 f16", "cube"),
        ("matmul_int8 M=45,K=100,N=37", "vector vector cube"),
        ("batch_matmul L=5,M=43,K=59,N=54 f16", "vector vector cube"),
        ("conv2d N=1,IH=14,IW=14,C=32,R=3,S=3,F=48,STRIDE=1,PAD=0 f16", "cube"),
        ("conv2d N=2,IH=14,IW=14,C=32,R=3,S=3,F=48,STRIDE=1,PAD=1 f16", "vector cube"),
        ("conv2d_guarded_product N=1,IH=9,IW=8,C=16,R=3,S=2,F=20,STRIDE=1,PAD=1 f16", "vector cube"),
        ("conv2d_nchw N=2,C=5,IH=11,IW=9,F=18,R=3,S=3,STRIDE=2,PAD=1 f16", "vector vector cube"),
        ("conv2d_int8 N=1,IH=9,IW=9,C=7,R=3,S=3,F=9,STRIDE=1,PAD=1", "vector vector cube"),
        ("matmul M=19,K=23,N=41", "vector"),
        ("matrix_vector M=77,K=9001 f16", "vector"),
        ("depthwise N=1,IH=13,IW=11,C=20,R=3,S=3,STRIDE=1,PAD=1 f16", "vector"),
        ("max_pool N=1,IH=13,IW=11,C=20,WINDOW=3,STRIDE=2,PAD=1", "vector"),
        ("softmax M=1001,N=5 f16", "vector"),
        ("softmax M=9,N=20011", "vector vector vector vector"),
        ("column_sums M=4500,N=70", "vector"),
        ("whole_sum M=700,N=1001", "vector"),
        ("row_argmax M=50,N=77", "vector"),
        ("transpose M=70,N=45", "vector"),
        ("nchw_to_nhwc N=2,C=35,H=5,W=7 f16", "vector"),
        ("gather N=50,C=33,U=70", "vector"),
        ("gather_columns C=9,N=50,U=70", "vector"),
        ("concat M=21,P=19,Q=30", "vector"),
        ("scatter_add N=20,C=35,U=50", "vector vector"),
    ],
)
def test_each_path_gives_the_answer_on_its_unit(text, units, command):
    problem = Problem(text)
    launches = command.json("check", *problem.options, "--target", CHIPS[0])["launches"]
    assert " ".join(launch["unit"] for launch in launches) == units
    problem.check(target=CHIPS[len(text) % 2])


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.int64], ids=lambda dtype: dtype.__name__)
@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (2, 33), (700, 3), (67, 65), (3, 4099)], ids=str)
def test_tails_leave_their_neighbours_alone(shape, dtype):
    source = """kernel f<T>(X: T[M, N], inout Y: T[M + 2, N + 3]) -> Z {
      for i < M, j < N { Y[i + 1, j + 2] = X[i, j] }
      Z[i < M, j] = X[M - 1 - i, j]
    }"""
    x = RANDOM.integers(1, 100, shape).astype(dtype)
    y = np.zeros(np.add(shape, (2, 3)), dtype)
    np.testing.assert_array_equal(tw.compile(source, target=CHIPS[0])(x, y), x[::-1])
    np.testing.assert_array_equal(y, np.pad(x, [(1, 1), (2, 1)]))


@pytest.mark.parametrize(
    "text", ["matmul M=150,K=200,N=90 f16", "add_layernorm M=37,N=117 f16", "running_sums M=3,N=1500"]
)
def test_a_described_chip_with_small_buffers(text, tmp_path):
    sizes = dict.fromkeys(["ub_bytes", "l1_bytes", "l0a_bytes", "l0b_bytes", "l0c_bytes"], 8192)
    rates = dict.fromkeys(["megahertz", "l2_bytes", "read_rate", "write_rate", "l2_read_rate"], 64)
    chip = {"version": 1, "target": "", "name": "small", "kind": "ascend", "chip": 910, "cores": 3} | sizes | rates
    (tmp_path / "chip.json").write_text(json.dumps(chip))
    Problem(text).check(target=f"{tmp_path}/chip.json+sim")


@pytest.mark.parametrize(("target", "fewest"), [(CHIPS[0], 28), (CHIPS[1], 25)])
def test_the_operators_conform_or_are_refused(target, fewest):
    failure = runpy.run_path(str(CONFORMANCE / "run.py"))["failure"]
    outcomes = {
        case.name: failure(tw, case, target) for case in runpy.run_path(str(CONFORMANCE / "operators.py"))["CASES"]
    }
    assert {name: why for name, why in outcomes.items() if why and not why.startswith("unsupported:")} == {}
    assert list(outcomes.values()).count(None) >= fewest


@pytest.mark.parametrize("target", CHIPS)
@pytest.mark.parametrize(
    ("text", "low", "high"),
    [
        ("sqrt(x)", 0, 1e6),
        ("rsqrt(x)", 1e-3, 1e6),
        ("exp(x)", -80, 80),
        ("expm1(x)", -3, 3),
        ("log(x)", 1e-3, 1e3),
        ("log1p(x)", -0.9, 3),
        ("tanh(x)", -10, 10),
        ("erf(x)", -4, 4),
        ("sigmoid(x)", -30, 30),
        ("atan2(x, 2 - x)", -9, 9),
        ("x ** -1.5", 0.1, 9),
    ],
)
def test_real_functions_are_within_4_ulp(text, low, high, target):
    source = "fn g(x) = %s\nkernel f<T>(X: T[N]) -> Y { Y[i] = g(X[i]) }"
    x = (RANDOM.integers(0, 2**20, 20_000) / 2**20 * (high - low) + low).astype(np.float32)
    want = tw.compile(source % text.replace("2 - x", "f32(2 - f32(x))"), target="interp")(x.astype(np.float64))
    error = np.abs(tw.compile(source % text, target=target)(x) - want)
    assert (error / np.spacing(np.abs(want).astype(np.float32))).max() <= 4


@pytest.mark.parametrize("target", CHIPS)
@pytest.mark.parametrize(
    "text",
    [
        "X[i] / X[N - 1 - i]",
        "X[i] / 7",
        "floor(X[i]) + 3 * ceil(X[i]) + 9 * round(X[i] * 0.5)",
        "X[i] if X[i] <= X[0] and not X[i] == 2.5 else -1",
        "X[i] > 3",
        "i32(i8(X[i])) + i32(u16(X[i]))",
        "f32(I[i]) + f32(i)",
        "f32(u32(I[i]))",
        "f16(I[i] >> 18)",
        "(I[i] ^ I[0]) * 3 + abs(I[i]) + (I[i] << 5) + I[i] // 7",
    ],
)
def test_composed_arithmetic_is_exact(text, target):
    source = f"kernel f(X: f32[N], I: i32[N]) -> Y {{ Y[i] = {text} }}"
    x = (RANDOM.standard_normal(5000) * 10.0 ** RANDOM.uniform(-3, 8, 5000)).astype(np.float32)
    x[1:41] = np.arange(-20, 20) + 0.5
    arguments = x, RANDOM.integers(-(2**31), 2**31, 5000, np.int32)
    got, want = (tw.compile(source, target=each)(*arguments) for each in (target, "interp"))
    np.testing.assert_array_equal(got, want)


def test_floats_saturate():
    kernel = tw.compile("kernel f(X: f16[N]) -> Y { Y[i] = X[i] * 2 }", target=CHIPS[0])
    assert kernel(np.float16([6e4, -np.inf, np.nan, 1])).tolist() == [65504, -65504, 0, 2]


@pytest.mark.parametrize("target", CHIPS)
def test_the_root_of_an_infinity_saturates(target):
    kernel = tw.compile("kernel f(X: f32[N]) -> Y { Y[i] = sqrt(X[i]) }", target=target)
    assert kernel(np.float32([np.inf, 0, 4])).tolist() == [np.finfo(np.float32).max, 0, 2]


@pytest.mark.parametrize(
    ("source", "steps"),
    [
        (
            """kernel f(A: i32[40, 20], inout Y: f32[40, 8]) -> Z {
              P[i] = min[j](A[i, j] & 3)
              Z[i < 40] = P[i] + P[39 - i]
              S[i] = max[j < 2](A[i, j] & 7)
              for i < 40 { Y[i, S[i]] = 1 }
            }""",
            "",
        ),
        (
            """kernel f(inout S: i32[900], A: i32[900, 3], B: i32[3]) -> Y {
              Y[i, j] = i8(A[i, j] + B[j])
              for i < 900, j < 3 { S[i] += i32(Y[i, j]) }
            }""",
            "",
        ),
        (
            "kernel f(inout S: i32[100], A: i32[100, 40]) { for i < 100, j < 40 { S[i] += A[i, j] } }",
            "tile S_update rows 9",
        ),
    ],
    ids=["a subscript from a fused tensor", "rows beside narrow bytes", "rows that are no whole block"],
)
def test_updates_that_follow_rows(source, steps, command):
    Path("f.tw").write_text(source)
    Path("steps").write_text(steps)
    assert command.json("run", "f.tw", "--target", CHIPS[0], "--schedule", "steps", "--verify")["verified"]


@pytest.mark.parametrize(
    ("chip", "body", "dtype", "words"),
    [
        (310, "Y[i] = i32(X[i])", np.float32, "310 cannot compute a conversion from f32 to i32.*the 910 has it"),
        (310, "Y[i < N] = sum[k < i](X[k])", np.float32, "'sum' of f32.*the 910 has it"),
        (910, "Y[i] = X[i] + X[i]", ml_dtypes.bfloat16, "from bf16 to f32: the 910B has bf16"),
        (910, "Y[i] = X[i] / 3", np.float64, "'/' of f64: no Ascend has"),
        (910, "Y[i] = sin(X[i])", np.float32, "'sin' of f32: neither the 310 nor the 910"),
    ],
)
def test_what_a_chip_lacks_is_refused_by_name(chip, body, dtype, words):
    kernel = tw.compile(f"kernel f<T>(X: T[N]) -> Y {{\n{body} }}", target=f"ascend:{chip}+sim")
    error = refusal(kernel, np.ones(9, dtype))
    assert (error.code, error.line, bool(re.search(words, error.message))) == ("unsupported", 2, True), error


@pytest.mark.parametrize("width", [1, 40], ids=["scalar", "vector"])
def test_a_subscript_out_of_range_is_reported(width):
    source = """kernel f(X: i32[N, C], I: i64[U]) -> Y {
      Y[n, c] = X[n, c]
      for u < U, c < C { Y[I[u], c] += X[I[U - 1 - u], c] }
    }"""
    error = refusal(tw.compile(source, target=CHIPS[1]), np.ones((9, width), np.int32), np.array([3, 8, -70, 0, 1]))
    assert (error.code, "-70" in error.message) == ("index", True)


def test_a_loop_in_time_runs_on_the_host():
    a = RANDOM.standard_normal((2, 40, 37), np.float32)
    b = a.copy()
    for target, arrays in ((CHIPS[0], a), ("interp", b)):
        Problem("jacobi2d M=40,N=37,STEPS=3").run(arrays, target=target)
    np.testing.assert_array_equal(a, b)


def test_there_is_no_driver_and_no_assembly(command):
    options = *Problem("softmax M=4,N=40").options, "--target", "ascend:910"
    assert "ascend:910+sim" in command.error("run", *options)["hint"]
    assert command.error("emit", *options, "--stage", "asm")["code"] == "unsupported"


@pytest.mark.parametrize(
    ("steps", "code", "words"),
    [
        ("vectorize C.j by 8", "schedule", "not a step for an Ascend"),
        ("tile D rows 16", "schedule", "choose from C"),
        ("tile C rows 20", "schedule", "a multiple of 16"),
        ("tile C buffers 3", "schedule", "1 or 2"),
        ("tile C rows 512 columns 512 depth 16", "resources", "bytes of L0C.*`tile C rows"),
    ],
)
def test_mistakes_in_a_schedule(steps, code, words):
    error = refusal(tw.compile(MATMUL, target=CHIPS[0], schedule=steps), *np.ones((2, 512, 512), np.float16))
    assert (error.code, bool(re.search(words, str(error), re.DOTALL))) == (code, True), error


def estimate(command, text, target, steps=""):
    Path("steps").write_text(steps)
    return command.json("run", *Problem(text).options, "--target", target, "--schedule", "steps", "--verify")[
        "estimate"
    ]


@pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="17 GFLOP take minutes under the sanitizers")
@pytest.mark.parametrize("target", CHIPS)
def test_a_large_product_keeps_the_cube_busy(target, command):
    assert estimate(command, "matmul M=2048,K=2048,N=2048 f16", target)["pipe_use"]["M"] >= 0.7


@pytest.mark.parametrize(("text", "name"), [("matmul M=512,K=1024,N=512 f16", "C"), ("add M=2000,N=1000", "Y")])
@pytest.mark.slow
def test_double_buffering_shows_its_gain(text, name, command):
    single, double = (estimate(command, text, CHIPS[0], f"tile {name} buffers {count}")["cycles"] for count in (1, 2))
    assert single > 1.1 * double


@pytest.mark.parametrize(
    "template", ["", "choose rows from 16 128\ntile C rows $rows columns 16"], ids=["own", "template"]
)
def test_the_tuner_searches_on_the_estimate(template, command):
    Path("template").write_text(template)
    options = *Problem("matmul M=128,K=64,N=96 f16").options, "--records", "records"
    options += ("--schedule", "template") if template else ()
    report = json.loads(command.run("tune", *options, "--target", CHIPS[1], "--trials", "4", "--json").stdout)
    run = command.json("run", *options, "--target", CHIPS[1], "--verify")
    assert (report["failures"], run["tuned"], run["verified"]) == ({}, True, True)
    assert run["estimate"]["seconds"] == pytest.approx(report["best_seconds"])
    assert not template or report["choice"] == {"rows": "128"}
    assert command.schedule(*options, "--target", "ascend:310") == report["schedule"]
