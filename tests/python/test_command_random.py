"""The inputs that `tilewright run` makes up."""

from pathlib import Path

import numpy as np
import pytest


def drawn(command, parameters, body, *arguments):
    """The values that `I` gets in a kernel with these parameters and this body."""
    Path("k.tw").write_text(f"kernel f(X: f32[50], {parameters}) -> (Y, Copy) {{\n{body}\nCopy[u] = I[u]\n}}")
    command.run("run", "k.tw", "--target", "interp", "--output", "Copy=i.npy", *arguments)
    return np.load("i.npy")


def test_reals_are_seeded_and_differ_between_inputs(command):
    first = drawn(command, "I: f32[50]", "Y[u] = X[u]", "--output", "Y=x.npy")
    assert -1 <= first.min() < 0 < first.max() <= 1
    assert not np.any(first == np.load("x.npy"))
    np.testing.assert_array_equal(drawn(command, "I: f32[50]", "Y[u] = X[u]"), first)


@pytest.mark.parametrize(
    ("type_", "body", "lowest", "highest"),
    [
        ("i64", "Y[u] = X[I[u]]", 0, 49),
        ("u64", "Y[u] = X[I[u]]", 0, 49),
        ("i8", "Y[u] = X[I[u] - 1]", 1, 50),
        ("i32", "Y[u] = sum[-3 <= d <= 3](X[I[u] + d])", 3, 46),
        ("i32", "Y[u, j < 4] = X[4 * I[u] + j]", 0, 11),
        ("i32", "J[u] = I[u] + 10; Y[u] = X[J[u]]", 0, 39),
        ("i32", "Y[n < 20] = 0; for u < 2000 { var at = I[u]; Y[at] += 1 }", 0, 19),
        ("i32", "Y[u] = sum[k < I[u]](X[k])", 0, 50),
        ("i32", "Y[u] = sum[k < I[u]](k)", 0, 64),
        ("i32", "Y[u] = X[I[u] << 2]", 0, 12),
        ("i32", "Y[u] = X[abs(I[u])]", 0, 1),
        ("i32", "Y[u] = 2 * I[u]", -128, 127),
        ("bool", "Y[u] = not I[u]", 0, 1),
    ],
)
def test_integers_cover_what_is_in_range(command, type_, body, lowest, highest):
    values = drawn(command, f"I: {type_}[2000]", body)
    assert (values.min(), values.max()) == (lowest, highest)


def test_offsets_ascend_over_all_of_the_data(command):
    offsets = drawn(command, "I: i32[9]", "Y[r < 8] = sum[I[r] <= k < I[r + 1]](X[k])").tolist()
    assert offsets == sorted(offsets)
    assert (offsets[0], offsets[-1]) == (0, 50)


def test_tensors_in_one_subscript_share_its_range(command):
    parameters, body = "I: i32[2000], J: i32[2000]", "Y[u] = X[I[u] + J[u]]"
    assert 10 < drawn(command, parameters, body).max() < 40
    np.save("j.npy", np.full(2000, 45, np.int32))
    assert drawn(command, parameters, body, "--input", "J=j.npy").max() == 4


def test_an_index_error_names_the_random_inputs(command):
    Path("k.tw").write_text("kernel f(X: f32[50]) -> Y { Y[u] = X[i64(X[u] * 1000)] }")
    error = command.error("run", "k.tw", "--target", "interp")
    assert error["code"] == "index"
    assert "these inputs were random: X" in error["notes"]
