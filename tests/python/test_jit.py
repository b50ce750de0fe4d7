"""What `tw.jit` takes gives what plain Python gives."""

import math
import math as m
from math import pi, sqrt
from types import SimpleNamespace

import numpy as np
import pytest
from jit_checks import agrees, assert_same, integers, outcome, reals

import tilewright as tw

X, Y = reals(23), reals(23, seed=1)
X32 = X.astype(np.float32)
GRID = reals(5, 7)
NANS = np.array([np.nan, 1, -3, np.nan, 7, 7, -3, np.nan])
CASES = []


def case(*arguments):
    def add(function):
        CASES.append(pytest.param(function, arguments, id=f"{function.__name__}-{len(CASES)}"))
        return function

    return add


@case(X, Y, 3)
@case(X, Y, -2)
def ranges(x, y, step):
    """A docstring."""
    for i in range(2, len(x), 3):
        y[i] += 1
    for i in range(x.size - 1, -1, -1):
        y[i] += y[i - 1] if i else 0
    for i in range(20, 3, -4):
        y[i] *= x[i]
    for i in range(10, 10 + 3 * step + 1, step):
        y[i] = i
    for _ in range(5, 2):
        pass


@case(GRID, np.zeros((7, 5)))
def shapes(a, out):
    n, m = a.shape
    for i in range(n):
        row = a[i]
        for j in range(len(row)):
            out[j][i] = row[j] + a[i][j] + a[-1, -m] + a.shape[-1] + a.ndim + a.size
    return n, m


@case(np.array([0, 2, 2, 9]), X, np.zeros(3))
def loaded_bounds(starts, x, y):
    for row in range(len(y)):
        for k in range(starts[row + 1] - 1, starts[row] - 1, -1):
            y[row] = y[row] * 0.5 + x[k]


@case(X, Y)
def negative_subscripts(x, y):
    for i in range(len(x)):
        y[i] = x[i - 1] + x[-i] + x[-1] + x[i - 3]


@case(np.abs(X) * (np.arange(23) < 22), Y)
def guarded_by_data(x, y):
    for i in range(len(x)):
        if x[i] > 0:
            y[i] = x[i + 1]


@case(X, 3)
def negative_subscripts_that_are_not_affine(x, n):
    back = -1
    for i in range(n):
        x[back] += 1
        back -= 2
        for j in range(i):
            x[i * j - 1] += x[(i ^ 1) - 2]
    for i in range(-40, 40):
        if abs(i) + 0 * x[0] < 5:
            x[i] += 1


@case(X, 3)
@case(X, -2)
def reversed_ranges(x, step):
    stop = int(x[0]) + 9
    for i in reversed(range(1, stop)):
        x[i - 1] += x[i]
        stop -= 1
    for i in reversed(range(20, 3, -4)):
        x[0] = x[0] / 2 + i
    for i in reversed(range(10, 11 + 3 * step, step)):
        x[1] = x[1] / 2 + i


@case(X, Y)
@case(X, Y[1:])
@case(X, GRID)
def compares_shapes(x, y):
    if x.shape != y.shape:
        return float("-inf"), x.shape == (23,)
    return float("inf"), x.shape == (23, 1)


def push(top):
    top[0] += 1
    return 1.0


@case(X, np.zeros(1, np.int64))
def subscript_comes_before_the_operand(x, top):
    x[top[0]] += push(top)


