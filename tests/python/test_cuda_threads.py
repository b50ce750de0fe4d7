"""The GPU's recipes for all that is not a contraction: their answers on the simulator, and the launches they make."""

import re
from pathlib import Path

import numpy as np
import pytest
from gpu_kernels import refusal
from known_kernels import Problem

import tilewright as tw

HOPPER = "cuda:sm_90a"
SIMULATOR = HOPPER + "+sim"

# Each takes a path of its own on the small GPU.
KNOWN = [
    "add M=61,N=131 f16",
    "bias_gelu M=37,N=131 bf16",
    "concat M=67,P=72,Q=40 f16",
    "concat M=67,P=35,Q=29 u8",
    "gather N=51,C=72,U=131 f16",
    "gather_columns N=131,C=9,U=1217",
    "transpose M=132,N=200",
    "transpose M=131,N=259 u8",
    "nchw_to_nhwc N=7,C=24,H=5,W=8 f16",
    "nhwc_to_nchw N=3,C=3,H=31,W=41",
    "depthwise N=2,IH=15,IW=13,C=40,R=3,S=3,STRIDE=1,PAD=1 f16",
    "depthwise_nchw N=1,IH=61,IW=67,C=5,R=5,S=5,STRIDE=2,PAD=2",
    "row_sums M=517,N=68",
    "row_sums M=2,N=70001",
    "row_sums M=3001,N=3",
    "column_sums M=517,N=136 bf16",
    "column_sums M=30011,N=5",
    "whole_sum M=263,N=259",
    "column_argmin M=131,N=259",
    "matrix_vector M=67,K=1032 f16",
    "vector_matrix K=517,N=131",
    "running_sums M=259,N=31",
    "softmax M=7,N=3000 f16",
    "softmax M=259,N=10",
    "softmax M=3,N=13001 f16",
    "softmax M=1,N=70003",
    "softmax_columns M=131,N=68",
    "add_layernorm M=35,N=517",
    "row_argmax M=35,N=1031",
    "scatter_add N=31,C=20,U=517",
    "scatter_add N=31,C=20,U=67 i8",
    "triangular_matmul M=67,N=3",
]


@pytest.mark.parametrize(("seed", "text"), list(enumerate(KNOWN)))
def test_a_small_gpu_agrees_with_numpy(seed, text, targets):
    Problem(text, seed).check(target=targets.named("small-gpu") + "+sim")


def whole(*shape, dtype=np.float32, below=9, seed=0):
    return np.random.default_rng([seed, *shape]).integers(0, below, shape).astype(dtype)


def row_starts(rows, entries):
    return np.sort(np.concatenate([[0, entries], whole(rows - 1, below=entries)])).astype(np.int32)


