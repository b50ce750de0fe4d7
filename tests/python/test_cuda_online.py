"""Online loops are one launch on every chip, give the interpreter's answers on the simulator, and fit."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from cuda_products import small_chip
from test_online import DOT, SOFTMAX, SPELLINGS, arguments_for, kernel, masked

import tilewright as tw

CAPABILITIES = (90, 80, 75)
INSTRUCTIONS = {"sm_90a": "instruction=64x", "sm_80": "instruction=16x8x16", "sm_75": "instruction=16x8x8"}
# Tiles overhang each of these, and on a small chip a block takes several.
RAGGED = {"B": 2, "H": 2, "G": 1, "L": 150, "S": 269, "D": 24, "F": 40}
LARGE = {"B": 4, "H": 16, "G": 4, "L": 4096, "S": 4096, "D": 128, "F": 128}
# Results are at most about 1, and both they and the weights are rounded.
TOLERANCES = {"float16": 2e-3, "bfloat16": 1.6e-2, "float32": 2e-5, "float64": 1e-13}


@pytest.fixture(scope="module")
def chips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chips")
    return {capability: small_chip(folder, capability) for capability in CAPABILITIES}


def options_for(source, sizes, target, kind="f16"):
    Path("f.tw").write_text(source)
    size = ",".join(f"{name}={size}" for name, size in sizes.items())
    return "f.tw", "--size", size, "--type", f"T={kind}", "--target", target


def assert_close(got, want):
    for ours, theirs in zip(got, want, strict=True) if isinstance(got, tuple) else [(got, want)]:
        tolerance = TOLERANCES[theirs.dtype.name]
        np.testing.assert_allclose(ours.astype(float), theirs.astype(float), rtol=tolerance, atol=tolerance)


def check(source, arguments, target, **options):
    want = tw.compile(source, target="interp")(*arguments)
    assert_close(tw.compile(source, target=target, **options)(*arguments), want)


@pytest.mark.parametrize(("turn", "name"), list(enumerate(SPELLINGS)))
@pytest.mark.slow
def test_each_spelling_runs_on_tensor_cores(command, chips, turn, name):
    source, target = SPELLINGS[name], chips[CAPABILITIES[turn % 3]]
    steps = command.schedule(*options_for(source, RAGGED, target))
    assert "\nonline " in steps
    # Its cast makes the weights `f32`, and those may not be rounded.
    assert ("\ninstruction " in steps) == (name != "slopes")
    check(source, arguments_for(source, RAGGED, np.float16), target)


@pytest.mark.parametrize(
    ("capability", "name", "changes", "dtype", "tile"),
    [
        (90, "causal", {"D": 128, "F": 128, "B": 1, "L": 256, "S": 384}, ml_dtypes.bfloat16, None),
        (90, "window", {"D": 256, "F": 256, "B": 1, "H": 1, "L": 200, "S": 203}, np.float16, None),
        (90, "plain", {"L": 1, "H": 6, "G": 2, "S": 700}, np.float16, None),
        (90, "lengths", {"L": 1, "H": 2, "G": 2}, np.float16, None),
        (90, "table", {"D": 11, "F": 13}, np.float16, "block=192x32x16,instruction=64x32x16,stages=1"),
        (80, "causal", {"D": 11, "F": 13}, ml_dtypes.bfloat16, "block=128x64x16,warp=32x64x16,stages=3"),
        (80, "plain", {"L": 1, "H": 34, "B": 1}, np.float16, None),
        (75, "causal", {"D": 64, "F": 32, "S": 9, "L": 9}, np.float16, None),
    ],
)
@pytest.mark.slow
def test_other_shapes_and_tiles(chips, capability, name, changes, dtype, tile):
    source = SPELLINGS[name]
    check(source, arguments_for(source, RAGGED | changes, dtype), chips[capability], tile=tile)


@pytest.mark.slow
def test_two_results_with_arithmetic_on_the_operands_and_on_a_result(chips):
    source = kernel(
        f"""Score[b, h, i, j] = sum[d]((Q[b, h, i, d] * 0.25) * (K[b, 0, j, d] + 1)) if abs(i - j) < 140 else -inf
        {SOFTMAX}O[b, h, i, f] = sum[j](P[b, h, i, j] * V[b, 0, j, f]) * sigmoid(Gate[b, i, f])
        U[b, h, i, d] = sum[j](P[b, h, i, j] * K[b, 0, j, d])""",
        ", Gate: T[B, L, F]",
        "(O, U)",
    )
    check(source, arguments_for(source, RAGGED, np.float16), chips[90], tile="instruction=64x64x16")


@pytest.mark.slow
def test_operands_may_lie_any_way(chips):
    source = SPELLINGS["causal"]
    queries, keys, values = arguments_for(source, RAGGED | {"L": 152, "S": 272}, np.float16)
    heads_inside = np.ascontiguousarray(queries.swapaxes(1, 2)).swapaxes(1, 2)
    transposed = [np.ascontiguousarray(array.swapaxes(2, 3)).swapaxes(2, 3) for array in (keys, values)]
    check(source, [heads_inside, *transposed], chips[90])


@pytest.mark.parametrize(
    ("capability", "changes", "dtype", "kind"),
    [
        (80, {}, np.float32, "f32"),
        (75, {"L": 40}, np.float64, "f64"),
        (80, {"L": 1, "G": 2, "S": 700}, np.float32, "f32"),
    ],
)
@pytest.mark.slow
def test_threads_take_what_tensor_cores_do_not(command, chips, capability, changes, dtype, kind):
    source, sizes = SPELLINGS["causal"], RAGGED | changes
    options = options_for(source, sizes, chips[capability], kind)
    steps = command.schedule(*options)
    assert ("\nonline " in steps, "\ninstruction " in steps) == (True, False)
    assert command.text("emit", *options, "--stage", "source").count("__global__") == 1
    check(source, arguments_for(source, sizes, dtype), chips[capability])


@pytest.mark.parametrize("capability", CAPABILITIES)
def test_tiles_that_the_mask_hides_are_not_read(chips, capability):
    source = masked("i + 300 < j <= i + 340", guard=False)
    arguments = arguments_for(source, RAGGED | {"B": 1, "H": 1, "S": 700}, np.float16)
    want = tw.compile(source, target="interp")(*arguments)
    # With no guard on the product, a row of values that is read at all shows in the result.
    arguments[2][:, :, :256] = arguments[2][:, :, 512:] = np.nan
    assert_close(tw.compile(source, target=chips[capability])(*arguments), want)


@pytest.mark.parametrize("capability", [90, 80])
def test_masked_infinities_and_wholly_masked_rows(chips, capability):
    # The first tile of rows has no turn at all, and the second has some rows with no term.
    source = SPELLINGS["causal"]
    arguments = arguments_for(source, RAGGED | {"B": 1, "H": 1, "L": 300, "S": 150, "D": 8, "F": 16}, np.float16)
    arguments[2][0, 0, 100, 3], arguments[2][0, 0, -1], arguments[0][0, 0, 200, 1] = np.inf, -np.inf, np.nan
    want = tw.compile(source, target="interp")(*arguments)
    assert (want[0, 0, :150] == 0).all()
    assert np.isfinite(want[0, 0, 201:250]).all()
    assert_close(tw.compile(source, target=chips[capability])(*arguments), want)


@pytest.mark.slow
def test_a_huge_bias_does_not_overflow_the_weights(chips):
    source = kernel(
        f"Score[b, h, i, j] = {DOT} + Bias[h, i, j]{SOFTMAX}O[b, h, i, f] = sum[j](P[b, h, i, j] * V[b, 0, j, f])",
        ", Bias: T[H, L, S]",
    )
    arguments = arguments_for(source, RAGGED | {"B": 1}, ml_dtypes.bfloat16)
    arguments[3][:, :, :140] = ml_dtypes.finfo(ml_dtypes.bfloat16).min
    arguments[3][0, 5, 200], arguments[3][0, 6, 7] = 1e9, 3e38
    check(source, arguments, chips[90])


@pytest.mark.parametrize(
    ("chip", "name", "changes", "kind"),
    [
        ("sm_90a", "causal", {}, "f16"),
        ("sm_90a", "plain", {"D": 64, "F": 64}, "bf16"),
        ("sm_90a", "bias and cap", {"D": 256, "F": 256}, "f16"),
        ("sm_80", "causal", {}, "bf16"),
        ("sm_75", "window", {"D": 64, "F": 64}, "f16"),
    ],
)
def test_one_launch_fits_with_no_scores_and_no_spills(command, chip, name, changes, kind):
    report = command.json("check", *options_for(SPELLINGS[name], LARGE | changes, f"cuda:{chip}", kind))
    (launch,) = report["launches"]
    assert INSTRUCTIONS[chip] in launch["tile"]
    assert (report["scratch_bytes"], launch["spill_bytes"], report["advice"]) == (0, 0, [])


@pytest.mark.parametrize(
    ("chip", "tile", "code", "words"),
    [
        ("sm_90a", "block=128x128x128,stages=4", "resources", "232448"),
        ("sm_80", "block=128x128x128,warp=64x128x128", "resources", "512 of them"),
        ("sm_80", "instruction=64x128x16", "unsupported", "only sm_90a"),
        ("sm_80", "block=64x40x128", "schedule", "multiple of 16"),
        ("sm_80", "block=64x64x128,warp=24x64x128", "schedule", "whole shares"),
    ],
)
def test_a_tile_that_cannot_run_is_told_of_one_that_can(command, chip, tile, code, words):
    options = options_for(SPELLINGS["causal"], LARGE, f"cuda:{chip}+sim")
    error = command.error("emit", *options, "--tile", tile, "--stage", "schedule")
    assert (error["code"], words in error["message"] + error["hint"]) == (code, True)
    assert command.schedule(*options, "--tile", error["tile"]) == command.schedule(*options)


def test_an_f32_scale_is_advised_against(command):
    source = SPELLINGS["through the logarithm"].replace("scale: T", "scale: f32")
    report = command.json("check", *options_for(source, RAGGED, "cuda:sm_90a"))
    assert len(report["launches"]) == 1
    assert "its weights are f32" in report["advice"][0]


def test_the_schedule_replays(command):
    options = options_for(SPELLINGS["causal"], LARGE, "cuda:sm_90a+sim")
    Path("steps").write_text(command.schedule(*options))
    source = command.text("emit", *options, "--stage", "source")
    assert command.text("emit", *options, "--schedule", "steps", "--stage", "source") == source


@pytest.mark.parametrize(
    ("old", "new", "code", "words"),
    [
        ("O_turns by 2", "O_turns by 4", "resources", "232448"),
        ("cache_read Score.K", "# cache_read Score.K", "schedule", "no copy of its own"),
        ("instruction O_terms", "# instruction O_terms", "schedule", "neither a product"),
        ("O_terms 64x128x16", "O_terms 16x8x16", "schedule", "other rows"),
        ("O_terms 64x128x16", "O_terms 64x96x16", "schedule", "use 64x128x16"),
        ("pipeline", "spread Top_max_weight.j over 32\npipeline", "schedule", "decides which thread"),
        ("parallel O_b O_h O_i", "parallel O_b O_h", "schedule", "around one loop"),
    ],
)
def test_a_mistake_in_a_written_schedule_is_explained(command, old, new, code, words):
    options = options_for(SPELLINGS["plain"], LARGE, "cuda:sm_90a+sim")
    steps = command.schedule(*options)
    assert old in steps
    Path("steps").write_text(steps.replace(old, new))
    error = command.error("emit", *options, "--schedule", "steps", "--stage", "source")
    assert (error["code"], words in error["message"] + error["hint"]) == (code, True)
    assert ("tile" in error) == (code != "schedule")


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_queries_keys_and_values_in_one_tensor(chips, dtype):
    source = """kernel f<T>(X: T[3, L, D]) -> Y {
      S[i, j] = sum[d](f32(X[0, i, d]) * f32(X[1, j, d])) * 0.125
      M[i] = max[j](S[i, j])
      E[i, j] = exp(S[i, j] - M[i])
      Y[i, d] = T(sum[j](f32(T(E[i, j])) * f32(X[2, j, d])) / sum[j](E[i, j]))
    }"""
    check(source, [np.random.default_rng(0).standard_normal((3, 150, 32)).astype(dtype)], chips[80])
