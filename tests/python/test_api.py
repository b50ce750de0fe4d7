"""The package's surface: compile, load, calls and errors."""

import os
import pickle
import signal
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import tilewright as tw

ADD = "kernel add<T>(A: T[N], B: T[N]) -> Y { Y[i] = A[i] + B[i] }"
PAIR = "kernel pair(X: f32[N]) -> (Y, S) { Y[i] = X[i] * 2; S = sum[i](X[i]) }"
X = np.array([1, 2, 3], np.float32)


@pytest.fixture(params=["interp", "cpu"])
def target(request):
    return request.param


def failure(action, *arguments, **options):
    with pytest.raises(tw.Error) as caught:
        action(*arguments, **options)
    return caught.value


def identity(type_name):
    return tw.compile(f"kernel f(a: {type_name}) -> Y {{ Y = a }}", target="interp")


@pytest.mark.parametrize("dtype", [*"?bhilqBHILQefd", ml_dtypes.bfloat16])
def test_every_element_type_goes_in_and_out(dtype):
    x = np.array([0, 1, 100]).astype(dtype)
    y = tw.compile("kernel f<T>(X: T[N]) -> Y { Y[i] = X[i] }", target="interp")(x)
    assert y.dtype == x.dtype
    assert y.tolist() == x.tolist()


def test_none_one_or_a_tuple_of_results(target):
    y, total = tw.compile(PAIR, target=target)(X)
    assert (y.tolist(), total.shape, total) == ([2, 4, 6], (), 6)
    assert y.flags.writeable
    assert y.ctypes.data % 64 == 0
    assert tw.compile("kernel f(inout A: f32[N]) { for i < N { A[i] += 1 } }", target=target)(y) is None
    assert y.tolist() == [3, 5, 7]


def test_one_kernel_serves_many_types_and_shapes(target):
    add = tw.compile(ADD, target=target)
    for _ in range(2):
        for x in (X, X[:2], X[:0], X.astype(np.int32), X[::-1]):
            np.testing.assert_array_equal(add(x, x), x + x, strict=True)


def test_sizes_go_by_name():
    ramp = tw.compile("kernel f(N: size, a_long_name: size = 1) -> Y { Y[i < N] = i * a_long_name }", target="interp")
    assert ramp(N=3).tolist() == [0, 1, 2]
    assert ramp(N=np.int8(3), a_long_name=2).tolist() == [0, 2, 4]
    assert ramp(a_long_name=3, N=2).tolist() == [0, 3]
    codes = [failure(ramp, N=value).code for value in (2.0, True, "3", -1, 2**63)]
    assert codes == ["type", "type", "type", "shape", "limit"]
    assert failure(ramp, N=3, M=1).code == "name"


def test_a_size_may_be_named_out():
    ramp = tw.compile("kernel f(out: size = 2) -> Y { Y[i < out] = i + 5 }", target="interp")
    assert ramp(out=3).tolist() == [5, 6, 7]
    y = np.zeros(2, np.int64)
    assert ramp(out=y) is y
    assert y.tolist() == [5, 6]


def test_out_takes_an_array_or_none_for_each_result(target):
    pair = tw.compile(PAIR, target=target)
    y, total = np.zeros(3, np.float32), np.zeros((), np.float32)
    results = pair(X, out=(y, total))
    assert results[0] is y
    assert results[1] is total
    assert (y.tolist(), total) == ([2, 4, 6], 6)
    assert pair(X * 2, out=[None, total])[0].tolist() == [4, 8, 12]
    assert total == 12
    assert pair(X, out=None)[1] == 6


def test_a_wrong_out_is_refused_and_left_alone():
    pair = tw.compile(PAIR, target="interp")
    y = np.zeros(3, np.float32)
    frozen = np.zeros((), np.float32)
    frozen.flags.writeable = False
    outs = [y, (y, 1.0), (y, np.zeros(())), (y, frozen), (y, np.zeros(1, np.float32))]
    assert [failure(pair, X, out=out).code for out in outs] == ["type", "type", "type", "type", "shape"]
    assert not y.any()


@pytest.mark.parametrize(
    ("type_name", "given", "expected"),
    [
        ("f32", 0.1, np.float32(0.1)),
        ("f64", 0.1, np.float64(0.1)),
        ("f32", np.float64(0.5), np.float32(0.5)),
        ("f32", ml_dtypes.bfloat16(1.5), np.float32(1.5)),
        ("f16", 3, np.float16(3)),
        ("bf16", True, ml_dtypes.bfloat16(1)),
        ("i8", -128, np.int8(-128)),
        ("i32", np.uint64(7), np.int32(7)),
        ("u64", 2**64 - 1, np.uint64(2**64 - 1)),
        ("bool", np.True_, np.True_),
        ("i16", np.array(4, np.int16), np.int16(4)),
    ],
)
def test_a_number_takes_its_parameters_type(type_name, given, expected):
    result = identity(type_name)(given)
    assert (result.dtype, result) == (expected.dtype, expected)


