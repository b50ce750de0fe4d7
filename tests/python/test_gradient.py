"""`tw.gradient`, against finite differences in `f64` and against known values."""

import re
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from gradients import FEATURE_CASES, WORKLOAD_CASES, WORKLOADS
from gradients.random_kernels import generate

import tilewright as tw

STEP = 1e-6


def as_list(results):
    return list(results) if isinstance(results, tuple) else [results]


def floats(arrays):
    return [array for array in arrays if array.dtype.kind == "f"]


def gradient_of(case, dtype="f64", **options):
    return tw.gradient(case.text, case.kernel, types={"T": dtype} if case.text is WORKLOADS else {}, **options)


def seeds_for(case, arguments):
    generator = np.random.default_rng(1)
    results = as_list(tw.compile(case.text, case.kernel, "interp")(*arguments, **case.sizes))
    return [generator.normal(size=result.shape) for result in floats(results)]


def finite_differences(case, arguments, seeds):
    forward = tw.compile(case.text, case.kernel, "interp")

    def loss():
        results = floats(as_list(forward(*arguments, **case.sizes)))
        return sum(np.sum(result * seed) for result, seed in zip(results, seeds, strict=True))

    gradients = []
    for array in floats(arguments):
        gradients.append(np.zeros_like(array))
        for place in np.ndindex(array.shape):
            value = array[place]
            for sign in (1, -1):
                array[place] = value + sign * STEP
                gradients[-1][place] += sign * loss() / (2 * STEP)
            array[place] = value
    return gradients


def check(case, targets):
    """With the sizes fixed on each of `targets`, and with them open on the interpreter."""
    arguments = case.arguments()
    seeds = seeds_for(case, arguments)
    expected = finite_differences(case, arguments, seeds)
    fixed = gradient_of(case, sizes=case.sizes)
    for source, target, sizes in [(gradient_of(case), "interp", case.sizes), *((fixed, each, {}) for each in targets)]:
        actual = as_list(tw.compile(source, target=target)(*arguments, *seeds, **sizes))
        for got, wanted in zip(actual, expected, strict=True):
            np.testing.assert_allclose(
                got, wanted, rtol=1e-5, atol=1e-6, err_msg=f"on {target}:\n{source}", strict=True
            )


@pytest.mark.parametrize("case", WORKLOAD_CASES + FEATURE_CASES, ids=str)
def test_agrees_with_finite_differences(case):
    check(case, ["cpu"])


@pytest.mark.parametrize("seed", [*range(60), 227])
def test_random_kernel(seed):
    check(generate(seed), ["cpu" if seed % 6 == 0 else "interp"])


