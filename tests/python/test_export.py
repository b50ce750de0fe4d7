"""`tilewright build` for CPUs: what its functions compute and refuse, and what the command does."""

import ctypes
import json
import platform
import re
from pathlib import Path

import numpy as np
import pytest
from exported import (
    BOUNDS,
    INDEX,
    LIMIT,
    RESOURCES,
    SHAPE,
    TYPE,
    UNSUPPORTED,
    Allocate,
    Library,
    ParallelFor,
    build,
    run_tool,
    whole_numbers,
)
from onnx_graphs import Graph, transformer

import tilewright as tw

LOWEST = "cpu:x86-64" if platform.machine() == "x86_64" else "cpu:aarch64"
DENSE = (Path(__file__).parents[2] / "examples/dense.tw").read_text()
TWO = """
kernel halve<T>(X: T[N]) -> Y { Y[i] = X[i] / 2 }
kernel centre(X: f32[M, N], Nothing: f32[0]) -> Y { Y[i, j] = X[i, j] - max[l](X[l, j]) }
"""
M, N = 500, 2000


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    return Library(tmp_path_factory.mktemp("two"), TWO, "--size", f"M={M},N={N}", "--threads", "2", "--target", LOWEST)


@pytest.mark.parametrize("target", ["cpu", LOWEST])
def test_a_library_gives_the_bits_of_the_jit(tmp_path, target):
    library = Library(tmp_path, DENSE, "--size", "M=70,K=300,N=90", "--target", f"{target},{LOWEST}")
    x, w, b = (np.random.default_rng(0).standard_normal(shape, np.float32) for shape in [(70, 300), (300, 90), 90])
    y = np.empty((70, 90), np.float32)
    assert library.dense(x, w, b, y) == 0
    assert np.array_equal(y, tw.compile(DENSE, target=target)(x, w, b))


@pytest.mark.parametrize("kind", ["f32", "f64"])
def test_rounding_at_the_lowest_level_needs_no_libm(tmp_path, kind):
    source = "kernel f<T>(X: T[N]) -> (A, B, C) { A[i] = floor(X[i]); B[i] = ceil(X[i]); C[i] = round(X[i]) }"
    edges = [0, 1e-30, 0.49999997, 0.5, 0.7, 1, 1.5, 2.5, 2**23 - 0.5, 2**23 + 1, 2**52 - 0.5, 2**52 + 1, 1e30, np.inf]
    x = np.array([*edges, *(-np.array(edges))], kind.replace("f", "float"))
    library = Library(tmp_path, source, "--size", f"N={len(x)}", "--type", f"T={kind}", "--target", LOWEST)
    results = np.empty((3, len(x)), x.dtype)
    assert library.f(x, *results) == 0
    assert results.tobytes() == np.array([np.floor(x), np.ceil(x), np.rint(x)]).tobytes()
    assert "-lm" not in library.header


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the level is x86's")
def test_saturating_casts_of_halves_need_no_libm(tmp_path):
    source = "kernel f(X: f16[37]) -> (A, B, C) { A[i] = u32(X[i]); B[i] = u64(X[i]); C[i] = i8(X[i]) }"
    library = Library(tmp_path, source, "--target", "cpu:x86-64-v3")
    x = np.resize(np.float16([-np.inf, -300, -1.5, np.nan, 2.5, 300, np.inf]), 37)
    results = [np.empty(37, kind) for kind in (np.uint32, np.uint64, np.int8)]
    assert library.f(x, *results) == 0
    assert all(map(np.array_equal, results, tw.compile(source, target="interp")(x)))
    assert "-lm" not in library.header


def test_huge_angles_go_to_libm_and_the_header_says_so(tmp_path):
    library = Library(tmp_path, "kernel f(X: f64[2]) -> Y { Y[i] = sin(X[i]) }")
    x, y = np.array([1e22, 0.5]), np.empty(2)
    assert library.f(x, y) == 0
    np.testing.assert_allclose(y, np.sin(x), rtol=1e-15)
    assert "Link with -lown -lm." in library.header


