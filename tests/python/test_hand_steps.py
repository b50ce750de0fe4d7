"""The steps of a hand schedule: their results against the interpreter, the loops that they give, and their refusals."""

import re
from pathlib import Path

import numpy as np
import pytest
from gpu_kernels import refusal
from known_kernels import fenced

import tilewright as tw

SIMULATOR = "cuda:sm_90a+sim"
SIZES = {"M": 23, "N": 37, "K": 13}

SOURCE = """
kernel matmul(A: f32[M, K], B: f32[K, N]) -> C { C[i, j] = sum[k](A[i, k] * B[k, j]) }

kernel dense(A: f32[M, K], B: f32[K, N], Bias: f32[N]) -> Y {
  H[i, j] = sum[k](A[i, k] * B[k, j])
  Y[i, j] = f16(max(H[i, j] + Bias[j], 0))
}

kernel blur(X: f32[M, N]) -> Y {
  Across[i < M, j < N - 2] = X[i, j] + X[i, j + 1] + X[i, j + 2]
  Y[i < M - 2, j < N - 2] = Across[i, j] + Across[i + 1, j] + Across[i + 2, j]
}

kernel padded(X: f32[M, N]) -> Y {
  Twice[i, j] = 2 * X[i, j]
  Wide[i < M, j < N] = sum[d < 3](Twice[i, j + d - 1] if 0 <= j + d - 1 < N else 0)
  Y[i < M + 9, j < N] = (Wide[i - 8, j] if 8 <= i < M + 8 else 0) + (Wide[i - 9, j] if i >= 9 else 1)
}

kernel resample(X: f32[N], At: i64[K]) -> (Up, Down, Picked) {
  Square[i] = X[i] * X[i]
  Up[i < 2 * N] = Square[i // 2]
  Less[i] = X[i] - 1
  Down[i < N // 2] = Less[N - 1 - 2 * i] * Less[N - 2 - 2 * i]
  More[i] = X[i] + 1
  Picked[k] = More[At[k]]
}

kernel row_sums(X: f32[M, N]) -> (E, S) {
  E[i, j] = X[i, j] * 3
  S[i] = sum[j](E[i, j])
}

kernel prefix(inout A: i32[N]) { for t < 3, 1 <= i < N { A[i] = A[i - 1] * 3 + 1 } }

kernel far(inout A: i32[N]) { for 8 <= i < N { A[i] = A[i - 8] * 3 + A[i] } }

kernel seidel(inout A: i32[N]) { for t < 7, 1 <= i < N - 1 { A[i] = A[i - 1] + 2 * A[i] - A[i + 1] } }

kernel wave(inout A: i32[M, N]) { for 1 <= i < M, 1 <= j < N { A[i, j] += 3 * A[i - 1, j] - A[i, j - 1] } }

kernel slant(inout A: i32[M, N]) { for 1 <= i < M, j < N - 1 { A[i, j] = A[i - 1, j] + 2 * A[i - 1, j + 1] } }

kernel flat(inout A: i32[N]) { for i < 5, j < 7 { A[7 * i + j] = A[7 * i + j] * 2 + i32(j) } }

kernel jacobi(inout A: i32[N], inout B: i32[N]) {
  for t < 5 {
    for 1 <= i < N - 1 { B[i] = A[i - 1] + A[i + 1] }
    for 1 <= i < N - 1 { A[i] = B[i - 1] - B[i + 1] }
  }
}

kernel syrk(inout C: i32[M, M], A: i32[M, K]) {
  for i < M {
    for j <= i { C[i, j] *= 2 }
    for k < K, j <= i { C[i, j] += A[i, k] * A[j, k] }
  }
}

kernel solve(L: i32[M, M], inout X: i32[M]) { for i < M, j < i { X[i] -= L[i, j] * X[j] } }

kernel swap(inout A: i32[M, N], inout B: i32[M, N]) {
  for i < M, j < N { var s = A[i, j]; A[i, j] = B[i, j] + 1; B[i, j] = s }
}

kernel relay(inout A: i32[N], inout B: i32[N]) { for 1 <= i < N { A[i] = B[i - 1]; B[i] = A[i] + 1 } }

kernel scatter(At: i64[K], V: i32[K], inout Y: i32[N], inout Z: i32[N]) {
  for u < K { Y[At[u]] += V[u] }
  for v < K { Z[At[v]] = V[v] }
}

kernel chase(X: i32[N, K]) -> Y {
  Next[i] = sum[k](X[i, k] * i32(k))
  Then[i] = Next[i] + 1
  Y[i] = Next[Next[i] % N] - Next[Then[i] % N]
}

kernel ragged(At: i64[K], X: i32[N], inout Y: i32[K]) { for u < K, j < At[u] { Y[u] += X[j] } }

kernel one_term(A: i32[M, K]) -> Y { Y[i] = sum[r < 1, s < 1](A[i, r] * A[i, s + 1]) }

kernel snapshot(inout A: i32[N]) {
  Old[i] = A[i] * A[i]
  for 1 <= j < N { A[j] = Old[j - 1] }
}
"""