# The statements, the parameters with their arguments, and the steps that the recipes must reach for.
PROGRAMS = {
    "time steps": (
        """for t < 3 {
             for 1 <= i < 130, 1 <= j < 139 { B[i, j] = A[i - 1, j] + A[i + 1, j] - A[i, j + 1] + t }
             for 1 <= i < 130, 1 <= j < 139 { A[i, j] = B[i, j - 1] - B[i + 1, j] }
           }""",
        {"inout A: f32[M, N]": whole(131, 140), "inout B: f32[M, N]": whole(131, 140, seed=1)},
        "parallel",
    ),
    "shrinking steps": (
        """for t < 3 { for t <= s < 3 {
             for 9 * s <= i < N { A[i] += B[i] * t }
             for i < N - s { B[i] = A[i + s] }
           } }""",
        {"inout A: i32[N]": whole(20011, dtype=np.int32), "inout B: i32[N]": whole(20011, dtype=np.int32, seed=1)},
        "parallel",
    ),
    "a condition around large work": (
        "if A[0] < 100 { for i < N { B[i] *= 2 } } else { for i < N { B[i] = 0 } }",
        {"A: f32[1]": whole(1), "inout B: f32[N]": whole(20011)},
        "parallel",
    ),
    "a condition that its work changes": (
        "if B[0] < 100 { for i < N { B[i] += 100 }; for i < N { A[i] = B[N - 1 - i] } }",
        {"inout A: f32[N]": whole(20011), "inout B: f32[N]": whole(20011)},
        "spread",
    ),
    "sparse rows with a var": (
        "for r < M { var s = f32(0); for P[r] <= k < P[r + 1] { s += V[k] }; Y[r] = s }",
        {"P: i32[M + 1]": row_starts(700, 5000), "V: f32[Z]": whole(5000), "inout Y: f32[M]": whole(700)},
        "interleave",
    ),
    "sparse rows with a recurrence": (
        "for r < M { var s = f32(0); for P[r] <= k < P[r + 1] { s = V[k] - s }; Y[r] = s }",
        {"P: i32[M + 1]": row_starts(700, 5000), "V: f32[Z]": whole(5000), "inout Y: f32[M]": whole(700)},
        "bind",
    ),
    "sparse rows with a sum": (
        "for r < M { Y[r] += sum[P[r] <= k < P[r + 1]](V[k]) }",
        {"P: i32[M + 1]": row_starts(70, 5000), "V: f32[Z]": whole(5000), "inout Y: f32[M]": whole(70)},
        "interleave",
    ),
    "a block for each turn": (
        """for b < L {
             var s = f32(0)
             for i < N { s += A[b, i] }
             for i < N { B[b, i] = A[b, N - 1 - i] - s }
             for i < N { A[b, i] = B[b, (i + 7) % N] }
           }""",
        {"inout A: f32[L, N]": whole(9, 700), "inout B: f32[L, N]": whole(9, 700, seed=1)},
        "batch b by 1",
    ),
    "a histogram under a condition": (
        "for i < N { var b = X[i] - 2; if b >= 0 { H[b] += 1 } }",
        {"X: i32[N]": whole(3001, dtype=np.int32), "inout H: i32[B]": whole(7, dtype=np.int32)},
        "atomic",
    ),
    "a large histogram": (
        "for i < N { H[X[i]] += V[i] }",
        {"X: u8[N]": whole(140001, dtype=np.uint8), "V: f32[N]": whole(140001, seed=1), "inout H: f32[B]": whole(10)},
        "privatize",
    ),
    "results that the chain reads back": (
        """Z[i, j] = A[i, j] + 1; Top[i] = max[j](Z[i, j]); Y[i, j] = Z[i, j] - Top[i]
           for i < M { B[i] = Top[M - 1 - i] + Z[0, i] + Y[1, i] + Y[i, 2] }""",
        {"A: f32[M, N]": whole(35, 136, below=999), "inout B: f32[M]": whole(35)},
        "keep Top_max.Top_max",
    ),
    "packed halves of bytes": (
        "for i < M, k < 2 * K - 3 { Y[i, k] = W[i, k // 2] >> u8(4 * (k % 2)) & 15 }",
        {"W: u8[M, K]": whole(1, 3000, dtype=np.uint8, below=256), "inout Y: u8[M, N]": whole(1, 6000, dtype=np.uint8)},
        "vectorize",
    ),
    "scattered maxima": (
        "for u < U { Y[I[u]] = max(Y[I[u]], V[u]) }",
        {
            "I: i64[U]": whole(700, dtype=np.int64),
            "V: f32[U]": np.where(np.arange(700) == 300, np.nan, whole(700, below=5000, seed=1)).astype(np.float32),
            "inout Y: f32[N]": whole(11),
        },
        "atomic",
    ),
    "the last store wins": (
        "for u < U, c < C { Y[I[u], c] = V[u, c] }",
        {"I: i64[U]": whole(700, dtype=np.int64), "V: f32[U, C]": whole(700, 12), "inout Y: f32[N, C]": whole(11, 12)},
        "elect",
    ),
}