def test_a_parallel_for_may_run_its_tasks_backwards_on_one_thread(two):
    counts = []

    def backwards(_user, count, task, closure):
        counts.append(count)
        for index in reversed(range(count)):
            task(closure, index)

    x, y = whole_numbers(M, N), np.empty((M, N), np.float32)
    assert two.centre(x, None, y, threads=2, parallel_for=ParallelFor(backwards)) == 0
    assert np.array_equal(y, x - 2)
    assert set(counts) == {2}


def test_refusals_leave_the_results_alone(two):
    x, y = whole_numbers(M, N), np.zeros((M, N), np.float32)
    for status, words, arguments, context in [
        (TYPE, "'X' is a null pointer", (None, None, y), {}),
        (SHAPE, "'Y' is written, and overlaps 'X'", (y[-1:, -1:], None, y), {}),
        (LIMIT, "from 0 to 1024, not -1", (x, None, y), {"threads": -1}),
        (RESOURCES, "bytes for intermediate tensors", (x, None, y), {"allocate": Allocate(lambda *_: None)}),
        (UNSUPPORTED, "", (x, None, y), {"version": 2}),
    ]:
        assert two.centre(*arguments, **context) == status
        assert words in two.error
    assert not y.any()
    assert two.halve(x[0], x[1]) == 0
    assert two.halve(None, y, error_bytes=5) == TYPE
    assert two.error == "own_"


def test_scratch_that_no_machine_has_is_an_error(tmp_path):
    source = "kernel f(inout X: i64[2]) { T[i < N] = i; T[X[0]] = 5; X[1] = T[X[1]] }"
    library = Library(tmp_path, source.replace("N", str(2**55)), "--target", LOWEST)
    assert library.f(np.zeros(2, np.int64)) == RESOURCES


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it sets x86's control register")
def test_subnormals_survive_a_caller_that_flushes_them(two):
    libm, saved = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    x, y = np.full((2, N), 2.0**-140, np.float32)
    libm.fegetenv(saved)
    libm.fesetenv((ctypes.c_uint32 * 8)(*saved[:7], saved[7] | 0x8040))
    status = two.halve(x, y)
    libm.fesetenv(saved)
    assert status == 0
    assert (y == 2.0**-141).all()


@pytest.mark.slow
def test_open_sizes_come_first_in_the_order_given_and_are_checked_on_entry(tmp_path):
    source = """
        kernel product(A: f32[M, K], B: f32[K, N]) -> C { C[i, j] = sum[k](A[i, k] * B[k, j]) }
        kernel pick(X: f32[M + 1], I: i64[K], M: size) -> Y { Y[i] = X[I[i]] + X[2] }
    """
    library = Library(tmp_path, source, "--size", "K=3", "--dynamic", "N", "--dynamic", "M", "--target", LOWEST)
    for m, n in [(0, 5), (1, 1), (7, 33), (300, 70)]:
        a, b, c = whole_numbers(m, 3), whole_numbers(3, n), np.empty((m, n), np.float32)
        assert library.product(n, m, a if m else None, b, c) == 0
        assert np.array_equal(c, a @ b)
    assert library.product(n, m, c[-1], b, c) == SHAPE
    assert library.product(n, 20, c[20], b, c) == 0
    assert library.product(n, -1, a, b, c) == SHAPE
    assert library.product(2**62, 2**62, a, b, c) == LIMIT

    x, y = np.float32([1, 2, 4, 8]), np.empty(3, np.float32)
    assert library.pick(3, x, np.array([3, 0, 1]), y) == 0
    assert y.tolist() == [12, 5, 6]
    assert library.pick(2, x, np.array([3, 0, 1]), y) == INDEX
    assert library.pick(1, x, np.array([0, 0, 0]), y) == BOUNDS
    assert library.error.startswith("own_pick: 'X'")


def test_the_other_commands_take_open_sizes(command):
    Path("own.tw").write_text(TWO)
    options = "own.tw", "--kernel", "halve", "--dynamic", "N"
    assert command.json("run", *options, "--size", "N=77", "--verify")["verified"]
    assert command.json("check", *options)["launches"]
    assert "--dynamic" in command.error("tune", *options, status=2)["message"]