def arguments_of(kernel):
    """Small whole numbers, so that every order of a sum gives the same bits. An `i64` is a subscript below N."""
    generator = np.random.default_rng(0)
    parameters = re.search(rf"kernel {kernel}\((.*?)\)", SOURCE)[1]
    arrays = []
    for type_, dimensions in re.findall(r": (\w+)\[(.*?)\]", parameters):
        low, high = (0, 9) if type_ == "i64" else (-4, 5)
        values = generator.integers(low, high, [SIZES[name] for name in dimensions.split(", ")])
        arrays.append(fenced(values.astype({"f32": np.float32, "i32": np.int32, "i64": np.int64}[type_]), True))
    return arrays


def run(kernel, steps, target):
    """The results, and the arguments afterwards."""
    arguments = arguments_of(kernel)
    schedule = None if steps is None else steps.replace("; ", "\n")
    threads = 3 if target == "cpu" else None
    results = tw.compile(SOURCE, kernel=kernel, target=target, schedule=schedule, threads=threads)(*arguments)
    return [*(results if isinstance(results, tuple) else [] if results is None else [results]), *arguments]


def check(text, target):
    kernel, steps = text.split(": ")
    for got, want in zip(run(kernel, steps, target), run(kernel, None, "interp"), strict=True):
        np.testing.assert_array_equal(got, want)