@case(X, integers(23))
def swaps(x, k):
    for i in range(len(x) // 2):
        x[i], x[-1 - i] = x[-1 - i], x[i]
    a, b = 0, 1
    for _ in range(70):
        a, b = b, a + b
    i = 1
    i, k[i] = 2, 50
    k[0] = k[k[0]] = 7
    return a, (b, i)


@case(X)
def locals_outlive(x):
    for i in range(len(x)):
        if x[i] > 1:
            t = 1
        elif x[i] > 0:
            t = 2.5
        else:
            t: float = -x[i]
        if i > 0:
            x[i] += previous  # noqa: F821
        previous = t  # noqa: F841
        i += 1
    return t, i


@case(X, integers(23, high=3), np.zeros(23))
def conditions(x, k, out):
    for i in range(len(x)):
        out[i] = (k[i] or x[i]) + (k[i] and 2) + (not x[i]) + (-1 < x[i] <= 1 != k[i])
        if i + 1 < len(x) and x[i + 1] and not (k[i] == 1 or k[i] > x[i]):
            out[i] += (x[i] > 0) + (x[i] > 1)


@case(NANS)
@case(X32)
@case(integers(40, dtype=np.int32))
def searches(x):
    low, high, first, last = math.inf, -math.inf, -1, -1
    for i in range(len(x)):
        if x[i] > high:
            high, first = x[i], i
    for i in range(len(x)):
        value = x[i]
        if value < low:
            low = value
            last = i
    top = x[0]
    for i in range(len(x)):
        top = max(top, x[i])
    return low, high, first, last, top, min(x[1], x[0], 3), max(x[0], 0)


@case(GRID, np.zeros(5, np.int64))
def jumps(a, out):
    for i in range(a.shape[0]):
        for j in range(a.shape[1] + 9):
            if j >= a.shape[1]:
                break
            if a[i, j] < 0:
                if a[i, j] < -1:
                    continue
                out[i] += 10
            elif a[i, j] > 1.7:
                break
            out[i] += 1
        else:
            out[i] = -1
        out[i] += 100 * j


@case(GRID, 1.5)
@case(GRID, 9.0)
def early_return(a, limit):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            if a[i, j] > limit:
                return i, j
            a[i, j] = 0
    return -1, -1


def clamp(value, low=-1, *, high=1):
    if value < low:
        return low
    return high if value > high else value


@tw.jit
def take(x, i):
    old = x[i]
    x[i] = 0
    return old, i + 1


@case(X, Y)
def helpers(x, y):
    for i in range(len(x)):
        y[i] = clamp(x[i], high=0.5) + x[i] + take(x, i)[0] + (clamp(y[i]) if i % 2 else x[i])
    return y


@case(GRID.astype(np.float32), 3)
def new_arrays(a, n):
    out = np.zeros((a.shape[0], n), dtype=a.dtype)
    ones = np.ones_like(a, np.int32)
    for i in range(a.shape[0]):
        bins = np.full(n, 0.5)
        for j in range(a.shape[1]):
            bins[j % n] += a[i, j] * ones[i, j]
        for j in range(n):
            out[i, j] += bins[j]
    return out, ones


@case(X, 2, 0.5)
def reserved_names(sum, size, f32):
    var = inf = 0
    for kernel in range(size):
        exp = max_ = sum[kernel] * f32
        größe = x_0 = math.exp(exp) + max_
        var += größe + x_0
        inf += 1
    return var, inf


@case(integers(40, high=256, dtype=np.uint8), integers(40, high=1 << 31, dtype=np.int32), np.zeros(40, np.int64))
def integer_arithmetic(small, k, out):
    wrapped = wide = 0
    for i in range(len(k)):
        wrapped += small[i]
        wide += int(k[i]) * 1000
        out[i] = k[i] * 3 + (i - 20) // 3 + (i - 20) % -7 + (small[i] >> 2 | 1) + (~i ^ 5 << i % 9) + (small[i] < 300)
        out[i] += (-1) ** i + 2 ** (i % 30) + int(k[i]) + (np.uint64(i) > 10 - i) + abs(-i) + round(i / 2) + int(-i / 3)
    return wrapped, wide


@case(X, Y)
def spellings(x, y):
    for i in range(len(x)):
        y[i] = sqrt(abs(x[i])) * pi + m.e + np.sqrt(np.float32(i)) + pow(x[i], 2) + float(i) ** -1.5 if i else np.pi
        y[i] += math.floor(x[i]) + math.ceil(x[i]) + math.log(i + 1, 3) + bool(x[i]) + np.clip(x[i], 0, 1) + x[i] % 0.3


@pytest.mark.parametrize("target", ["interp", "cpu"])
@pytest.mark.parametrize(("function", "arguments"), CASES)
def test_agrees_with_python(function, arguments, target):
    agrees(function, *arguments, target=target)


@pytest.mark.parametrize(
    ("target", "function", "arguments"),
    [
        ("cuda:sm_80+sim", jumps, (GRID, np.zeros(5, np.int64))),
        ("opencl", jumps, (GRID, np.zeros(5, np.int64))),
        ("opencl", searches, (X32,)),
    ],
)
def test_other_targets(target, function, arguments):
    agrees(function, *arguments, target=target)


FUNCTIONS = """sqrt exp expm1 exp2 log log1p log2 log10 cbrt sin cos tan tanh sinh cosh fabs degrees radians
arcsin arccos arctan arcsinh arccosh arctanh floor ceil trunc rint sign square isfinite
arctan2 hypot copysign fmod power minimum maximum fmin fmax"""
OPERANDS = np.array([0.0, -0.0, 1e-300, 1e-9, 0.3, -0.7, 1, -1, 1 + 1e-9, 8, 30, -710, 1000, 1e200, np.inf, np.nan])


@pytest.mark.parametrize("name", FUNCTIONS.split())
def test_numpy_functions_at_their_edges(name):
    function = getattr(np, name)
    is_binary = function.nin == 2

    @tw.jit(target="interp")
    def table(x, out):
        for i in range(len(x)):
            for j in range(len(x)):
                out[i, j] = function(x[i], x[j]) if is_binary else function(x[i])

    found = np.zeros((len(OPERANDS), len(OPERANDS)))
    table(OPERANDS, found)
    with np.errstate(all="ignore"):
        wanted = function(*np.meshgrid(OPERANDS, OPERANDS, indexing="ij")[: function.nin])
    np.testing.assert_allclose(found, wanted, rtol=1e-15)


def test_logarithms_of_powers_are_whole():
    @tw.jit
    def digits(x, out):
        for i in range(len(x)):
            out[i] = int(math.log10(x[i])) + 100 * int(math.log2(2.0**i))

    out = np.zeros(23, np.int64)
    digits(10.0 ** np.arange(23), out)
    np.testing.assert_array_equal(out, 101 * np.arange(23))


def total(x, start):
    s = start
    for i in range(len(x)):
        s += x[i]
    return s


def test_locals_keep_the_precision_of_python():
    def sums(x):
        a, b, c = 0, 0.0, 0
        for i in range(len(x)):
            a += x[i]
            b += 0.1
            c += i / 3 + math.sqrt(x[i] * x[i])
        return a, b, c

    assert [type(part) for part in agrees(sums, X)(X)] == [np.float64, float, float]
    assert [type(part) for part in agrees(sums, X32)(X32)] == [np.float32, float, float]
    assert tw.jit(total)(X32[:0], 0.1) == 0.1
    assert tw.jit(total)(np.ones(3, np.int64), 2**62) == 2**62 + 3
    agrees(total, X32, 0.1)
    agrees(total, X32, np.float64(0.1))


def test_a_python_float_is_compared_as_the_f32_beside_it():
    def count(x, limit):
        above = 0
        for i in range(len(x)):
            above += int(x[i] > 0.1) + int(x[i] > limit)
        return above

    assert agrees(count, np.full(3, 0.1, np.float32), 0.1)(np.full(3, 0.1, np.float32), 0.1) == 0


def test_f32_code_needs_no_f64():
    def scale(alpha, x, y):
        best = 1e30
        for i in range(len(x)):
            y[i] = max(alpha * x[i] / 3, 0) + math.sqrt(abs(x[i]))
            if y[i] < best:
                best = y[i]
        y[0] = best

    assert "f64" not in agrees(scale, 0.3, X32, X32.copy()).source(0.3, X32, X32)


SCALE = 2
TABLE = np.arange(23.0)
SETTINGS = SimpleNamespace(offset=1)


def test_outer_values_are_read_at_each_call(monkeypatch):
    bias = 0.5

    def shifted(x):
        return x[1] * SCALE + bias + TABLE[2] + SETTINGS.offset + clamp(x[0])

    compiled = agrees(shifted, X)
    changes = [("SCALE", 3), ("SCALE", 3.5), ("TABLE", np.ones(3, np.float32)), ("clamp", lambda v: v * v)]
    for name, value in changes:
        monkeypatch.setitem(globals(), name, value)
        assert compiled(X) == pytest.approx(shifted(X), rel=1e-14)
    bias = -4
    TABLE[2] = 9
    monkeypatch.setattr(SETTINGS, "offset", 7)
    assert compiled(X) == pytest.approx(shifted(X), rel=1e-14)


def test_keywords_and_defaults():
    def affine(x, scale=2.0, weights=None, *, out=1):
        return x[0] * scale + out if weights is None else weights[0]

    compiled = agrees(affine, X)
    for keywords in ({"out": 5}, {"scale": 3, "out": 0.5}, {"weights": Y}):
        assert compiled(x=X, **keywords) == pytest.approx(affine(X, **keywords), rel=1e-14)


def test_one_function_serves_many_types_and_sizes():
    compiled = tw.jit(target="interp")(total)
    for x in (X, X32, X[::-2], integers(4), X32[:3], X.astype(">f8"), X):
        assert compiled(x, 1) == pytest.approx(total(x, 1), rel=1e-6)


def test_an_integer_is_a_size_only_where_that_helps():
    @tw.jit(target="interp")
    def fill(x, count, value):
        for i in range(count):
            x[i] = value

    x = np.zeros(30, np.int64)
    assert "count: size" in fill.source(x, 3, 4)
    assert "value: i64" in fill.source(x, 3, 4)
    for count in range(-1, 30):
        fill(x, count, count)
        assert (x[: max(count, 0)] == count).all()
    assert "count: i64" in fill.source(x, 30, 4)


def test_negative_subscripts_wrap_once_an_integer_is_no_size():
    def rolled(x, shift, out):
        for i in range(shift):
            out[i - 1] = x[i - shift]

    compiled = tw.jit(rolled)
    for shift in range(12):
        assert_same(*(outcome(function, (X, shift, Y), {}) for function in (compiled, rolled)))
    assert "shift: i64" in compiled.source(X, 11, Y)
    with pytest.raises(tw.Error, match="the subscript is -24"):
        compiled(X, 24, Y.copy())


def test_loops_shows_what_runs_in_parallel():
    def running(x):
        for i in range(1, len(x)):
            x[i] += x[i - 1]

    large = np.zeros(1 << 20)
    assert "parallel" in tw.jit(threads=2)(total).loops(large, 0.0)
    assert "parallel" not in tw.jit(threads=2)(running).loops(large)