def test_a_record_is_baked_in(command, tmp_path):
    source = "kernel total(X: f32[N]) -> S { S = sum[i](X[i]) }"
    options = "--size", "N=4096", "--threads", "1", "--records", tmp_path / "records.sqlite"
    assert build(tmp_path / "before", source, *options[:-2])["functions"] == [{"name": "own_total", "tuned_for": []}]
    command.run("tune", "before/own.tw", *options, "--trials", "1")
    # Whichever won, the record becomes one of a schedule that adds in order.
    lines = command.text("records", "export", "--best", *options[-2:])
    (record,) = map(json.loads, lines.splitlines())
    Path("in-order.jsonl").write_text(json.dumps(record | {"schedule": "", "choice": "x=1"}))
    command.run("records", "import", "in-order.jsonl", "--records", "in-order.sqlite")
    library = Library(tmp_path / "after", source, *options[:-1], "in-order.sqlite")
    assert len(library.report["functions"][0]["tuned_for"]) == 1
    x, total = np.random.default_rng(0).random(4096, np.float32), np.empty((), np.float32)
    assert library.total(x, total) == 0
    assert total == tw.compile(source, threads=1, records="in-order.sqlite")(x) != tw.compile(source, threads=1)(x)


def test_a_model_holds_its_weights(tmp_path):
    proto, feeds = transformer(1)
    library = Library(tmp_path, proto, "--size", "batch=2,length=9", "--target", f"cpu,{LOWEST}")
    (tmp_path / "own.onnx").unlink()
    (wanted,) = tw.onnx.load(proto).run(feeds).values()
    result = np.empty_like(wanted)
    assert library.run(feeds["ids"], result) == 0
    assert np.array_equal(result, wanted)
    assert library.run(feeds["ids"] + 50, result) == INDEX
    assert "in the kernel of" in library.error


def test_a_models_inputs_keep_their_order_and_their_names_stay_in_comments(command, tmp_path):
    g = Graph()
    z = g.input("z */ #error /* ??/\n\\\u202e", whole_numbers(2, 3))
    shape = g.input("shape", np.array([3, 2]))
    difference = g.Sub(z, g.input("a", whole_numbers(3)))
    proto = g.model(g.Reshape(difference, shape), z, g.Neg(shape))
    Path("model.onnx").write_bytes(proto.SerializeToString())
    assert "--input shape=FILE.npy" in command.error("build", "model.onnx", "-o", "out")["hint"]
    assert command.error("build", "model.onnx", "-o", "out", "--dynamic", "N")["code"] == "unsupported"
    np.save("shape.npy", g.feeds["shape"])
    library = Library(tmp_path, proto, "--input", "shape=shape.npy", "--target", LOWEST)
    results = np.empty((3, 2), np.float32), np.empty((2, 3), np.float32), np.empty(2, np.int64)
    assert library.run(g.feeds[z], g.feeds["a"], *results) == 0
    wanted = (g.feeds[z] - g.feeds["a"]).reshape(3, 2), g.feeds[z], [-3, -2]
    assert all(map(np.array_equal, results, wanted))
    assert library.header.isascii()
    assert re.findall(r"the input '(.*)' are built in", library.header) == ["shape"]
    run_tool("cc", "-std=c99", "-Wall", "-Werror", "-fsyntax-only", "-xc", "own.h")


def test_it_needs_no_tools_and_gives_the_same_bytes_twice(command, monkeypatch):
    Path("3 d-kernels.tw").write_text(TWO)
    monkeypatch.setenv("PATH", "")
    options = "build", "3 d-kernels.tw", "--kernel", "halve", "--size", "N=9", "-o"
    assert "\n  tw_3_d_kernels_halve\nwrote one/deep/tw_3_d_kernels.h, " in command.text(*options, "one/deep")
    for file in command.json(*options, "two")["files"]:
        assert Path(file).read_bytes() == Path("one/deep", Path(file).name).read_bytes()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the levels are x86's")
@pytest.mark.parametrize(
    ("target", "levels"), [("cpu:x86-64-v3", ["-v3", "-v2", ""]), ("cpu:x86-64-v2,cpu:x86-64-v4", ["-v4", "-v2"])]
)
def test_a_level_brings_those_below_and_a_list_is_exact(tmp_path, target, levels):
    report = build(tmp_path, TWO, "--size", "M=2,N=9", "--target", target)
    assert report["targets"] == [f"cpu:x86-64{level}" for level in levels]