ON_CPU = [
    "matmul: tile C.i C.j by 5 16 as io jo; parallel io jo; vectorize C.j by 8; unroll C.i by 3",
    "matmul: tile i j k by 5 16 4 as io jo ko; reorder ko jo io; unroll ko by 3; vectorize j by 8",
    "matmul: reorder C.i C.k C.j; vectorize C.j by 8",
    "matmul: split j by 8 as jo; split j by 3 as jm; reorder jm jo",
    "matmul: split C.k by 4 as ko; reorder C.i ko C.j C.k",
    "matmul: split C.k by 4 as ko; reorder C.k ko",
    "matmul: split C.k by 4 as ko; cache_write C as Sum",
    "matmul: parallel C.i; vectorize C.j by 4",
    "matmul: vectorize C.j by 4; parallel C.i C.j",
    "matmul: tile i j by 4 8 as io jo; fuse io jo as both; parallel both; cache_read C.B as Panel at both",
    "matmul: cache_read C.A as Rows; tile C.i C.k by 4 5 as io ko; compute_at Rows ko",
    "matmul: split C.i by 4 as io; split io by 2 as ioo; parallel ioo; keep C.B as Kept",
    "dense: reorder Y.k Y.i Y.j; vectorize Y.j by 8",
    "dense: tile Y.i Y.j by 4 16 as io jo; compute_at H jo; split H.k by 5 as ko; vectorize H.j by 8",
    "dense: inline H; vectorize Y.j by 4",
    "blur: tile Y.i Y.j by 4 16 as io jo; parallel io; compute_at Across jo; vectorize Across.j by 8",
    "blur: vectorize Across.j by 8; split Y.i by 10 as io; split Y.i by 4 as im; compute_at Across io",
    "blur: compute_at Across Y.j",
    "blur: compute_at Across Y.i; cache_read Across.X as Rows at Y.i; parallel Y.i",
    "blur: split Y.i by 4 as io; inline Across; cache_write Y as Store",
    "blur: fuse Y.i Y.j as ij; split Y.ij by 50 as part; compute_at Across part",
    "blur: split Y.i by 5 as io; compute_at Across io; unroll io by 3",
    "padded: tile Y.i Y.j by 3 8 as io jo; compute_at Wide jo; compute_at Twice jo; vectorize Twice.j by 4",
    "padded: tile Y.i Y.j by 7 5 as io jo; compute_at Wide jo; compute_at Twice io; parallel io",
    "resample: split Up.i by 7 as a; compute_at Square a; split Down.i by 4 as b; compute_at Less b",
    "resample: split Picked.k by 4 as c; compute_at More c",
    "row_sums: split E.j S.j by 8 as jo; vectorize E.j by 8",
    "chase: inline Next; inline Then",
    "one_term: split Y.r by 4 as ro; unroll Y.s by 2",
    "prefix: unroll i by 4",
    "wave: reorder j i; split i by 5 as io",
    "prefix: fuse t i as ti; split ti by 10 as part",
    "far: vectorize i by 8",
    "seidel: split i by 5 as io",
    "seidel: skew i along t by 1; tile t i by 3 8 as to io",
    "seidel: skew i along t by 2; reorder i t; parallel t",
    "seidel: skew i along t by 1; tile t i by 2 8 as to io; skew io along to by 1; reorder io to; parallel to",
    "wave: tile i j by 4 8 as io jo; skew jo along io by 1; reorder jo io; parallel io",
    "wave: skew j along i by 1; reorder j i; vectorize i by 4",
    "slant: vectorize j by 8; unroll j by 2",
    "slant: split j by 8 as jo; parallel jo",
    "slant: split i by 1 as row; cache_read A_update.A as Above at row; cache_write A_update as Store",
    "flat: parallel i; vectorize j by 4",
    "jacobi: parallel B_update.i; vectorize A_update.i by 8; unroll t by 2",
    "jacobi: cache_read A_update.B as Copy at t; split t by 2 as to",
    "syrk: parallel i; vectorize C_update_2.j by 8",
    "syrk: distribute i; reorder C_update_2.j C_update_2.k C_update_2.i; vectorize C_update_2.i by 4",
    "syrk: distribute i; tile C_update_2.i C_update_2.j by 4 8 as io jo; parallel io",
    "syrk: split i by 4 as io; cache_read C_update_2.A as Rows at io",
    "solve: reorder j i; vectorize i by 4",
    "solve: tile i j by 4 4 as io jo",
    "swap: fuse i j as ij; parallel ij",
    "swap: distribute j; vectorize j by 8; distribute i",
    "swap: reorder j i; unroll i by 4",
    "scatter: cache_write Z_update as Store; vectorize Z_update.v by 4; unroll u by 4",
]


@pytest.mark.parametrize("text", ON_CPU)
def test_a_schedule_keeps_the_result_on_a_cpu(text):
    check(text, "cpu")


