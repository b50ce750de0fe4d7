"""The automatic schedule at sizes that take its blocked, packed and parallel paths."""

import math
import re

import numpy as np
import pytest
from known_kernels import Problem
from known_kernels.large import LARGE

import tilewright as tw

THREADS = (1, 2, 3, 16)
OTHER_TARGETS = ("tiny-caches", "wide", "tiny-caches", "wide", "narrow")


@pytest.mark.parametrize(("seed", "text"), list(enumerate(LARGE)))
def test_this_machine_agrees_with_numpy(seed, text):
    Problem(text, seed).check(threads=THREADS[seed % 4])


@pytest.mark.parametrize(("seed", "text"), list(enumerate(LARGE, 1)))
def test_another_target_agrees_with_numpy(seed, text, targets, command):
    problem, name, threads = Problem(text, seed), OTHER_TARGETS[seed % 5], THREADS[seed % 4]
    if name == "wide":
        schedule = command.schedule(*problem.options, "--threads", str(threads), "--target", targets.wide(seed))
        problem.check(schedule=schedule, threads=threads)
    else:
        problem.check(target=targets.named(name), threads=threads)


@pytest.mark.parametrize("target", ["cpu", "tiny-caches"])
@pytest.mark.parametrize("kernel", ["conv2d", "conv2d_guarded_load", "conv2d_guarded_product"])
def test_padding_meets_weights_that_are_not_finite_only_where_the_kernel_says(kernel, target, targets):
    problem = Problem(f"{kernel} N=2,IH=19,IW=17,C=35,R=3,S=3,F=37,STRIDE=1,PAD=1")
    image, weights = problem.arguments()
    weights[0, 0, 3, 0], weights[2, 1, 34, 17], weights[1, 2, 0, 36] = np.inf, np.nan, -np.inf
    assert np.isfinite(problem.expected([image, weights])[0, 0, 0, 0]) == (kernel == "conv2d_guarded_product")
    problem.check([image, weights], target=targets.named(target), threads=3)


def test_a_masked_row_of_values_may_be_infinite():
    problem = Problem("attention B=1,H=2,S=131,D=19,CAUSAL=1")
    queries, keys, values = problem.arguments()
    want = problem.expected([queries, keys, values])
    values[:, :, 70] = np.inf
    got = problem.run([queries, keys, values], threads=2)
    problem.assert_close(got[:, :, :70], want[:, :, :70])
    assert np.isposinf(got[:, :, 70:]).all()


def test_a_vector_division_by_zero_in_one_lane_leaves_the_others_alone():
    source = "kernel f(A: bool[N]) -> Y { Y[k] = (i32(A[k]) - 1) // (i32(A[k]) - i32(k)) }"
    for size in (4, 8, 16, 37):
        assert tw.compile(source)(np.zeros(size, bool)).tolist() == [0, 1] + [0] * (size - 2)


def scratch_bytes(command, text, threads):
    report = command.json("check", *Problem(text).options, "--threads", str(threads), "--target", "cpu:x86-64-v3")
    return report["scratch_bytes"] + sum(launch["scratch_bytes"] for launch in report["launches"])


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("kernel", ["conv2d", "conv2d_nchw", "conv2d_guarded_product", "conv2d_bias_relu", "depthwise"])
def test_a_convolution_keeps_no_more_scratch_for_a_larger_image_or_batch(command, kernel, threads):
    filters = "" if kernel == "depthwise" else ",F=64"
    window = f"C=64,R=3,S=3,STRIDE=1,PAD=1{filters}"
    # Blocks are evened out, so their sizes wander below a bound that the caches set.
    for images in ("N=1,IH=112,IW=112", "N=256,IH=112,IW=112", "N=1,IH=4096,IW=4096", "N=1,IH=3,IW=1000000"):
        assert scratch_bytes(command, f"{kernel} {images},{window}", threads) <= 1 << 20, images


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("text", ["dense_gelu M={},K=1024,N=4096", "softmax M={},N=4096", "add_layernorm M={},N=4096"])
def test_a_fused_chain_keeps_no_intermediate_of_full_size(command, text, threads):
    for rows in (1024, 65536):
        assert scratch_bytes(command, text.format(rows), threads) <= 2 << 20


def test_the_scratch_that_is_reported_covers_what_the_loops_allocate(command):
    options = (*Problem("softmax M=1024,N=4096").options, "--schedule", "/dev/null")
    shapes = re.findall(r"allocate \w+: f32\[(.*)\]", command.text("emit", *options, "--stage", "loops"))
    largest = max(4 * math.prod(map(int, shape.split(", "))) for shape in shapes)
    assert command.json("check", *options)["scratch_bytes"] >= largest == 4 * 1024 * 4096


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("colours", [2, 3, 5, 6, 7, 12, 20, 24])
def test_vectors_that_run_across_short_rows_meet_each_columns_own_scale(colours, threads):
    source = "kernel f(X: f32[M, C], S: f32[C]) -> Y { Y[i, c] = X[i, c] * S[c] + f32(c) }"
    x = np.arange(40_009 * colours, dtype=np.float32).reshape(-1, colours) % 1009
    scales = np.arange(2, colours + 2, dtype=np.float32)
    np.testing.assert_array_equal(tw.compile(source, threads=threads)(x, scales), x * scales + np.arange(colours))


@pytest.mark.parametrize(("target", "threads"), [("cpu", 1), ("cpu", 3), ("tiny-caches", 2)])
@pytest.mark.parametrize(("taps", "channels"), [(3, 35), (5, 16), (7, 67)])
def test_the_taps_of_a_window_are_summed_over_an_image(taps, channels, target, threads, targets):
    source = """kernel f(X: f32[N, H, W, C], D: f32[N, H, W, C], R: size) -> Y {
                  Y[r < R, s < R, c] = sum[n, p, q](D[n, p, q, c] * (X[n, p + r - 1, q + s - 1, c]
                      if 1 <= p + r <= H and 1 <= q + s <= W else 0))
                }"""
    x, d = np.random.default_rng(0).integers(-4, 5, (2, 2, 29, 31, channels)).astype(np.float32)
    padded = np.pad(x, [(0, 0), (1, taps - 2), (1, taps - 2), (0, 0)])
    want = np.einsum("npqc,npqcrs->rsc", d, np.lib.stride_tricks.sliding_window_view(padded, (taps, taps), (1, 2)))
    np.testing.assert_array_equal(tw.compile(source, target=targets.named(target), threads=threads)(x, d, R=taps), want)


@pytest.mark.parametrize("subscript", ["-(j // -2)", "j % -3 + 2", "-(j // -40)"])
def test_a_prefetched_row_may_be_read_through_a_negative_divisor(subscript):
    source = f"""kernel f(X: f32[M, N], Z: f32[M, N]) -> Y {{
                   S[i] = max[j < N](X[i, {subscript}])
                   Y[i, j] = Z[i, j] - S[i]
                 }}"""
    x, z = np.random.default_rng(0).standard_normal((2, 4, 64), np.float32)
    kernel = tw.compile(source, schedule="split S.i Y.i by 1 as r\nprefetch Y.X along r by 1")
    np.testing.assert_array_equal(kernel(x, z), tw.compile(source, target="interp")(x, z))
