"""Sizes that are left open: one compile for all their values, and what is refused."""

import ctypes
import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from gpu_kernels import ADD_TO, AXPY, COUNT, MATMUL, refusal

import tilewright as tw

WORKLOADS = Path(__file__).parents[2] / "benchmarks" / "workloads.tw"
TOTAL = "kernel total(X: f32[N]) -> S { S = sum[i](X[i]) }"
SHIFTED = "kernel shifted(X: f32[N], Y: f32[M], R: size) -> Z { Z[i < N] = X[i] + Y[i + R] }"
# Its slices are so large that it has few pieces.
WIDE = 1 << 22
ROW_SUMS = f"kernel sums(X: f32[M, {WIDE}], W: f32[64]) -> Y {{ Y[i, j < 3] = sum[k < 64](X[i, k + j] * W[k]) }}"
BUMP = f"kernel bump(inout X: f32[M, {WIDE}]) {{ for i < M, j < 8 {{ X[i, j] += 1 }} }}"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def entries(home):
    return {path: path.stat().st_ino for path in home.rglob("*") if path.is_file()}


def whole_numbers(*shape):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(np.float32)


@pytest.mark.slow
def test_one_compile_serves_every_count_of_rows(home):
    kernel = tw.compile(MATMUL, dynamic=["M"], threads=2)
    a, b = whole_numbers(70_001, 40), whole_numbers(40, 70)
    want = a @ b
    kernel(a[:5], b)
    compiled = entries(home)
    assert len(compiled) == 1
    for rows in [*range(300), 511, 513, 1025, 4096, 4097, 16_385, 70_001]:
        assert np.array_equal(kernel(a[:rows], b), want[:rows]), rows
    again = pickle.loads(pickle.dumps(kernel))
    assert np.array_equal(again(np.asfortranarray(a[:77]), b), want[:77])
    assert entries(home) == compiled
    kernel(a[:5, :3], b[:3].copy())
    assert len(entries(home)) == 2


@pytest.mark.slow
def test_every_size_of_a_product_at_once():
    kernel = tw.compile(MATMUL, dynamic=["M", "N", "K"])
    for m, n, k in np.ndindex(4, 4, 4):
        a, b = (
            whole_numbers((0, 1, 31, 70)[m], (0, 1, 7, 1500)[k]),
            whole_numbers((0, 1, 7, 1500)[k], (0, 1, 17, 99)[n]),
        )
        assert np.array_equal(kernel(a, b), a @ b), (a.shape, b.shape)