def source_of(name):
    statements, parameters, _ = PROGRAMS[name]
    return f"kernel f({', '.join(parameters)}) {{\n{statements}\n}}"


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_agrees_with_the_interpreter(name, command):
    _, parameters, step = PROGRAMS[name]
    got, want = ([array.copy() for array in parameters.values()] for _ in range(2))
    tw.compile(source_of(name), target=SIMULATOR)(*got)
    tw.compile(source_of(name), target="interp")(*want)
    for actual, expected in zip(got, want, strict=True):
        np.testing.assert_array_equal(actual, expected)

    Path("f.tw").write_text(source_of(name))
    sizes = {
        f"{size}={extent}"
        for text, array in parameters.items()
        for size, extent in zip(re.search(r"\[(.*)\]", text)[1].split(", "), array.shape, strict=True)
        if size.isalpha()
    }
    assert step in command.schedule("f.tw", "--size", ",".join(sizes), "--target", SIMULATOR)


@pytest.mark.parametrize("rows", [5, 20011])
def test_a_failure_stops_the_loops_that_take_their_bounds_from_it(rows):
    source = """kernel f(I: i64[N], Counts: i64[C], inout Y: f32[N]) {
                  Ends[i] = Counts[I[i]]
                  for k < Ends[N - 1] + 4 { for i < N { Y[i] += 1 } }
                }"""
    at = np.zeros(rows, np.int64)
    at[-1] = 3
    error = refusal(tw.compile(source, target=SIMULATOR), at, np.zeros(3, np.int64), np.zeros(rows, np.float32))
    assert error.code == "index"


def test_a_failure_in_one_thread_ends_a_loop_with_a_wild_bound():
    source = "kernel f(End: i64, I: i64[N], inout Y: f32[N]) { for k < End { for i < N { Y[i] += Y[i] * I[I[i]] } } }"
    at = np.zeros(100, np.int64)
    at[77] = -1
    assert refusal(tw.compile(source, target=SIMULATOR), 2**62, at, np.zeros(100, np.float32)).code == "index"


def test_a_store_that_loses_still_fails_its_check():
    source = "kernel f(I: i64[U], inout Y: i64[N]) { for u < U { Y[0 * I[u] + u % 2] = I[I[u]] } }"
    at = np.zeros(100, np.int64)
    at[3] = 100
    kernel = tw.compile(source, target=SIMULATOR, schedule="elect Y_update as Last\nspread Y_update.u over 32")
    assert refusal(kernel, at, np.zeros(2, np.int64)).code == "index"


def test_one_thread_adds_a_long_sum_in_blocks():
    source = "kernel f(X: f32[N]) -> Y { Y = sum[i](X[i]) }"
    terms = np.ones(3 * 4096, np.float32)
    terms[0] = 2**24
    assert tw.compile(source, target=SIMULATOR, schedule="unroll Y.i by 2")(terms) == 2**24 + 2 * 4096


LAUNCHES = {
    "softmax M=16384,N=4096 f16": 1,
    "softmax M=2048,N=50257 f16": 1,
    "softmax M=1,N=32000": 1,
    "softmax_columns M=4096,N=4096": 1,
    "add_layernorm M=16384,N=4096 f16": 1,
    "row_argmax M=4096,N=4099": 1,
    "vector_matrix K=4096,N=4096 f16": 1,
    "transpose M=8192,N=8192": 1,
    "depthwise N=32,IH=56,IW=56,C=128,R=3,S=3,STRIDE=1,PAD=1 f16": 1,
    "whole_sum M=4097,N=4099": 2,
    "scatter_add N=100000,C=64,U=1000000": 2,
}


@pytest.mark.parametrize("text", LAUNCHES)
def test_a_large_call_takes_few_launches_and_replays(text, command):
    options = (*Problem(text).options, "--target", SIMULATOR)
    source = command.text("emit", *options, "--stage", "source")
    assert source.count("__global__") == LAUNCHES[text]
    Path("steps").write_text(command.schedule(*options))
    replayed = command.text("emit", *options, "--stage", "loops", "--schedule", "steps")
    assert replayed == command.text("emit", *options, "--stage", "loops")


@pytest.mark.parametrize(("text", "inputs"), [("softmax", "X"), ("rmsnorm", "XG"), ("add_layernorm", "XRGB")])
def test_a_row_is_read_once_by_vectors_and_stays_in_registers(text, inputs, command):
    options = (*Problem(f"{text} M=16384,N=4096 f16").options, "--target", SIMULATOR)
    source = command.text("emit", *options, "--stage", "source")
    for tensor in inputs:
        assert (
            len(re.findall(rf"\b{tensor}\[", source)) == len(re.findall(rf"copy_bytes<16>.*&{tensor}\[", source)) == 1
        )
    assert int(re.search(r"(\d+) bytes of shared memory", source)[1]) <= 64


