"""The command's options, reports and errors."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

KERNELS = """
kernel matmul<T>(A: T[M, K], B: T[K, N]) -> C {
  C[i, j] = sum[k](A[i, k] * B[k, j])
}
kernel axpy(alpha: f32, X: f32[N], inout Y: f32[N]) {
  for i < N { Y[i] += alpha * X[i] }
}
kernel same<T>(x: T) -> y { y = x }
"""
MATMUL = ("k.tw", "--kernel", "matmul")
SIZES = ("--size", "M=5,N=7", "--size", "K=3")


@pytest.fixture(autouse=True)
def kernels(command):
    Path("k.tw").write_text(KERNELS)


def test_help_and_version(command):
    assert all(name in command.text("--help") for name in ("run", "check", "emit", "devices"))
    assert "--verify" in command.text("run", "--help")
    assert command.text("--version") == f"tilewright {command.json('--version')['version']}\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "no command"),
        ("walk k.tw", "no command 'walk'"),
        ("run", "FILE"),
        ("run k.tw --fast", "'--fast'"),
        ("run k.tw other.tw", "'other.tw'"),
        ("run k.tw --input a.npy", "NAME=VALUE"),
        ("run k.tw --size M=1,M=2", "'M' twice"),
        ("run k.tw --size M=1e3", "whole number"),
        ("run k.tw --size M=-1", "0 or more"),
        ("run k.tw --type T=float", "no type 'float'"),
        ("run k.tw --threads 0", "1 or more"),
        ("run k.tw --precision f8", "no precision 'f8'"),
        ("check k.tw --verify", "'--verify'"),
        ("emit k.tw", "--stage"),
        ("emit k.tw --stage ir", "no stage 'ir'"),
    ],
)
def test_wrong_usage(command, arguments, words):
    assert words in command.error(*arguments.split(), status=2)["message"]
    assert command.run(*arguments.split(), status=2).stdout == b""


@pytest.mark.parametrize("target", ["cpu", "interp"])
def test_run_computes_from_files(command, target):
    a, b = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(3, 4)
    np.save("a.npy", a)
    np.save("b.npy", b)
    files = ("--input", "A=a.npy", "--input", "B=b.npy", "--output", "C=c.npy")
    report = command.json("run", *files, *MATMUL, "--target", target, "--verify", "--precision", "tf32")
    np.testing.assert_array_equal(np.load("c.npy"), a @ b, strict=True)
    assert report["verified"] is True
    assert report["random_inputs"] == []
    assert isinstance(report["seconds"], float)
    assert isinstance(report["compile_seconds"], float)


def test_run_reports_for_people(command):
    text = command.text("run", *MATMUL, *SIZES, "--threads", "3")
    assert text.startswith("matmul on cpu, 3 threads\n  random   A, B\n")
    assert re.search(r"compile .*s\n  time .*s, median of .*\n  speed .* GFLOP/s, .* GB/s\nC: f32\[5, 7\] = ", text)
    assert command.json("run", *MATMUL, *SIZES)["verified"] is False


@pytest.mark.parametrize(
    ("rows", "checked", "undecided", "verified"),
    [([[1, 1e-9, -1]], 0, 1, False), ([[1, 1e-9, -1], [1, 2, 3]], 1, 1, True), ([], 0, 0, True)],
)
def test_undecided_elements_do_not_count_as_verified(command, rows, checked, undecided, verified):
    Path("k.tw").write_text("kernel f(A: f32[N, 3]) -> Y { Y[i] = 1 / sum[k](A[i, k]) }")
    np.save("a.npy", np.array(rows, np.float32).reshape(-1, 3))
    run = ("run", "k.tw", "--input", "A=a.npy", "--verify")
    report, text = command.json(*run), command.text(*run)
    assert report["verified"] is verified
    assert (report["checked_elements"], report["undecided_elements"]) == (checked, undecided)
    assert f"verified {checked} of {len(rows)} element" in text
    assert ("1 undecided" in text) == bool(undecided)


def test_types_come_from_the_option_or_an_input(command):
    command.run("run", *MATMUL, *SIZES, "--type", "T=f16", "--output", "C=c.npy")
    assert np.load("c.npy").dtype == np.float16
    np.save("a.npy", np.ones((5, 3), np.int32))
    command.run("run", *MATMUL, *SIZES, "--input", "A=a.npy", "--output", "C=c.npy")
    assert np.load("c.npy").dtype == np.int32
    assert command.error("run", *MATMUL, *SIZES, "--input", "A=a.npy", "--type", "T=f16")["code"] == "type"


@pytest.mark.parametrize("alpha", ["0.5", "+5e-1", "alpha.npy"])
def test_an_inout_is_saved_after_one_call(command, alpha):
    np.save("alpha.npy", np.float32(0.5))
    np.save("x.npy", np.float32([2, 4]))
    np.save("y.npy", np.float32([10, 20]))
    inputs = ("--input", f"alpha={alpha}", "--input", "X=x.npy", "--input", "Y=y.npy")
    command.run("run", "k.tw", "--kernel", "axpy", *inputs, "--output", "Y=y.npy", "--verify")
    assert np.load("y.npy").tolist() == [11, 22]


@pytest.mark.parametrize(
    ("type_", "text"), [("bool", "true"), ("i8", "-128"), ("u64", "18446744073709551615"), ("f16", "-inf")]
)
def test_scalars_keep_their_value(command, type_, text):
    report = command.text("run", "k.tw", "--kernel", "same", "--type", f"T={type_}", "--input", f"x={text}")
    assert report.endswith(f"y: {type_} = {text}\n")


@pytest.mark.parametrize(
    ("type_", "text"), [("i8", "128"), ("u64", "-1"), ("i32", "0.5"), ("f16", "1e6"), ("f32", "0,5"), ("bool", "2")]
)
def test_scalars_that_do_not_fit_are_refused(command, type_, text):
    error = command.error("run", "k.tw", "--kernel", "same", "--type", f"T={type_}", "--input", f"x={text}")
    assert (error["code"], error["message"]) == ("type", f"'x' is {type_}, and cannot be '{text}'")


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("--size M=2,N=2", "name", "K"),
        ("--size M=2,N=2,K=2,Q=2", "name", "Q"),
        ("--size M=2,N=2,K=2 --input Z=z.npy", "name", "'Z'"),
        ("--size M=2,N=2,K=2 --output A=a.npy", "name", "'A'"),
        ("--size M=2,N=2,K=2 --input A=absent.npy", "io", "absent.npy"),
        ("--size M=2,N=2,K=2 --schedule absent.txt", "io", "absent.txt"),
        ("--size M=2,N=2,K=2 --target cuda:99", "device", "cuda"),
        ("--size M=2,N=2,K=99999999999999999999", "limit", "'K'"),
        ("--size M=4294967296,N=4294967296,K=1", "limit", "C"),
        ("--size M=10000000,N=10000000,K=1", "resources", "arguments and results"),
    ],
)
def test_refusals(command, arguments, code, words):
    error = command.error("run", *MATMUL, *arguments.split())
    assert error["code"] == code
    assert words in error["message"]


def test_a_size_given_as_an_input_points_to_its_option(command):
    Path("k.tw").write_text("kernel f(R: size) -> Y { Y[i < R] = i }")
    assert command.error("run", "k.tw", "--input", "R=2")["hint"] == "give it as --size R=VALUE"


def test_an_error_in_the_source_has_its_place(command):
    Path("bad.tw").write_text("kernel f(X: f32[N]) -> Y {\n  Y[i] = X[i] + Z[i]\n}\n")
    error = command.error("check", "bad.tw", "--size", "N=4")
    assert (error["code"], error["file"], error["line"], error["column"]) == ("name", "bad.tw", 2, 17)


def test_files_that_are_no_kernels(command):
    np.save("a.npy", np.zeros(3))
    Path("binary.tw").write_bytes(bytes(range(255, -1, -1)))
    expected = {".": "io", "absent.tw": "io", "a.npy": "io", "binary.tw": "syntax", "/dev/zero": "limit"}
    assert {path: command.error("run", path)["code"] for path in expected} == expected


def test_json_survives_odd_bytes(command):
    assert command.error("run", b'\xff"\n\x01.tw')["message"].startswith("cannot read '\ufffd\"\n\x01.tw'")


def test_check_and_emit_need_no_hardware(command):
    np.save("a.npy", np.ones((64, 32), np.float32))
    shapes = ("--input", "A=a.npy", "--size", "N=48")
    for target, instruction in [("cpu:aarch64", "fmla"), ("cpu:x86-64-v4", "vfmadd")]:
        report = command.json("check", *MATMUL, *shapes, "--target", target, "--threads", "1")
        assert {launch["threads"] for launch in report["launches"]} == {1}
        assert isinstance(report["advice"], list)
        assert instruction in command.text("emit", *MATMUL, *shapes, "--target", target, "--stage", "asm")


def test_an_emitted_schedule_replays(command):
    emit = ("emit", *MATMUL, *SIZES, "--stage")
    Path("schedule.txt").write_text(command.text(*emit, "schedule"))
    assert command.json(*emit, "loops", "--schedule", "schedule.txt")["text"] == command.text(*emit, "loops")
    assert command.json("run", *MATMUL, *SIZES, "--schedule", "schedule.txt", "--verify")["verified"]


def test_each_device_is_a_target(command):
    devices = command.json("devices")["devices"]
    assert "cpu" in [device["target"] for device in devices]
    for device in devices:
        assert device["name"] in command.text("devices")
        Path("device.json").write_text(json.dumps(device))
        assert command.json("run", *MATMUL, *SIZES, "--target", "device.json", "--verify")["verified"]