@pytest.mark.parametrize(
    ("source", "options", "code", "words"),
    [
        (TWO, "--size N=3", "name", "'M'"),
        (TWO, "--size N=3,Q=1", "name", "no kernel of the library has a size named 'Q'"),
        (TWO, "--size M=2,N=3 --type U=f16", "name", "type parameter named 'U'"),
        (TWO, "--size N=3 --dynamic M --dynamic Q", "name", "size named 'Q'"),
        (TWO, "--size N=3 --dynamic M --target cuda:sm_80", "unsupported", "M cannot stay open"),
        (TWO, "--kernel third", "name", "third"),
        (TWO, "--name ../up", "name", "cannot be named '../up'"),
        (TWO, "--schedule own.tw", "schedule", "a schedule is for one kernel"),
        (TWO, "--target interp", "unsupported", "cannot be built for 'interp'"),
        (TWO, "--target cuda:sm_80+sim", "unsupported", "cannot be built"),
        (TWO, "--target cpu:x86-64,cpu:aarch64", "unsupported", "cannot serve both"),
        (TWO, "--target cpu,", "device", "there is no target ''"),
        ("", "", "name", "no kernel"),
        ("kernel f(X: f32[3]) -> Y { Y[i < 4] = X[i] }", "", "bounds", "'X'"),
        ("kernel cast() -> Y { Y = 1 }", "--name static", "name", "'static_cast'"),
        ("kernel atfork() -> Y { Y = 1 }\nkernel join() -> Y { Y = 1 }", "--name pthread", "name", "C library"),
        ("kernel \u0561() -> Y { Y = 1 }\nkernel u0561() -> Y { Y = 1 }", "", "name", "both be named 'own_u0561'"),
    ],
    ids=lambda value: re.sub(r"\W+", " ", value)[:24],
)
def test_a_refused_build_writes_nothing(command, source, options, code, words):
    Path("own.tw").write_text(source)
    error = command.error("build", "own.tw", "-o", "out", *options.split())
    assert error["code"] == code
    assert words in error["message"]
    assert not Path("out").exists()


def test_the_folder_must_be_given_and_be_one(command):
    Path("own.tw").write_text("kernel f() -> Y { Y = 1 }")
    assert "--output is required" in command.error("build", "own.tw", status=2)["message"]
    assert command.error("build", "own.tw", "-o", "own.tw")["code"] == "io"


def test_the_numbers_of_errors_never_change(two):
    numbers = {"TYPE": 3, "SHAPE": 4, "BOUNDS": 5, "INDEX": 6, "RESOURCES": 8, "UNSUPPORTED": 9, "DEVICE": 10}
    numbers |= {"TIMEOUT": 11, "CRASH": 12, "LIMIT": 15}
    defined = re.findall(r"#define TILEWRIGHT_ERROR_(\w+) (\d+)", two.header)
    assert {name: int(number) for name, number in defined} == numbers


def test_a_models_scalar_input_is_a_value(tmp_path):
    g = Graph()
    x = g.input("x", whole_numbers(5))
    proto = g.model(g.Mul(x, g.input("a", np.array(3, np.float32))))
    library, y = Library(tmp_path, proto, "--target", LOWEST), np.empty(5, np.float32)
    assert library.run(g.feeds[x], 3, y) == 0
    assert np.array_equal(y, g.feeds[x] * 3)


def test_what_would_surprise_is_warned_of(command):
    Path("math.tw").write_text(TWO)
    warnings = command.run("build", "math.tw", "--size=M=2,N=2", f"--target={LOWEST}", "--records=absent", "-o", "out")
    assert b"named 'math' too" in warnings.stderr
    assert b"no records at 'absent'" in warnings.stderr
    Path("size.tw").write_text("kernel t(X: f32[2]) -> Y { Y[i] = X[i] }")
    assert command.error("build", "size.tw", f"--target={LOWEST}", "-o", "out")["code"] == "name"
