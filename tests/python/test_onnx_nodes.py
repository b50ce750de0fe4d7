"""The node tests of the package onnx: each one passes, or is clearly unsupported."""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import tilewright as tw
from tilewright.onnx import backend

CASES = sorted(Path(onnx.__file__).parent.glob("backend/test/data/node/test_*"))
# `load` cannot know of these.
REFUSED_AT_A_RUN = {"test_scan_sum"} | {
    f"test_training_dropout{kind}{mask}" for kind in ("", "_default") for mask in ("", "_mask")
}


def arrays(case, role):
    paths = sorted(case.glob(f"test_data_set_0/{role}_*.pb"), key=lambda path: int(path.stem.rpartition("_")[2]))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def check_node(case, target):
    model = onnx.load(case / "model.onnx")
    if case.name in REFUSED_AT_A_RUN or not backend.is_compatible(model):
        with pytest.raises(tw.Error, match=r"error\[unsupported\]"):
            backend.prepare(model).run(arrays(case, "input"))
        return
    results = backend.run_model(model, arrays(case, "input"), target=target)
    for got, want in zip(results, arrays(case, "output"), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        # The tolerances are those of onnx's own runner.
        if want.dtype == ml_dtypes.bfloat16:
            np.testing.assert_allclose(got.astype(np.float32), want.astype(np.float32), rtol=2**-6, atol=1e-7)
        elif want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-7)
        else:
            np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node(case):
    check_node(case, "cpu")


def test_most_are_supported():
    loaded = sum(backend.is_compatible(onnx.load(case / "model.onnx")) for case in CASES)
    assert loaded - len(REFUSED_AT_A_RUN) >= 1345


def test_the_rest_of_the_standard_interface():
    node = onnx.helper.make_node("Div", ["a", "b"], ["c"])
    assert tw.onnx.backend.run_node(node, [np.int32([7, -7]), np.int32([-2, 2])])["c"].tolist() == [-3, -3]
    assert (backend.supports_device("CPU"), backend.supports_device("TPU")) == (True, False)