ON_GPU = [
    "matmul: tile i j by 8 16 as io jo; bind io to blocks; bind jo to blocks; bind i j to threads",
    "matmul: tile i j by 8 16 as io jo; bind io jo to blocks; split k by 4 as ko; cache_read C.A as As at ko; "
    "cache_read C.B as Bs at ko; bind As.i As.k to threads; spread Bs.j over 16; bind C.i C.j to threads",
    "matmul: bind i to blocks; bind j to threads; split k by 4 as ko; cache_write C as Sum; unroll ko by 2",
    "dense: tile Y.i Y.j by 4 16 as io jo; parallel io jo; compute_at H jo; spread H.j over 16; spread Y.i over 4",
    "blur: tile Y.i Y.j by 4 16 as io jo; bind io jo to blocks; compute_at Across jo; "
    "bind Across.i Across.j to threads; bind Y.i Y.j to threads",
    "blur: bind Y.i to blocks; bind Y.j to threads; compute_at Across Y.j",
    "padded: tile Y.i Y.j by 3 8 as io jo; parallel io; compute_at Wide jo; compute_at Twice jo; "
    "spread Twice.j over 4; spread Wide.i over 2; spread Y.j over 8",
    "seidel: skew i along t by 2; reorder i t; bind t to threads",
    "wave: tile i j by 8 16 as io jo; skew jo along io by 1; reorder jo io; bind io to blocks",
    "slant: spread j over 32",
    "syrk: bind i to blocks; spread C_update.j over 8; bind C_update_2.j to threads",
    "solve: reorder j i; spread i over 8",
    "swap: distribute j; bind i to blocks; spread j over 16",
]


@pytest.mark.parametrize("text", ON_GPU)
def test_a_schedule_keeps_the_result_on_a_gpu(text):
    check(text, SIMULATOR)


WITNESSES = {
    "prefix: parallel i": "iteration (t=0, i=1) writes A[1], which iteration (t=0, i=2) reads",
    "prefix: vectorize i by 4": "iteration (t=0, i=1) writes A[1], which iteration (t=0, i=2) reads",
    "prefix: split i by 8 as io; parallel io": "iteration (t=0, i=8) writes A[8], which iteration (t=0, i=9) reads",
    "prefix: fuse t i as ti; parallel ti": "iteration (t=0, i=1) writes A[1], which iteration (t=0, i=2) reads",
    "prefix: cache_write A_update as S": "iteration (t=0, i=1) writes A[1], which iteration (t=0, i=2) reads",
    "prefix: cache_read A_update.A as S": "iteration (t=0, i=1) writes A[1], which iteration (t=0, i=2) reads",
    "far: vectorize i by 16": "iteration (i=8) writes A[8], which iteration (i=16) reads",
    "seidel: reorder i t": "iteration (t=0, i=2) writes A[2], which iteration (t=1, i=1) reads",
    "seidel: fuse i t as it": "iteration (t=0, i=2) writes A[2], which iteration (t=1, i=1) reads",
    "seidel: tile t i by 3 8 as to io": "iteration (t=0, i=9) writes A[9], which iteration (t=1, i=8) reads",
    "seidel: skew i along t by 1; reorder i t; parallel t": (
        "iteration (t=0, i=2) writes A[2], which iteration (t=1, i=1) reads"
    ),
    "slant: reorder j i": "iteration (i=1, j=1) writes A[1, 1], which iteration (i=2, j=0) reads",
    "solve: parallel i": "iteration (i=1, j=0) writes X[1], which iteration (i=2, j=1) reads",
    "matmul: parallel C.k": "iterations (i=0, j=0, k=0) and (i=0, j=0, k=1) both add to C[0, 0]",
    "matmul: split k by 4 as ko; parallel ko": "iterations (i=0, j=0, k=0) and (i=0, j=0, k=4) both add to C[0, 0]",
    "dense: parallel Y.k": "iterations (i=0, j=0, k=0) and (i=0, j=0, k=1) both add to Y[0, 0]",
    "jacobi: parallel t": "iteration (t=0, i=1) of B_update writes B[1], which iteration (t=1, i=2) of A_update reads",
    "jacobi: split B_update.i A_update.i by 4 as io": (
        "iteration (t=0, i=5) of B_update writes B[5], which iteration (t=0, i=4) of A_update reads"
    ),
    "relay: distribute i": "iteration (i=1) of B_update writes B[1], which iteration (i=2) of A_update reads",
    "scatter: parallel u": "iteration (u=0) adds to Y[At[0]], which may be the Y[At[1]] that iteration (u=1) adds to",
    "scatter: vectorize v by 4": (
        "iteration (v=0) writes Z[At[0]], which may be the Z[At[1]] that iteration (v=1) writes"
    ),
    "snapshot: compute_at Old A_update.j": (
        "iteration (i=1) of Old reads A[1], which iteration (j=1) of A_update writes"
    ),
    "snapshot: inline Old": "iteration (i=1) of Old reads A[1], which iteration (j=1) of A_update writes",
    "slant: split i by 4 as io; cache_read A_update.A as Copy at io": (
        "iteration (i=1, j=0) writes A[1, 0], which iteration (i=2, j=0) reads"
    ),
}
GPU_WITNESSES = {
    "prefix: spread i over 32": "iteration (t=0, i=1) writes A[1], which iteration (t=0, i=2) reads",
    "wave: bind i to blocks": "iteration (i=1, j=1) writes A[1, 1], which iteration (i=2, j=1) reads",
    "matmul: bind k to threads": "iterations (i=0, j=0, k=0) and (i=0, j=0, k=1) both add to C[0, 0]",
    "relay: batch i by 4 as b": "iteration (i=1) of B_update writes B[1], which iteration (i=2) of A_update reads",
}


