"""Arguments of every layout and library."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import tilewright as tw

DOUBLE = "kernel f(X: f32[M, N]) -> Y { Y[i, j] = X[i, j] * 2 }"
ACCUMULATE = "kernel f(inout A: f32[M, N], X: f32[M, N]) { for i < M, j < N { A[i, j] += X[i, j] } }"
SHAPE = (5, 19)

# Each gives the offset, the strides and the type of a view of SHAPE, in bytes.
LAYOUTS = {
    "dense": (0, (76, 4), "f4"),
    "transposed": (0, (4, 20), "f4"),
    "sliced": (8, (200, 8), "f4"),
    "reversed": (1000, (-76, -4), "f4"),
    "unaligned": (1, (76, 4), "f4"),
    "packed_record": (1, (95, 5), "f4"),
    "other_byte_order": (0, (76, 4), np.dtype("f4").newbyteorder()),
}


@pytest.fixture(params=["interp", "cpu"])
def target(request):
    return request.param


def numbers(shape=SHAPE):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def laid_out(layout, values):
    """A view that holds `values`, and the memory under it."""
    offset, strides, dtype = LAYOUTS[layout]
    memory = bytearray(b"\xaa" * 2000)
    view = np.ndarray(SHAPE, dtype, memory, offset, strides)
    view[...] = values
    return view, memory


class Foreign:
    """A tensor that offers nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_read_updated_and_filled(layout, target):
    double = tw.compile(DOUBLE, target=target)
    view, memory = laid_out(layout, numbers())
    np.testing.assert_array_equal(double(view), numbers() * 2, strict=True)
    tw.compile(ACCUMULATE, target=target)(view, numbers())
    assert memory == laid_out(layout, numbers() * 2)[1]
    assert double(numbers() + 1, out=view) is view
    assert memory == laid_out(layout, numbers() * 2 + 2)[1]


def test_read_only_and_broadcast_arguments_are_read(target):
    x = np.broadcast_to(numbers((19,)), SHAPE)
    np.testing.assert_array_equal(tw.compile(DOUBLE, target=target)(x), x * 2)


def test_a_written_tensor_may_overlap_nothing():
    double, accumulate = tw.compile(DOUBLE, target="interp"), tw.compile(ACCUMULATE, target="interp")
    both = tw.compile("kernel f(X: f32[N]) -> (Y, Z) { Y[i] = X[i]; Z[i] = X[i] }", target="interp")
    x = numbers((4, 6))
    double(x, out=x.copy())
    for call in [
        lambda: double(x, out=x),
        lambda: double(x[:, :3], out=x[:, 2:5]),
        lambda: accumulate(x, x[::-1]),
        lambda: accumulate(as_strided(x, (4, 6), (8, 4)), x.copy()),
        lambda: accumulate(np.broadcast_to(x[0], (4, 6)), x.copy()),
        lambda: accumulate(Foreign(x), x),
        lambda: both(x[0], out=(x[1], x[1])),
    ]:
        with pytest.raises(tw.Error, match=r"error\[shape\].*overlaps"):
            call()
    np.testing.assert_array_equal(x, numbers((4, 6)))


@pytest.mark.parametrize(
    ("written", "read"),
    [(np.s_[0::2], np.s_[1::2]), (np.s_[:, 0::2], np.s_[:, 1::2]), (np.s_[:, :20], np.s_[:, 20:])],
)
def test_interleaved_views_do_not_overlap(written, read, target):
    x, expected = numbers((6, 40)), numbers((6, 40))
    expected[written] += expected[read]
    tw.compile(ACCUMULATE, target=target)(x[written], x[read])
    np.testing.assert_array_equal(x, expected)


def test_dlpack_tensors_are_used_in_place(target):
    x = numbers().T
    tw.compile(ACCUMULATE, target=target)(Foreign(x), Foreign(np.ones_like(x)))
    np.testing.assert_array_equal(x, numbers().T + 1)
    np.testing.assert_array_equal(tw.compile(DOUBLE, target=target)(Foreign(x)), x * 2, strict=True)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="older NumPy exports no read-only tensor")
def test_a_read_only_dlpack_tensor_is_never_written():
    x = numbers()
    x.flags.writeable = False
    np.testing.assert_array_equal(tw.compile(DOUBLE, target="interp")(Foreign(x)), x * 2)
    with pytest.raises(tw.Error, match="read-only"):
        tw.compile(ACCUMULATE, target="interp")(Foreign(x), numbers())


@pytest.mark.parametrize("dtype", ["c8", "O"])
def test_dlpack_tensors_of_other_types_are_refused(dtype):
    with pytest.raises(tw.Error, match=r"error\[type\]"):
        tw.compile(DOUBLE, target="interp")(Foreign(numbers().astype(dtype)))


def test_torch_in_torch_out(target):
    torch = pytest.importorskip("torch")
    flip = tw.compile("kernel f<T>(X: T[M, N]) -> Y { Y[j, i] = X[i, j] }", target=target)
    for dtype in (torch.float32, torch.bfloat16, torch.bool, torch.int64):
        for x in (torch.arange(12).reshape(3, 4).to(dtype)[:, 1::2], torch.zeros(0, 2, dtype=dtype)):
            torch.testing.assert_close(flip(x), x.T, rtol=0, atol=0)
    y = torch.zeros(3, 2)
    assert flip(torch.ones(2, 3), out=y) is y
    assert y.sum() == 6


def test_torch_never_loses_a_gradient_silently():
    torch = pytest.importorskip("torch")
    double = tw.compile(DOUBLE, target="interp")
    weight = torch.ones(2, 2, requires_grad=True)
    with pytest.raises(tw.Error, match="requires a gradient"):
        double(weight)
    with torch.no_grad():
        assert double(weight).sum() == 8
    x = torch.ones(2, 2)
    loss = (weight * x).sum()
    double(torch.ones(2, 2), out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_torch_tensors_elsewhere_are_refused():
    torch = pytest.importorskip("torch")
    with pytest.raises(tw.Error, match=r"error\[device\]"):
        tw.compile(DOUBLE, target="interp")(torch.ones(2, 2, device="meta"))
