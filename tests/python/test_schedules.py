"""Schedules that a caller gives."""

from pathlib import Path

import numpy as np
import pytest
from known_kernels import Problem, fenced
from known_kernels.large import LARGE

import tilewright as tw


@pytest.mark.parametrize("text", LARGE[::5])
def test_the_printed_schedule_gives_the_same_loops_and_bits(text, command, targets):
    problem, target = Problem(text), targets.named("tiny-caches" if len(text) % 2 else "cpu")
    options = (*problem.options, "--threads", "3", "--target", target)
    schedule = command.schedule(*options)
    assert "vectorize" in schedule
    Path("steps").write_text(schedule)
    loops = ("emit", *options, "--stage", "loops")
    assert command.text(*loops, "--schedule", "steps") == command.text(*loops)

    arguments = problem.arguments(fractions=True)
    automatic = problem.run(arguments, target=target, threads=3)
    assert problem.run(arguments, target=target, threads=2, schedule=schedule).tobytes() == automatic.tobytes()


SMALL = [
    "matmul M=13,K=21,N=19",
    "matmul_nt M=9,K=35,N=11 f16",
    "matmul_int8 M=7,K=15,N=21",
    "matmul_update M=9,K=15,N=21",
    "matmul_loops M=9,K=15,N=7",
    "triangular_matmul M=15,N=9",
    "mlp M=9,K=7,H=15,N=9",
    "conv2d N=2,IH=7,IW=9,C=3,R=3,S=3,F=9,STRIDE=1,PAD=1",
    "conv2d_guarded_product N=1,IH=9,IW=7,C=5,R=3,S=2,F=3,STRIDE=2,PAD=1",
    "conv2d_flipped N=1,IH=5,IW=7,C=3,R=3,S=2,F=5",
    "depthwise_nchw N=1,IH=9,IW=13,C=3,R=3,S=3,STRIDE=2,PAD=1",
    "softmax M=15,N=21",
    "add_layernorm M=9,N=35",
    "attention B=1,H=2,S=9,D=5,CAUSAL=1",
    "whole_sum M=15,N=21",
    "column_argmin M=15,N=21",
    "running_sums M=9,N=21",
    "transpose M=21,N=35",
    "gather N=7,C=9,U=15",
    "scatter_add N=7,C=9,U=15",
]


@pytest.mark.parametrize("text", SMALL)
def test_an_empty_schedule_is_right(text):
    Problem(text).check(schedule="# no steps\n")


@pytest.mark.parametrize(
    ("body", "schedule"),
    [
        ("sum[i, j](X[i, j])", ""),
        ("sum[k < 2 ** 25](X[k // 8192, k % 8192])", ""),
        ("sum[i, j](X[i, j])", "fuse Y.i Y.j as k\nunroll Y.k by 2"),
        ("sum[i, j](X[i, j])", "split Y.i by 3 as rows"),
    ],
)
def test_a_long_sum_stays_exact_without_the_automatic_schedule(body, schedule):
    ones = np.broadcast_to(np.float32(1), (4096, 8192))
    assert tw.compile(f"kernel f(X: f32[M, N]) -> Y {{ Y = {body} }}", schedule=schedule)(ones) == 2**25


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("lanes", [2, 8, 16, 32])
@pytest.mark.parametrize("width", [7, 19, 23])
def test_a_guard_holds_in_every_register_of_a_vector(width, lanes, dtype):
    source = """kernel pad<T>(X: T[M, N]) -> Y {
                  Y[p < M + 2, q < N + 2] = X[p - 1, q - 1] if 1 <= p <= M and 1 <= q <= N else 0
                }"""
    pad = tw.compile(source, schedule=f"vectorize Y.q by {lanes}\nunroll Y.q by 2")
    image = np.ones((5, width), dtype)
    for at_end in (False, True):
        np.testing.assert_array_equal(pad(fenced(image, at_end)), np.pad(image, 1))


# One operation of each kind. The arguments are 12 by 12, and Rows holds subscripts.
EVERY_KIND = """
kernel f(A: f32[N, N], Rows: i64[N], inout S: f32[N, N]) -> (C, H, E, T, R, Short, Huge) {
  C[i, j] = sum[k](A[i, k] * A[k, j])
  H[i] = f16(sum[k](A[i, k] * 2))
  E[i, j] = exp(A[i, j])
  T[i, j] = E[j, i] + 1
  R[i] = argmax[k <= i](A[i, k])
  Short[i < 5] = A[i, 0]
  Huge = sum[a < 2 ** 40, b < 2 ** 40](A[a % N, b % N])
  for u < N, v < N { S[Rows[u], Rows[v]] += A[u, v] }
}
"""