@pytest.mark.parametrize("case", WORKLOAD_CASES, ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_narrow_types_agree_with_f64(case, dtype):
    def converted(arrays, to):
        return [array if array.dtype.kind == "i" else array.astype(to) for array in arrays]

    arguments = case.arguments()
    narrow = converted(arguments + seeds_for(case, arguments), dtype)
    actual = tw.compile(gradient_of(case, dtype), target="interp")(*narrow, **case.sizes)
    expected = tw.compile(gradient_of(case), target="interp")(*converted(narrow, np.float64), **case.sizes)
    for got, wanted in zip(as_list(actual), as_list(expected), strict=True):
        assert got.dtype == dtype
        roundings = 32 if dtype == np.float32 else 4
        tolerance = roundings * float(ml_dtypes.finfo(dtype).eps) * np.abs(wanted).max()
        np.testing.assert_allclose(got.astype(np.float64), wanted, rtol=0, atol=tolerance)


def derivative(body, x, target="cpu"):
    """Of the sum of `Y`, by `X`."""
    text = f"kernel f(X: f64[N]) -> Y {{ {body} }}"
    x = np.array(x, np.float64)
    return tw.compile(tw.gradient(text), target=target)(x, np.ones_like(tw.compile(text, target="interp")(x))).tolist()


@pytest.mark.parametrize(
    ("body", "x", "expected"),
    [
        ("Y[i] = sqrt(X[i]) if X[i] > 0 else 0", [4, 0, -1, np.nan], [0.25, 0, 0, 0]),
        ("L[i] = log(X[i]); Y[i] = L[i] if X[i] > 0 else 0", [4, 0, np.nan], [0.25, 0, 0]),
        ("R[i] = 1 / X[i]; S[i] = R[i] * R[i]; Y = sum[i](S[i] if X[i] != 0 else 0)", [1, 0], [-2, 0]),
        ("L[i] = log(X[i]); Y[i] = max(L[i], -100)", [2, 0], [0.5, 0]),
        ("L[i] = log(X[i]); Y = max[i](L[i])", [0, 2, 1], [0, 0.5, 0]),
        ("L[i] = sqrt(X[i]); Y[i < N // 2] = L[2 * i]", [4, -1], [0.25, 0]),
        ("Y[i] = sum[j](X[j] * X[i] if j < 1 else 0) if i < 1 else 0", [3, np.inf], [6, 0]),
        ("Y[i] = sqrt(X[i])", [0], [np.inf]),
        ("Y[i] = abs(X[i]) + max(X[i], 0) + max(0, X[i])", [0, 1, -1], [0, 3, -1]),
        ("Y = max(X[0], X[1])", [1, 1], [0.5, 0.5]),
        ("Y = max[i](X[i])", [1, 2, 2], [0, 1, 0]),
        ("Y = prod[i](X[i])", [2, 0, 3], [0, 6, 0]),
        ("Y = prod[i](X[i])", [0, 0, 3], [0, 0, 0]),
        ("Y = pow(X[0], X[1])", [0, 2], [0, 0]),
        ("Y[i] = X[i] ** 0 + X[i] ** 1", [0], [1]),
        ("Y[i] = f64(f16(X[i]) * f32(X[i])) + i32(X[i])", [1.5], [3]),
    ],
)
def test_kinks_and_untaken_branches(body, x, expected):
    assert derivative(body, x) == expected


def test_the_gradient_of_a_product_is_a_product_and_only_what_is_asked_for_is_computed():
    assert tw.gradient(WORKLOADS, "matmul", wrt="B") == (
        "kernel matmul_gradient(A: f32[M, K], B: f32[K, N], dC: f32[M, N]) -> dB {\n"
        "  dB[k, j] = sum[i](dC[i, j] * A[i, k])\n"
        "}\n"
    )


@pytest.mark.parametrize("case", WORKLOAD_CASES, ids=str)
def test_no_workload_scatters_or_searches_for_the_maximum_of_a_softmax(case):
    assert not re.search(r"\bfor\b|argmax", gradient_of(case))


def test_a_long_expression_has_a_gradient_of_moderate_length():
    nested = "X[i]"
    for _ in range(200):
        nested = f"sin({nested})"
    value, slope = 0.5, 1.0
    for _ in range(200):
        value, slope = np.sin(value), slope * np.cos(value)
    assert len(tw.gradient(f"kernel f(X: f64[N]) -> Y {{ Y[i] = {nested} }}")) < 100_000
    assert derivative(f"Y[i] = {nested}", [0.5], "interp") == [pytest.approx(slope, rel=1e-12)]


def test_a_stride_of_zero_is_refused_while_open_and_right_when_fixed():
    text = "kernel f(X: f32[N], S: size) -> Y { Y[i < 3] = X[S * i] }"
    x, dy = np.ones(2, np.float32), np.ones(3, np.float32)
    with pytest.raises(tw.Error, match="S_must_be_positive"):
        tw.compile(tw.gradient(text))(x, dy, S=0)
    assert tw.compile(tw.gradient(text, sizes={"S": 0}))(x, dy).tolist() == [3, 0]


def test_extents_that_disagree_are_still_refused():
    backward = tw.compile(tw.gradient("kernel f(A: f64[M], B: f64[N]) -> Y { Y[i] = A[i] * B[i] }"))
    with pytest.raises(tw.Error, match="extents_of_i_must_agree"):
        backward(np.ones(2), np.ones(3), np.ones(2))


@pytest.mark.parametrize(
    ("statement", "words", "hint"),
    [
        ("for i < N { Y[i] = X[i] }", "only `+=` and `-=`", "definition"),
        ("for i < N { Y[0] *= X[i] }", "only `+=` and `-=`", "definition"),
        ("for 1 <= i < N { Y[i] += Y[i - 1] }", "recurrence", "reduction"),
        ("for i < N { var s = 0.0; s += X[i]; Y[i] += s }", "`var` 's' changes", "sum[k]"),
    ],
)
def test_what_has_no_gradient_says_where_and_what_would_do(statement, words, hint):
    with pytest.raises(tw.Error) as caught:
        tw.gradient(f"kernel f(X: f32[N]) -> Y {{\n  Y[i] = X[i]\n  {statement}\n}}")
    assert (caught.value.code, caught.value.line) == ("unsupported", 3)
    assert words in caught.value.message
    assert hint in caught.value.hint


@pytest.mark.parametrize(
    ("kernel", "options", "code", "words"),
    [
        ("jacobi2d", {}, "unsupported", "'A' is updated in place"),
        ("matmul", {"types": {"T": "i32"}}, "unsupported", "no float parameter"),
        ("matmul", {"wrt": ["C"]}, "name", "no tensor or scalar parameter 'C'"),
        ("matmul", {"wrt": ["A", "A"]}, "name", "twice"),
        ("matmul", {"wrt": []}, "name", "no parameter is named"),
        ("matmul", {"wrt": [0]}, "type", "must be a str"),
        ("scatter_add", {"wrt": "I"}, "type", "only floats"),
        ("matmul", {"types": {"U": "f32"}}, "name", "no type parameter 'U'"),
        ("matmul", {"types": "f32"}, "type", "must be a dict"),
        ("conv2d", {"sizes": {"STEP": 1}}, "name", "no size 'STEP'"),
        ("conv2d", {"sizes": {"PAD": -1}}, "shape", "PAD is -1"),
        ("conv2d", {"sizes": {"PAD": 0.5}}, "type", "must be an int"),
        (None, {}, "name", "there are"),
    ],
)
def test_bad_requests(kernel, options, code, words):
    with pytest.raises(tw.Error, match=words) as caught:
        tw.gradient(WORKLOADS, kernel, **options)
    assert caught.value.code == code


def test_a_gradient_runs_on_a_gpu():
    (case,) = [each for each in WORKLOAD_CASES if str(each) == "conv2d-STRIDE=2-PAD=1"]
    check(case, ["cuda:sm_80+sim"])


def test_importing_the_package_does_not_import_torch():
    subprocess.run([sys.executable, "-c", "import sys, tilewright; assert 'torch' not in sys.modules"], check=True)


def test_the_angle_of_the_origin_has_no_gradient():
    backward = tw.compile(tw.gradient("kernel f(A: f32[N], B: f32[N]) -> Y { Y[i] = atan2(A[i], B[i]) }"))
    a, b = np.float32([0, 0, 2]), np.float32([0, 2, 0])
    assert np.array(backward(a, b, np.ones(3, np.float32))).tolist() == [[0, 0.5, 0], [0, 0, -0.5]]
