"""What `tw.jit` refuses, where it says the fault is, and how it finds a function's source."""

import linecache
import pickle
import runpy
import subprocess
import sys

import numpy as np
import pytest

import tilewright as tw

# Each is the body of `f(x, k, n)`, the code, and the text at which the error points.
REFUSALS = [
    ("while n > 0:\n        n -= 1", "unsupported", "while"),
    ("y = [1, 2]", "unsupported", "[1"),
    ("x[1:] = 0", "unsupported", "1:"),
    ("print(x[0])", "unsupported", "print"),
    ("try:\n        pass\n    finally:\n        pass", "unsupported", "try"),
    ("for v in x:\n        pass", "unsupported", "x:"),
    ("x[0] = x.sum()", "unsupported", "x.sum"),
    ("x[0] = np.sum(x)", "unsupported", "np.sum"),
    ("x[0] = round(x[1], 2)", "unsupported", "round"),
    ("x[0] = 1j", "unsupported", "1j"),
    ("return f(x, k, n)", "unsupported", "f(x"),
    ("if x[0] > 0:\n        x = k\n    x[1] = 2", "unsupported", "x[1]"),
    ("y = np.zeros(k[0])", "unsupported", "np.zeros"),
    ("x[0] = float('many')", "type", "float"),
    ("x[0] = 2 * (x + 1)", "shape", "x + 1"),
    ("x[0, 1] = 1", "shape", "x[0, 1]"),
    ("x[0] = x.shape[1]", "shape", "x.shape"),
    ("a, b = x.shape", "shape", "a, b"),
    ("x[n / 2] = 1", "type", "x[n"),
    ("x[0] = x[1] & 1", "type", "x[1] &"),
    ("x[0] = np.uint8(k[0]) + 300", "type", "np.uint8"),
    ("k[0] = 2 ** (k[0] - 9)", "type", "2 **"),
    ("for i in range(0, 3, k[0]):\n        x[i] = 0", "type", "for"),
    ("x[0] = 1 << 70", "limit", "1 <<"),
    ("x[0] = é + missing", "name", "é"),
    ("x[0] = t\n    t = 1", "name", "t\n"),
    ("for i in range(n - 4):\n        t = x[i]\n    x[0] = t + 0", "name", "t + 0"),
    ("if x[0] > 5:\n        t = 1\n    x[0] = t + 0", "name", "t + 0"),
    ("for i in range(n):\n        x[i] = 2 * x[i + 1]", "bounds", "x[i + 1]"),
    ("x[0] = x[-5]", "bounds", "x[-5]"),
    ("for i in range(n):\n        é = 1; x[i] = x[k[i] * 3] + é", "index", "x[k[i]"),
    ("x[0] = x[k[0] - 1]", "index", "x[k[0]"),
]


def define(tmp_path, text):
    path = tmp_path / "kernels.py"
    path.write_text(text, encoding="utf-8")
    return path, runpy.run_path(str(path))["f"]


@pytest.mark.parametrize(("body", "code", "culprit"), REFUSALS)
def test_errors_point_at_the_python(tmp_path, body, code, culprit):
    head = "import numpy as np\ndef f(x, k, n):\n    "
    path, function = define(tmp_path, f"{head}{body}\n")
    with pytest.raises(tw.Error) as caught:
        tw.jit(function)(np.zeros(4), np.arange(4), 4)
    before = (head + body[: (body + "\n").index(culprit)]).split("\n")
    error, line, column = caught.value, len(before), len(before[-1]) + 1
    assert (error.code, error.line, error.column) == (code, line, column)
    assert str(error).startswith(f"{path}:{line}:{column}: error[{code}]")
    assert (head + body).split("\n")[line - 1] in str(error)
    assert error.hint


@tw.jit
def shift(sum, var):
    for size in range(len(sum)):
        var[size] = sum[size]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ((np.zeros(4), np.zeros(3)), "bounds", "'var' is accessed out of range at size = 3"),
        ((np.zeros(4),) * 2, "shape", "'var' is written, and overlaps 'sum'"),
        ((np.zeros(4), np.broadcast_to(0.0, 1)), "bounds", "'var'"),
        (([1.0], np.zeros(4)), "type", "'sum' is given a list"),
        ((np.zeros(4, complex), np.zeros(4)), "type", "complex128"),
        ((np.ma.zeros(4), np.zeros(4)), "type", "MaskedArray"),
        ((np.zeros(4),), "type", "missing a required argument: 'var'"),
    ],
)
def test_bad_arguments_are_named_as_the_user_names_them(arguments, code, words):
    with pytest.raises(tw.Error) as caught:
        shift(*arguments)
    assert caught.value.code == code
    assert words in caught.value.message
    assert __file__ in str(caught.value)


def test_a_float_cannot_give_a_shape():
    with pytest.raises(tw.Error, match="must follow from shapes and integer arguments"):
        tw.jit(lambda spacing: np.zeros(int(1 / spacing)))(0.25)


def test_options_are_checked():
    with pytest.raises(tw.Error, match="takes a Python function"):
        tw.jit("cpu")
    with pytest.raises(tw.Error) as caught:
        tw.jit(target="abacus")(shift)(np.zeros(1), np.zeros(1))
    assert caught.value.code == "device"


def test_it_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(shift)) is shift


SCRIPT = "import tilewright as tw\n@tw.jit(target='interp')\ndef f(n):\n    return n * 2\nprint(f(21))\n"


def test_source_from_exec_a_notebook_and_lambdas(capsys, monkeypatch):
    exec(SCRIPT, {})
    monkeypatch.setitem(linecache.cache, "<cell>", (0, None, SCRIPT.replace("2\n", "3\n").splitlines(True), "<cell>"))
    exec(compile(SCRIPT.replace("2\n", "3\n"), "<cell>", "exec"), {})
    assert capsys.readouterr().out == "42\n63\n"
    assert [tw.jit(function)(5) for function in (lambda n: n + 1, lambda n: n * n)] == [6, 25]


def test_source_from_the_command_line_and_standard_input(tmp_path):
    def run(*arguments, **options):
        return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False, **options)

    assert run("-c", SCRIPT).stdout == "42\n"
    (tmp_path / "script").write_text(SCRIPT)
    with (tmp_path / "script").open() as file:
        assert run(stdin=file).stdout == "42\n"
    piped = run(input=SCRIPT)
    assert piped.stdout == "42\n" or "error[unsupported]: Python has not kept the source of 'f'" in piped.stderr


def test_a_file_that_has_changed_is_not_believed(tmp_path):
    path, function = define(tmp_path, "def f(n):\n    return n + 9\n".replace("9", "1"))
    path.write_text("def f(n):\n    return n + 20\n")
    with pytest.raises(tw.Error) as caught:
        tw.jit(function)
    assert caught.value.code == "io"