@pytest.mark.parametrize("text", WITNESSES | GPU_WITNESSES)
def test_a_refusal_names_two_iterations_in_conflict(text):
    kernel, steps = text.split(": ")
    error = refusal(run, kernel, steps, "cpu" if text in WITNESSES else SIMULATOR)
    assert (error.code, error.line) == ("schedule", steps.count(";") + 1), error
    assert error.message.split(": ")[-1] == (WITNESSES | GPU_WITNESSES)[text]
    assert error.hint


REFUSALS = {
    "matmul: tile i j by 4 as io jo": "expected a whole number",
    "matmul: tile i j by 4 4 as io io": "'io' is taken",
    "matmul: tile i i by 4 4 as io jo": "named twice",
    "matmul: skew i along j by 1": "is not around",
    "matmul: split i by 4 as io; compute_at C io": "in that loop already",
    "matmul: split i by 4 as io; cache_read C.Z as Copy at io": "does not read 'Z'",
    "matmul: split i by 4 as io; vectorize io by 4": "extents stay the same",
    "matmul: split i by 4 as io; distribute io": "does not hold several statements",
    "matmul: parallel i; split i by 2 as io": "already shared out",
    "matmul: parallel i j; cache_read C.A as Copy at i": "nothing can stand between them",
    "matmul: parallel i j; vectorize j by 4": "already shared out",
    "ragged: vectorize u by 4": "not a plain loop",
    "ragged: split j by 4 as part": "depend on data",
    "blur: vectorize j by 4": "several axes are named 'j'",
    "blur: compute_at Across Across.i": "its own axis",
    "blur: split Across.i by 2 as a; compute_at Across Y.i": "does not define all of 'Across'",
    "padded: split Y.i by 4 as io; compute_at Twice io": "reads it outside that loop",
    "row_sums: compute_at E S.i": "the caller needs all of 'E'",
    "syrk: reorder C_update.j i": "not the whole body of 'i'",
    "solve: fuse i j as ij": "varies",
    "seidel: unroll t by 7; unroll i by 10": "copied 70 times",
    "seidel: skew i along t by 1152921504606846976": "would pass 2^60",
}


@pytest.mark.parametrize(("text", "words"), REFUSALS.items())
def test_a_step_that_does_not_apply_says_why(text, words):
    kernel, steps = text.split(": ")
    error = refusal(run, kernel, steps, "cpu")
    assert (error.code, error.line) == ("schedule", steps.count(";") + 1), error
    assert words in error.message
    assert error.hint


def emit(command, text, *options):
    kernel, steps = text.split(": ")
    Path("k.tw").write_text(SOURCE)
    Path("steps").write_text(steps.replace("; ", "\n"))
    parameters = re.search(rf"kernel {kernel}\((.*?)\)", SOURCE)[1]
    sizes = ",".join(f"{name}={size}" for name, size in SIZES.items() if re.search(rf"\b{name}\b", parameters))
    return command.text("emit", "k.tw", "--kernel", kernel, "--size", sizes, "--schedule", "steps", *options)


