"""The cache of compiled code on disk."""

import subprocess
import sys

import numpy as np
import pytest

import tilewright as tw

SOURCE = """kernel up<T>(X: T[N], R: size = 1) -> Y { Y[i] = X[i] + R }
kernel down<T>(X: T[N], R: size = 1) -> Y { Y[i] = X[i] - R }"""
X = np.arange(4, dtype=np.float32)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_HOME", str(tmp_path))
    return tmp_path


def entries(home):
    return [path for path in home.rglob("*") if path.is_file()]


def up():
    return tw.compile(SOURCE, "up")(X).tolist()


def test_processes_share_one_entry(home):
    code = f"import numpy as np, tilewright as tw; assert tw.compile({SOURCE!r}, 'up')(np.ones(4, 'f4')).sum() == 8"
    processes = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    (entry,) = entries(home)
    inode = entry.stat().st_ino
    assert up() == [1, 2, 3, 4]
    assert entries(home) == [entry]
    assert entry.stat().st_ino == inode


def test_whatever_changes_the_code_changes_the_entry(home):
    kernel = tw.compile(SOURCE, "up", threads=1)
    results = [
        kernel(X),
        kernel(X, R=2),
        kernel(X[:3]),
        kernel(X[::-1]),
        kernel(X.astype(np.int32)),
        tw.compile(SOURCE, "up", threads=2)(X),
        tw.compile(SOURCE, "down", threads=1)(X),
        tw.compile(SOURCE.replace("+", "*"), "up", threads=1)(X),
    ]
    assert [result[-1] for result in results] == [4, 5, 3, 1, 4, 4, 2, 3]
    assert len(entries(home)) == len(results)


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data[:-300] + b"\xcc" * 200 + data[-100:]],
    ids=["emptied", "cut", "overwritten"],
)
def test_a_damaged_entry_is_rebuilt(home, damage):
    up()
    (entry,) = entries(home)
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert up() == [1, 2, 3, 4]
    assert entry.read_bytes() == whole


def test_a_home_that_cannot_be_written_is_no_error(home, monkeypatch):
    (home / "file").touch()
    monkeypatch.setenv("TILEWRIGHT_HOME", str(home / "file"))
    assert up() == [1, 2, 3, 4]