@pytest.mark.parametrize("text", ["add M=70,N=50", "matmul M=35,K=19,N=50", "row_sums M=700,N=9"])
def test_a_tile_fixes_the_threads_of_every_block(text, command):
    problem = Problem(text)
    problem.check(target=SIMULATOR, tile="threads=16x8")
    source = command.text(
        "emit", *problem.options, "--target", SIMULATOR, "--tile", "threads=16x8", "--stage", "source"
    )
    assert re.findall(r"__launch_bounds__\((\d+)", source) == ["128"]


@pytest.mark.parametrize("options", [{"tile": "threads=64x64"}, {"schedule": "spread Y.i over 64\nspread Y.j over 64"}])
def test_too_many_threads_are_refused_with_a_tile_that_fits(options):
    problem = Problem("add M=70,N=70")
    error = refusal(problem.check, target=SIMULATOR, **options)
    assert (error.code, error.tile) == ("resources", "threads=32x32")
    assert "4096 threads (64x64)" in str(error)
    assert "1024" in str(error)
    problem.check(target=SIMULATOR, tile=error.tile)


# One statement of each kind.
EVERY_KIND = """
kernel f(A: f32[N, N], Rows: i64[N], inout S: f32[N, N], inout Bytes: u8[N]) -> (T, R, Ragged) {
  E[i, j] = exp(A[i, j])
  T[i, j] = E[j, i] + E[i, j] if i > 0 else A[0, j]
  R[i] = sum[k](A[i, k])
  Ragged[i] = argmax[k <= i](A[i, k])
  for u < N, v < N { S[Rows[u], v] += A[u, v] }
  for u < N { Bytes[Rows[u]] += 1 }
  for 1 <= step < N { var s = S[step - 1, 0]; S[step, 0] = s; S[step, 4] = s }
  for row < N { var s = f32(0); for j < N { s += A[row, j] }; S[row, 1] = s; S[row, 3] = s }
  for some < Rows[0] { S[some, 2] = 0 }
}
"""

REFUSALS = {
    "spread R.i by 4": "expected `over`",
    "spread R.i over 65537": "from 1 to 65536",
    "spread S_update.u over 4": "cannot be spread",
    "spread E.j over 4; fuse E.i E.j as x": "already spread",
    "keep T.A as Copy": "no read of 'A' that can be made ahead",
    "keep S_update.S as Copy": "no read of 'S' that can be made ahead",
    "inline R": "cannot be computed where it is read",
    "split E.i by 2 as L; inline E": "cannot be computed where it is read",
    "atomic E": "cannot be atomic",
    "atomic Bytes_update": "cannot be atomic",
    "atomic S_update; cache_write S_update as P": "atomically",
    "privatize S_update as Own": "cannot update a copy",
    "elect S_update as Last": "not a plain store",
    "interleave Ragged.k by 4 as lane": "no reduction over 'k'",
    "batch step by 4 as L": "cannot run at once",
    "batch some by 4 as L": "depend on data",
    "batch row step by 4 as L": "not the whole body",
    "split R.i by 4 as L; parallel L; batch L by 2 as M": "already shared out",
    "split R.i by 4 as L; bind L to warps": "nothing in it has a matrix instruction",
    "split R.i by 4 as L; bind L to threads; spread R.k over 4": "cannot be shared out inside it",
}


@pytest.mark.parametrize("steps", REFUSALS)
def test_a_refused_step_says_why(steps):
    kernel = tw.compile(EVERY_KIND, target=SIMULATOR, schedule=steps.replace("; ", "\n"))
    error = refusal(kernel, whole(12, 12), np.zeros(12, np.int64), whole(12, 12), np.zeros(12, np.uint8))
    assert error.code == "schedule"
    assert REFUSALS[steps] in str(error)
    assert error.hint