@pytest.mark.parametrize(
    ("name", "dynamic", "calls"),
    [
        ("softmax", ["N"], [([(5, n)], {}) for n in (0, 1, 15, 16, 1000, 20_001)]),
        (
            "add_layernorm",
            ["M", "N"],
            [([(m, n), (m, n), (n,), (n,)], {}) for m, n in ((0, 3), (1, 1), (300, 17), (3, 999))],
        ),
        ("transpose", ["M", "N"], [([(m, n)], {}) for m, n in ((0, 0), (1, 300), (65, 17), (270, 333))]),
        ("attention", ["S"], [([(1, 2, s, 8)] * 3, {"CAUSAL": 1}) for s in (0, 1, 2, 17, 64, 65, 150)]),
        (
            "conv2d",
            ["IH", "IW"],
            [([(1, h, w, 2), (3, 3, 2, 16)], {"PAD": 1}) for h, w in ((0, 4), (1, 1), (19, 5), (3, 270))],
        ),
        (
            "depthwise",
            ["STRIDE", "PAD"],
            [([(1, 9, 8, 4), (3, 3, 4)], {"STRIDE": s, "PAD": p}) for s, p in ((1, 0), (2, 1), (3, 20))],
        ),
        ("jacobi2d", ["N", "STEPS"], [([(6, n)] * 2, {"STEPS": t}) for n, t in ((0, 1), (2, 3), (3, 0), (300, 4))]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.slow
def test_workload_agrees_with_the_interpreter(name, dynamic, calls):
    kernel, interpreter = tw.load(WORKLOADS, name, dynamic=dynamic), tw.load(WORKLOADS, name, target="interp")
    generator = np.random.default_rng(0)
    for shapes, sizes in calls:
        arguments = [generator.standard_normal(shape, np.float32) for shape in shapes]
        copies = [argument.copy() for argument in arguments]
        got, want = kernel(*arguments, **sizes), interpreter(*copies, **sizes)
        if want is None:
            got, want = arguments, copies
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, err_msg=str(shapes))


def test_long_sums_stay_exact():
    ones = np.ones(2**25, np.float32)
    assert tw.compile(TOTAL, dynamic="N")(ones) == 2**25
    tenths = np.full((2**19, 64), 0.1, np.float32)
    columns = tw.compile("kernel f(X: f32[M, N]) -> S { S[j] = sum[i](X[i, j]) }", dynamic="M")
    np.testing.assert_allclose(columns(tenths), 2**19 / 10, rtol=1e-4)


def test_the_position_in_an_empty_range():
    kernel = tw.compile("kernel f(X: f32[M, N]) -> P { P[i] = argmax[j](X[i, j]) }", dynamic="N")
    assert kernel(np.zeros((2, 0), np.float32)).tolist() == [-1, -1]
    assert kernel(np.float32([[1, 3, 3], [2, 1, 0]])).tolist() == [1, 0]


def test_a_strided_inout_is_updated_in_place():
    memory = np.zeros(10, np.float32)
    tw.compile(ADD_TO, dynamic="N")(np.float32([1, 2, 3]), memory[7:1:-2])
    assert memory.tolist() == [0, 0, 0, 3, 0, 2, 0, 1, 0, 0]


def test_threads_share_the_code_at_different_sizes(home):
    kernel = tw.compile(TOTAL, dynamic="N")
    with ThreadPoolExecutor(4) as pool:
        totals = list(pool.map(lambda count: kernel(np.ones(count, np.float32)), range(600)))
    assert totals == list(range(600))
    assert len(entries(home)) == 1


def test_sizes_are_refused_as_without_it():
    dynamic, fixed = tw.compile(SHIFTED, dynamic=["N", "M", "R"]), tw.compile(SHIFTED)
    x, y = whole_numbers(4), whole_numbers(6)
    assert np.array_equal(dynamic(x, y, R=2), x + y[2:])
    assert dynamic(x[:0], y, R=99).shape == (0,)
    for sizes, code in ({"R": 3}, "bounds"), ({"R": -1}, "shape"), ({"R": 0, "N": 5}, "shape"), ({}, "name"):
        error = refusal(dynamic, x, y, **sizes)
        assert (error.code, str(error)) == (code, str(refusal(fixed, x, y, **sizes)))
    error = refusal(dynamic, x[:0], y, R=2**40 + 1)
    assert (error.code, error.message) == ("limit", "size R is past 2^40, the limit of a dynamic size")


def test_a_checked_subscript_names_the_extent_of_its_call():
    kernel = tw.compile(COUNT, dynamic=["N", "BINS"])
    assert kernel(np.int32([0, 4, 4]), BINS=5).tolist() == [2, 0, 0, 0, 1]
    error = refusal(kernel, np.int32([0, 4, 4]), BINS=4)
    assert error.code == "index"
    assert "the subscript is 4, but dimension 0 has extent 4" in error.message


def test_scratch_memory_that_cannot_be_had():
    text = "kernel f(N: size) -> S { T[i < N, j < N] = f32(i); T[0, 0] = 1; S = sum[i, j](T[i, j]) }"
    kernel = tw.compile(text, dynamic="N")
    assert kernel(N=3) == 10
    assert refusal(kernel, N=2**28).code == "resources"


@pytest.mark.parametrize(
    ("dynamic", "code", "words"),
    [
        (["Q"], "name", "has no size 'Q'"),
        (["M", "M"], "name", "left open twice"),
        (["A"], "name", "has no size 'A'"),
        ([3], "type", "names of sizes"),
        (True, "type", "names of sizes"),
    ],
)
def test_bad_names(dynamic, code, words):
    error = refusal(tw.compile, MATMUL, dynamic=dynamic)
    assert error.code == code
    assert words in error.message


def test_an_extent_that_rounds_is_unsupported():
    kernel = tw.compile("kernel f(N: size) -> Y { Y[i < i64(log(N + 1))] = i }", dynamic="N")
    assert refusal(kernel, N=9).code == "unsupported"


def test_a_schedule_serves_every_value():
    steps = "split C.i by 8 as rows\nparallel rows\nunroll C.i by 4\nvectorize C.j by 8\n"
    kernel, b = tw.compile(MATMUL, schedule=steps, dynamic="M"), whole_numbers(5, 19)
    for rows in (0, 1, 7, 8, 30):
        assert np.array_equal(kernel(whole_numbers(rows, 5), b), whole_numbers(rows, 5) @ b)
    error = refusal(tw.compile(MATMUL, schedule="polyhedral C", dynamic="M"), whole_numbers(2, 5), b)
    assert (error.code, error.message) == ("schedule", "'polyhedral' is not a step for a kernel with dynamic sizes")


def wide_rows(count):
    rows = np.zeros((count, WIDE), np.float32)
    rows[:, :66] = whole_numbers(count, 66)
    return rows


def row_sums(rows, weights):
    return np.stack([rows[:, j : j + 64] @ weights for j in range(3)], axis=1)


@pytest.fixture(params=["cuda:sm_80+sim", "opencl", "cuda"])
def device(request):
    try:
        tw.compile(AXPY, target=request.param)
    except tw.Error as error:
        pytest.skip(error.message)
    return request.param


def test_pieces_cover_any_count_of_slices(device, home):
    kernel, rows, weights = tw.compile(ROW_SUMS, target=device, dynamic="M"), wide_rows(11), whole_numbers(64)
    kernel(rows[:1], weights)
    compiled = set(entries(home))
    for count in (0, 1, 3, 7, 11):
        assert np.array_equal(kernel(rows[:count], weights), row_sums(rows[:count], weights))
    assert set(entries(home)) == compiled


def test_pieces_update_each_slice_once(device):
    rows = np.zeros((7, WIDE), np.float32)
    tw.compile(BUMP, target=device, dynamic="M")(rows)
    assert rows[:, 7:9].tolist() == [[1, 0]] * 7


def test_pieces_on_tensors_that_are_on_a_gpu():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    kernel = tw.compile(MATMUL, dynamic="M")
    a, b = whole_numbers(5000, 1023), whole_numbers(1023, 2048)
    on_gpu = torch.tensor(a).cuda(), torch.tensor(b).cuda()
    for rows in (0, 1, 7, 64, 1000, 5000):
        assert np.array_equal(kernel(on_gpu[0][:rows], on_gpu[1]).cpu(), a[:rows] @ b)
    assert refusal(kernel, on_gpu[0][::2], on_gpu[1]).code == "unsupported"


@pytest.mark.parametrize(
    ("body", "dynamic", "words"),
    [
        ("Y[i, j] = X[i, j]", "N", "not just the first dimension of 'Y'"),
        ("Y[i, j] = X[i, j]", ["M", "N"], "M is open too"),
        ("Y[j] = sum[i](X[i, j])", "M", "'i' is reduced over it"),
        ("Y[i, j] = X[i, j] / M", "M", "its value is used"),
        ("Y[i, j] = X[i, j] + i", "M", "the value of its index 'i' is used"),
        ("Y[i < M, j] = X[M - 1 - i, j]", "M", "a slice of 'X' is used by another"),
        ("Y[j < N] = 0.0; for i < M, j < N { Y[j] += X[i, j] }", "M", "each of its slices updates 'Y'"),
        ("Y[j < N] = 0.0", "M", "'Y' is written, and has no such dimension"),
    ],
)
def test_what_a_gpu_cannot_leave_open(body, dynamic, words):
    kernel = tw.compile(f"kernel f(X: f32[M, N]) -> Y {{ {body} }}", target="cuda:sm_80+sim", dynamic=dynamic)
    error = refusal(kernel, whole_numbers(3, 4))
    assert error.code == "unsupported"
    assert words in error.message


@pytest.mark.parametrize(
    ("body", "codes"),
    [
        ("X[i < N] = i; S = sum[i < M](X[2 * i + R - 1])", {"bounds"}),
        ("X[i < N] = i; S = sum[i < M](X[i // 3 + R % 2] if i % 2 == 1 else 0)", {"bounds"}),
        ("X[i < N - R] = i; Y[i < M] = i; S = sum[i](X[i] * Y[i])", {"shape"}),
        ("X[i < N // (R + 1)] = i; var s = 0; for i < M, j < i { s += X[min(j, 1)] }; S = s", {"index"}),
        ("X[i < N * M] = i; S = sum[i](X[i]) + sum[i < N ** (40 * R) - N ** (40 * R)](i)", {"limit"}),
    ],
)
def test_exported_code_checks_its_sizes_on_entry(body, codes, command):
    """Python refuses a call before it gets there. What is not affine is checked later, and fails with `index`."""
    text = f"kernel f(N: size, M: size, R: size) -> S {{ {body} }}"
    Path("lib.tw").write_text(text)
    command.run("build", "lib.tw", "-o", "out", "--dynamic", "N,M,R", "--target", "cpu")
    function, interpreter = ctypes.CDLL(str(Path("out/liblib.so").resolve())).lib_f, tw.compile(text, target="interp")
    names, seen = {0: None, 4: "shape", 5: "bounds", 6: "index", 15: "limit"}, set()
    for n, m, r in itertools.product((-1, 0, 1, 2, 5, 40), (0, 1, 2, 4, 5), (-1, 0, 1, 3)):
        total = ctypes.c_int64()
        code = names[function(None, *map(ctypes.c_int64, (n, m, r)), ctypes.byref(total))]
        if code is None:
            assert total.value == interpreter(N=n, M=m, R=r), (n, m, r)
        else:
            assert code.replace("index", "bounds") == refusal(interpreter, N=n, M=m, R=r).code, (n, m, r)
        seen.add(code)
    assert seen == {None, "shape"} | codes


def test_the_command_reports_what_a_call_is_refused_for(command):
    Path("f.tw").write_text(SHIFTED)
    options = ("f.tw", "--dynamic", "N", "--dynamic", "M", "--size", "R=2")
    advice = "\n".join(command.json("check", *options)["advice"])
    assert "checked on entry: 'Y' is accessed out of range when 1 <= N and M <= N + 1:" in advice
    assert "checked as the kernel runs" not in advice
    assert command.json("run", *options, "--size", "N=5,M=7", "--verify")["verified"]
    Path("f.tw").write_text("kernel f(X: f32[N]) -> Y { Y[i < N] = X[i + 1] }")
    error = command.error("check", "f.tw", "--dynamic", "N")
    assert error["code"] == "bounds"
    assert "for any sizes" in error["message"]


def test_attention_of_any_length_keeps_no_table_of_scores(command):
    options = (WORKLOADS, "--kernel", "attention", "--type", "T=f32", "--size", "B=1,H=2,D=16", "--dynamic", "S")
    longest = command.schedule(*options).split("# For ")[-2]
    assert longest.startswith("S from")
    assert "\nonline " in longest


def test_an_empty_tensor_takes_no_time_however_long_its_other_axes():
    kernel = tw.compile("kernel f(X: f32[M, N]) -> Y { Y[i, j] = X[i, j] + 1 }", dynamic=["M", "N"])
    assert kernel(np.empty((2**40, 0), np.float32)).shape == (2**40, 0)


@pytest.mark.parametrize(("size", "code"), [(5, "bounds"), (2**41, "limit")])
def test_check_refuses_the_sizes_that_a_call_would(command, size, code):
    Path("k.tw").write_text("kernel f(X: f32[N]) -> Y { Y[i < N - 3] = X[i] + X[9] }")
    assert command.error("check", "k.tw", f"--size=N={size}", "--dynamic=N")["code"] == code


def test_ranges_are_not_taken_for_names():
    with pytest.raises(tw.Error, match="must be the names of sizes"):
        tw.compile("kernel f(X: f32[N]) -> Y { Y[i] = X[i] }", dynamic={"N": (1, 5)})