REFUSALS = {
    "twist C.i": "'twist' is not a step",
    "split": "expected a loop or OP.AXIS",
    "split C by 2 as L": "no loop or axis is named 'C'",
    "split C.i by 0 as L": "at least 1",
    "split C.i by -3 as L": "at least 1",
    "split C.i by 99999999999999999999 as L": "whole number",
    "split C.i by 2": "expected `as`",
    "split C.i by 2 as a.b": "a name can hold only",
    "split C.i by 2 as H": "'H' is taken",
    "split C.i by 2 as L M": "expected the end",
    "split Z.i by 2 as L": "no operation is named 'Z'",
    "split C.é by 2 as L": "no axis 'é'",
    "split C.i C.j by 2 as L": "does not come right after",
    "split C.i E.i by 2 as L": "does not come right after",
    "split C.k H.k by 2 as L": "cannot hold the partial results",
    "split R.i Short.i by 2 as L": "different extents",
    "split E.i T.i by 2 as L": "(i=2, j=0) of E writes E[2, 0], which iteration (i=0, j=2) of T reads",
    "split H.k by 2 as L": "cannot hold the partial results",
    "parallel": "expected a loop",
    "parallel L": "no loop or axis is named 'L'",
    "split C.k by 2 as L; parallel L": "both add to C[0, 0]",
    "split S_update.u by 2 as L; parallel L": "cannot run at once",
    "split C.i by 2 as L; parallel L L": "already shared out",
    "split C.i by 2 as L; split C.j by 2 as M; parallel M L": "already has a parallel loop",
    "split C.i by 2 as L; split C.j by 2 as M; split C.k by 2 as N; parallel L N": "cannot run at once",
    "split C.i by 2 as L; split C.i by 1 as M; split C.j by 2 as N; parallel L N": "not the whole body",
    "fuse C.i H.i as x": "different operations",
    "fuse C.i C.i as x": "named twice",
    "fuse C.i C.j as k": "already has an axis 'k'",
    "fuse C.j C.k as x": "only one of 'j' and 'k' is reduced",
    "fuse Huge.a Huge.b as x": "over 2^63",
    "split C.j by 5 as L; fuse C.i C.j as x": "varies",
    "unroll C.j by 2; fuse C.i C.j as x": "already vectorized or unrolled",
    "unfuse C.i by 5 as x": "5 does not divide",
    "unfuse C.i by 4 as j": "already has an axis 'j'",
    "reorder C.j C.j": "named twice",
    "vectorize C.j by 3": "cannot have 3 lanes",
    "vectorize C.j by 128": "cannot have 128 lanes",
    "vectorize S_update.v by 4": "cannot be vectorized",
    "vectorize R.i by 4": "bounds of 'k' differ",
    "vectorize C.j by 4; vectorize C.i by 4": "already vectorized",
    "unroll C.i by 32; unroll C.j by 32": "1024 times",
    "cache_read C.B as P": "no operand 'B'",
    "cache_read S_update.Rows as P": "stale",
    "cache_read C.A as P i k": "expected `layout`",
    "cache_read C.A as P layout i": "'k' exactly once",
    "cache_read C.A as P layout i k k": "'k' exactly once",
    "cache_read C.A as P layout i/4 k i%2": "'i' exactly once",
    "cache_read C.A as P layout i/0 k i%0": "from 1 to",
    "cache_read C.A as P layout i k z": "no axis 'z'",
    "cache_read C.A as P layout i+k": "not a gapless window",
    "cache_read Huge.A as P": "too large",
    "cache_write S_update as P": "cannot wait",
    "split C.k by 2 as L; factor C.k by 2 as P": "already split",
    "factor C.i by 2 as P": "not a reduced axis",
    "factor E.i by 2 as P": "reduces nothing",
    "split E.i by 2 as P_parts; factor C.k by 2 as P": "'P_parts' is taken",
    "overlay T.E": "cannot live in",
    "overlay T.Z": "cannot live in",
    "pair C.k": "16-bit",
    "prefetch C.Rows along i by 1": "does not touch 'Rows'",
    "prefetch C.A along z by 1": "no axis 'z'",
    "stream Z": "no operation is named 'Z'",
    "stream C now": "expected the end",
}


@pytest.mark.parametrize(("steps", "words"), REFUSALS.items())
def test_a_refused_step_is_reported_at_its_line_with_a_hint(steps, words):
    lines = ["# a comment", "", *steps.split("; ")]
    kernel = tw.compile(EVERY_KIND, schedule="\n".join([*lines, "never reached"]))
    with pytest.raises(tw.Error) as caught:
        kernel(np.ones((12, 12), np.float32), np.arange(12), np.ones((12, 12), np.float32))
    assert (caught.value.code, caught.value.line) == ("schedule", len(lines)), caught.value
    assert words in caught.value.message
    assert caught.value.hint
    assert lines[-1] in str(caught.value)


def test_the_command_names_the_file_of_a_refused_step(command):
    Path("steps").write_text("unroll C.i by 2\r\n  vectorize C.j by x\r\n")
    error = command.error("check", *Problem("matmul M=5,K=3,N=7").options, "--schedule", "steps")
    assert (error["code"], error["file"], error["line"], error["column"]) == ("schedule", "steps", 2, 20)