@pytest.mark.parametrize(
    ("type_name", "given"),
    [("i8", 128), ("u8", -1), ("u64", -1), ("i64", 2**63), ("i32", 1.0), ("bool", 1), ("f64", 10**400), ("f32", 1j)],
    ids=lambda value: str(value)[:8],
)
def test_a_number_is_never_wrapped_or_truncated(type_name, given):
    assert failure(identity(type_name), given).code == "type"


def test_a_type_parameter_follows_tensors_and_then_the_widest_number():
    scale = tw.compile("kernel f<T>(a: T, X: T[N]) -> Y { Y[i] = a * X[i] }", target="interp")
    assert scale(np.float64(2), X.astype(np.float16)).dtype == np.float16
    add = tw.compile("kernel f<T>(a: T, b: T) -> Y { Y = a + b }", target="interp")
    pairs = [(1, 2), (1, 2.0), (1.0, np.float64(2)), (np.int8(1), 2)]
    assert [add(*pair).dtype for pair in pairs] == [np.int64, np.float32, np.float64, np.int8]


def test_wrong_arguments_are_refused():
    add = tw.compile(ADD, target="interp")
    for arguments in [(), (X,), (X, X, X), (X, [1, 2, 3]), (X, None), (X, X.astype("c8")), (X, X.astype("O"))]:
        assert failure(add, *arguments).code == "type"
    for arguments in [(X, X[:2]), (X, X[None]), (X, 1.0)]:
        assert failure(add, *arguments).code == "shape"
    assert failure(tw.compile("kernel f(inout a: f32) { a += 1 }", target="interp"), 1.0).code == "type"


def test_wrong_options_are_refused():
    assert failure(tw.compile, ADD.encode()).code == "type"
    assert failure(tw.compile, ADD + "\ud800").code == "syntax"
    assert failure(tw.compile, ADD, kernel="other").code == "name"
    assert failure(tw.compile, ADD, target="gpu").code == "device"
    assert failure(tw.compile, ADD, schedule=3).code == "type"
    codes = [failure(tw.compile, ADD, threads=threads).code for threads in (0, -1, 10**30, 1.5)]
    assert codes == ["limit", "limit", "limit", "type"]


def test_results_beyond_the_machine_are_refused(target):
    fill = tw.compile("kernel f(N: size) -> Y { Y[i < N, j < N] = 1.0 }", target=target)
    error = failure(fill, N=2**24)
    assert error.code == "resources"
    assert "1 PiB" in error.message


def test_a_bad_index_fails_only_its_own_call(target):
    gather = tw.compile("kernel f(X: f32[N], I: i64[U]) -> Y {\n  Y[u] = X[I[u]]\n}", target=target)
    error = failure(gather, X, np.array([0, 17]))
    assert (error.code, error.line) == ("index", 2)
    assert "17" in error.message
    assert "Y[u] = X[I[u]]" in str(error)
    assert gather(X, np.array([2, 0])).tolist() == [3, 1]


def test_load_names_the_file_in_errors(tmp_path):
    path = tmp_path / "two kernels.tw"
    assert failure(tw.load, path).code == "io"
    path.write_text(f"{ADD}\n{PAIR}")
    pair = tw.load(path, "pair", threads=3)
    assert (pair.name, pair.target, pair.threads) == ("pair", "cpu", 3)
    path.write_text("kernel f(Xs: f32[N]) -> Y {\n  Y[i < N] = xs[i]\n}")
    error = failure(tw.load, str(path))
    assert (error.code, error.line, error.column) == ("name", 2, 14)
    assert str(error).startswith(f"{path}:2:14: error[name]: {error.message}")


def test_errors_and_kernels_can_be_pickled():
    add = pickle.loads(pickle.dumps(tw.compile(ADD, target="interp")))
    assert (add.target, add(X, X).tolist()) == ("interp", [2, 4, 6])
    error = failure(add, X, X.astype(np.int8))
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (tw.Error, str(error), vars(error))


def test_the_command_runs_without_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "tilewright", "--version"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert tw.__version__ in finished.stdout
    assert "numpy" not in finished.stderr


def test_ctrl_c_ends_the_command(tmp_path):
    source = tmp_path / "kernel.tw"
    os.mkfifo(source)
    command = subprocess.Popen(
        [sys.executable, "-m", "tilewright", "run", source],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    # Opening returns once the command, by then in native code, has opened the other end.
    with source.open("w"):
        command.send_signal(signal.SIGINT)
        assert command.communicate(timeout=60)[1] == b""
    assert command.returncode == -signal.SIGINT