@pytest.mark.parametrize(
    ("text", "buffers"),
    [
        ("blur: tile Y.i Y.j by 4 16 as io jo; compute_at Across jo", ["Across: f32[6, 16]"]),
        ("blur: split Y.i by 10 as io; split Y.i by 4 as im; compute_at Across io", ["Across: f32[12, 35]"]),
        ("blur: compute_at Across Y.j; cache_read Across.X as Box at Y.j", ["Across: f32[3, 1]", "Box: f32[3, 3]"]),
        ("resample: split Up.i by 7 as a; compute_at Square a", ["Square: f32[4]"]),
        ("dense: tile Y.i Y.j by 4 16 as io jo; compute_at H jo", ["H: f32[4, 16]"]),
    ],
)
def test_a_buffer_shrinks_to_what_one_turn_reads(text, buffers, command):
    assert re.findall(r" +allocate (.*)", emit(command, text, "--stage", "loops")) == buffers


def test_a_producer_in_a_block_is_in_shared_memory(command):
    steps = "tile Y.i Y.j by 4 16 as io jo; bind io jo to blocks; compute_at Across jo; spread Across.j over 16"
    source = emit(command, f"blur: {steps}; spread Y.j over 16", "--stage", "source", "--target", SIMULATOR)
    assert source.count("__global__") == 1
    assert f"{6 * 16 * 4} bytes of shared memory" in source


@pytest.mark.parametrize(
    ("text", "loops"),
    [
        ("matmul: reorder i k j; vectorize j by 8", ["C.i", "C.k"]),
        ("matmul: reorder i k j; vectorize j by 8; unroll j by 5", []),
        ("matmul: reorder k i j", ["C.k"]),
        ("solve: reorder j i", ["X_update.j", "i"]),
        ("syrk: distribute i", ["i", "i_2"]),
    ],
)
def test_the_loops_are_those_that_were_asked_for(text, loops, command):
    assert re.findall(r"for (?:.* <= )?([\w.]+) < ", emit(command, text, "--stage", "loops")) == loops


@pytest.mark.parametrize(
    "tap", ["X{0}[clamp(i + {1}, 0, M - 1), j]", "(X{0}[i + {1}, j] if 0 <= i + {1} < M else 0)"], ids=["clamp", "pad"]
)
def test_the_automatic_schedule_computes_a_chain_of_stencils_in_tiles(tap, command, targets):
    stages = [f"X{n + 1}[i < M, j < N] = {tap.format(n, -1)} - 2 * {tap.format(n, 1)}" for n in range(7)]
    source = "\n".join(["kernel chain(X0: i32[M, N]) -> X7 {", *stages, "}"])
    Path("k.tw").write_text(source)
    target = targets.named("narrow")
    options = ("k.tw", "--size", "M=1031,N=67", "--target", target, "--threads", "3")
    loops = command.text("emit", *options, "--stage", "loops")
    rows = [int(count) for count in re.findall(r"allocate X\d: i32\[(\d+), 67\]", loops)]
    assert rows == list(range(rows[0], rows[0] + 12, 2))
    assert rows[-1] < 100
    Path("steps").write_text(command.schedule(*options))
    assert command.text("emit", *options, "--stage", "loops", "--schedule", "steps") == loops

    image = fenced(np.random.default_rng(0).integers(-9, 9, (1031, 67), np.int32), True)
    want = tw.compile(source, target="interp")(image)
    np.testing.assert_array_equal(tw.compile(source, target=target, threads=3)(image), want)


@pytest.mark.parametrize(
    "schedule",
    ["reorder k j", "split k by 1 as ko", "split k by 3 as ko", "split k by 1000 as ko\nsplit Y.k by 1 as ki"],
)
def test_a_long_sum_stays_exact(schedule):
    kernel = tw.compile("kernel f(X: f32[N, 2]) -> Y { Y[j] = sum[k](X[k, j]) }", schedule=schedule)
    assert kernel(np.broadcast_to(np.float32(1), (2**25, 2))).tolist() == [2**25] * 2
