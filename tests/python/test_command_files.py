"""The arrays that `tilewright run` reads and writes."""

import io
import os
import resource
import stat
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

VALUES = np.arange(6, dtype=np.float32).reshape(2, 3)
COPY = ("run", "copy.tw", "--target", "interp", "--input", "X=x.npy")


@pytest.fixture(autouse=True)
def files(command):
    Path("copy.tw").write_text("kernel copy<T>(X: T[M, N]) -> (Y, S) { Y[i, j] = X[i, j]; S = 1 }")
    Path("old.npy").write_text("old")
    np.save("x.npy", VALUES)


def as_file(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def assert_nothing_changed():
    assert sorted(path.name for path in Path().iterdir()) == ["copy.tw", "old.npy", "x.npy"]
    assert Path("old.npy").read_text() == "old"


@pytest.mark.parametrize("dtype", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", bfloat16, "f4", "f8"])
def test_every_type_comes_back_as_numpy_saves_it(command, dtype):
    np.save("x.npy", VALUES.astype(dtype))
    command.run(*COPY, "--output", "Y=y.npy", "--output", "S=s.npy")
    assert Path("y.npy").read_bytes() == Path("x.npy").read_bytes()
    assert Path("s.npy").read_bytes() == as_file(np.int64(1))


@pytest.mark.parametrize(("version", "order", "dtype"), [(1, "F", "<f4"), (2, "C", ">f4"), (3, "F", ">f4")])
def test_any_version_order_and_byte_order(command, version, order, dtype):
    with Path("x.npy").open("wb") as file:
        np.lib.format.write_array(file, VALUES.astype(dtype, order), (version, 0))
    command.run(*COPY, "--output", "Y=y.npy")
    assert Path("y.npy").read_bytes() == as_file(VALUES)


def test_an_empty_array(command):
    np.save("x.npy", np.zeros((0, 3)))
    command.run(*COPY, "--output", "Y=y.npy", "--verify")
    assert np.load("y.npy").shape == (0, 3)


@pytest.mark.parametrize(
    ("contents", "code"),
    [
        pytest.param(as_file(VALUES)[:-1], "io", id="cut"),
        pytest.param(b"0 1 2\n3 4 5\n", "io", id="text"),
        pytest.param(as_file(VALUES.astype(object)), "type", id="objects"),
        pytest.param(as_file(VALUES.astype(complex)), "type", id="complex"),
        pytest.param(as_file(np.zeros((2, 3), "f4,i4")), "type", id="records"),
        pytest.param(as_file(VALUES.ravel()), "shape", id="rank"),
    ],
)
def test_a_bad_input_leaves_the_output_alone(command, contents, code):
    Path("x.npy").write_bytes(contents)
    assert command.error(*COPY, "--output", "Y=old.npy")["code"] == code
    assert_nothing_changed()


def test_a_failed_call_leaves_the_output_alone(command):
    Path("copy.tw").write_text("kernel f(X: f32[M, N]) -> Y { Y[i, j] = X[i, i64(X[i, j])] }")
    assert command.error(*COPY, "--output", "Y=old.npy")["code"] == "index"
    assert_nothing_changed()


@pytest.mark.parametrize("path", ["absent/y.npy", ".", "new/", "x.npy/y.npy", "./old.npy", "/dev/full", "y" * 300])
def test_one_bad_destination_stops_them_all(command, path):
    assert command.error(*COPY, "--output", "S=old.npy", "--output", f"Y={path}")["code"] == "io"
    assert_nothing_changed()


def test_destinations_are_tried_before_the_call(command):
    Path("copy.tw").write_text("kernel f(X: f32[M, N]) -> Y { Y[i, j] = X[i, i64(X[i, j])] }")
    assert command.error(*COPY, "--output", "Y=absent/y.npy")["code"] == "io"


def test_a_write_that_stops_halfway_loses_nothing(command):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (140, 140))

    error = command.error(*COPY, "--output", "S=s.npy", "--output", "Y=old.npy", preexec_fn=limit_file_size)
    assert error["message"] == "cannot write 'old.npy': File too large"
    assert_nothing_changed()


def test_links_and_modes_are_kept(command):
    Path("old.npy").chmod(0o600)
    Path("links").mkdir()
    Path("links/y.npy").symlink_to("../old.npy")
    Path("links/s.npy").symlink_to("../new.npy")
    command.run(*COPY, "--output", "Y=links/y.npy", "--output", "S=links/s.npy")
    assert all(path.is_symlink() for path in Path("links").iterdir())
    assert Path("old.npy").read_bytes() == as_file(VALUES)
    assert stat.S_IMODE(Path("old.npy").stat().st_mode) == 0o600
    assert np.load("new.npy") == 1


def test_standard_streams_carry_arrays(command):
    piped = (*COPY[:-1], "X=/dev/stdin", "--output", "Y=/dev/stdout")
    result = command.run(*piped, input=as_file(VALUES))
    assert result.stdout == as_file(VALUES)
    assert b"GB/s" in result.stderr
    assert "standard output" in command.error(*piped, status=2)["message"]
    with Path("old.npy").open("ab") as file:
        command.run(*piped, input=as_file(VALUES), stdout=file)
    assert Path("old.npy").read_bytes() == b"old" + as_file(VALUES)


def test_a_named_pipe_stays_a_pipe(command):
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        command.run(*COPY, "--output", "Y=pipe")
        assert pipe.read() == as_file(VALUES)
    assert Path("pipe").is_fifo()


def test_a_lost_report_is_a_failure(command):
    with Path("/dev/full").open("wb") as full:
        assert b"error[io]" in command.run("devices", stdout=full, status=1).stderr


def test_spaces_and_other_letters_in_paths(command):
    folder = Path("mes données, 行列=1")
    folder.mkdir()
    Path("copy.tw").rename(folder / "é k.tw")
    Path("x.npy").rename(folder / "x 1.npy")
    arrays = ("--input", f"X={folder}/x 1.npy", "--output", f"Y={folder}/y ü.npy")
    command.run("run", folder / "é k.tw", "--target", "interp", *arrays)
    assert (folder / "y ü.npy").read_bytes() == as_file(VALUES)
