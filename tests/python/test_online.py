"""Sums weighted by the exponentials of shifted scores, in one pass."""

import re

import numpy as np
import pytest

import tilewright as tw

HEAD = "kernel f<T>(Q: T[B, H, L, D], K: T[B, G, S, D], V: T[B, G, S, F]{parameters}) -> {results} {{\n"
DOT = "sum[d](Q[b, h, i, d] * K[b, h // (H // G), j, d])"
VALUE = "V[b, h // (H // G), j, f]"
SOFTMAX = """
  Top[b, h, i] = max[j](Score[b, h, i, j])
  E[b, h, i, j] = exp(Score[b, h, i, j] - Top[b, h, i])
  P[b, h, i, j] = E[b, h, i, j] / sum[k](E[b, h, i, k])
"""
PRODUCT = f"O[b, h, i, f] = sum[j](P[b, h, i, j] * {VALUE})"


def kernel(body, parameters="", results="O"):
    return HEAD.format(parameters=parameters, results=results) + body + "\n}\n"


def masked(mask, parameters="", guard=True):
    product = f"O[b, h, i, f] = sum[j](P[b, h, i, j] * {VALUE} if {mask} else 0)" if guard else PRODUCT
    return kernel(f"Score[b, h, i, j] = {DOT} / sqrt(D) if {mask} else -inf" + SOFTMAX + product, parameters)


SPELLINGS = {
    "plain": kernel(f"Score[b, h, i, j] = {DOT} / sqrt(D)" + SOFTMAX + PRODUCT),
    "causal": masked("j <= i + S - L"),
    "window": masked("i - 9 < j <= i + 3", guard=False),
    "sinks": masked("j <= i and (j < 2 or j > i - 20)"),
    "blocks": masked("j // 12 == i // 12"),
    "lengths": masked("j < Length[b]", ", Length: i64[B]"),
    "table": masked("Seen[i, j]", ", Seen: bool[L, S]"),
    "bias and cap": kernel(
        f"Score[b, h, i, j] = 5 * tanh({DOT} / 5) + Bias[h, i, j]" + SOFTMAX + PRODUCT, ", Bias: T[H, L, S]"
    ),
    "slopes": kernel(
        f"""Distance[i < L, j < S] = f32(abs(i - j))
        Bias[h, i, j] = Slope[h] * Distance[i, j]
        Score[b, h, i, j] = {DOT} - Bias[h, i, j]{SOFTMAX}{PRODUCT}""",
        ", Slope: T[H]",
    ),
    "divided last": kernel(f"""
        Score[b, h, i, j] = {DOT}
        Top[b, h, i] = max[j](Score[b, h, i, j])
        O[b, h, i, f] = (sum[j]({VALUE} * exp((Score[b, h, i, j] - Top[b, h, i]) / 4))
                         / sum[j](exp((Score[b, h, i, j] - Top[b, h, i]) / 4)))"""),
    "through the logarithm": kernel(
        f"""Score[b, h, i, j] = {DOT}
        Top[b, h, i] = max[j](Score[b, h, i, j] * scale)
        Log[b, h, i] = Top[b, h, i] + log(sum[j](exp(Score[b, h, i, j] * scale - Top[b, h, i])))
        O[b, i, h, f] = sum[j](exp(Score[b, h, i, j] * scale - Log[b, h, i]) * {VALUE})""",
        ", scale: T",
        "(O, Log, Top)",
    ),
    "guards alone": kernel(f"""
        Score[b, h, i, j] = {DOT}
        Top[b, h, i] = max[j](Score[b, h, i, j] if j < i + S - L else -inf)
        E[b, h, i, j] = exp(Score[b, h, i, j] - Top[b, h, i]) if j < i + S - L else 0
        O[b, h, i, f] = sum[j](E[b, h, i, j] * {VALUE}) / (sum[j](E[b, h, i, j]) + 1e-6)"""),
    "moving bounds": kernel(f"""
        Score[b, h, i, j] = {DOT}
        Top[b, h, i] = max[j < min(i + 5, S)](Score[b, h, i, j])
        E[b, h, i, j] = exp(Score[b, h, i, j] - Top[b, h, i])
        Total[b, h, i] = sum[j < min(i + 5, S)](E[b, h, i, j])
        O[b, h, i, f] = sum[j < min(i + 5, S)](E[b, h, i, j] * {VALUE}) / Total[b, h, i]"""),
    "heads merged": masked("j <= i + S - L")
    .replace("\n}", "\nY[b < B, i < L, c < H * F] = O[b, c // F, i, c % F] + 1\n}")
    .replace("-> O", "-> Y"),
    "heads side by side": kernel(f"""
        Score[b, h, i, j] = {DOT}{SOFTMAX}
        O[b, i, c < H * F] = sum[j](P[b, c // F, i, j] * V[b, c // F // (H // G), j, c % F])"""),
    "a sink": kernel(
        f"""Score[b, h, i, j] = {DOT}
        Top[b, h, i] = max(max[j](Score[b, h, i, j]), Sink[h])
        E[b, h, i, j] = exp(Score[b, h, i, j] - Top[b, h, i])
        Total[b, h, i] = sum[j](E[b, h, i, j]) + exp(Sink[h] - Top[b, h, i])
        O[b, h, i, f] = sum[j](E[b, h, i, j] / Total[b, h, i] * {VALUE})""",
        ", Sink: T[H]",
    ),
    "dropout": kernel(
        f"Score[b, h, i, j] = {DOT}{SOFTMAX}O[b, h, i, f] = sum[j]((P[b, h, i, j] * 2 if Seen[i, j] else 0) * {VALUE})",
        ", Seen: bool[L, S]",
    ),
    "values made late": kernel(f"""
        Score[b, h, i, j] = {DOT}{SOFTMAX}
        W[b, g, j, f] = tanh(V[b, g, j, f])
        O[b, h, i, f] = sum[j](P[b, h, i, j] * W[b, h // (H // G), j, f])"""),
    "two products in the score": kernel(f"""
        Near[b, h, i, j] = sum[d < 9](Q[b, h, i, d] * Q[b, h, i, d] * K[b, 0, j, d])
        Score[b, h, i, j] = {DOT} + Near[b, h, i, j]{SOFTMAX}{PRODUCT}"""),
    "the mean score": kernel(f"""
        Score[b, h, i, j] = {DOT}{SOFTMAX}
        O[b, h, i] = sum[j](P[b, h, i, j] * Score[b, h, i, j])"""),
}

SHAPES = (
    {"B": 2, "H": 2, "G": 2, "L": 75, "S": 141, "D": 11, "F": 13},
    {"B": 2, "H": 6, "G": 2, "L": 1, "S": 300, "D": 19, "F": 8},
    {"B": 1, "H": 4, "G": 1, "L": 133, "S": 70, "D": 16, "F": 5},
)


def arguments_for(source, sizes, dtype=np.float32):
    rng = np.random.default_rng(len(source))
    arguments = []
    for kind, dimensions in re.findall(r": (\w+)(?:\[([^]]*)\])?", source[: source.index("->")]):
        shape = [sizes[name] for name in dimensions.split(", ") if name]
        if kind == "bool":
            arguments.append(rng.random(shape) < 0.7)
        elif kind == "i64":
            arguments.append(rng.integers(1, sizes["S"], shape))
        else:
            arguments.append(np.asarray(rng.standard_normal(shape) * 0.7, dtype))
    return arguments


def options_for(source, sizes):
    with open("f.tw", "w") as file:
        file.write(source)
    return "f.tw", "--size", ",".join(f"{name}={size}" for name, size in sizes.items()), "--threads", "2"


def assert_agrees(source, arguments, tolerance=2e-5, **options):
    got, want = tw.compile(source, **options)(*arguments), tw.compile(source, target="interp")(*arguments)
    for ours, theirs in zip(got, want, strict=True) if isinstance(got, tuple) else [(got, want)]:
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", SPELLINGS)
@pytest.mark.parametrize("sizes", SHAPES, ids=("rows", "one query", "more queries than keys"))
def test_each_spelling_runs_in_one_pass(name, sizes, command):
    source = SPELLINGS[name]
    assert "\nonline " in command.schedule(*options_for(source, sizes))
    assert_agrees(source, arguments_for(source, sizes), threads=2)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 2e-3), (np.float64, 1e-13)])
def test_other_types(dtype, tolerance):
    source = SPELLINGS["causal"]
    assert_agrees(source, arguments_for(source, SHAPES[0], dtype), tolerance)


@pytest.mark.parametrize("name", [name for name in SPELLINGS if name not in ("values made late", "heads merged")])
def test_memory_does_not_grow_with_the_lengths(name, command):
    sizes = {"B": 2, "H": 8, "G": 4, "L": 32768, "S": 32768, "D": 64, "F": 64}
    report = command.json("check", *options_for(SPELLINGS[name], sizes))
    assert len(report["launches"]) == 1
    assert report["scratch_bytes"] + report["launches"][0]["scratch_bytes"] < 1 << 20


@pytest.mark.parametrize(
    ("mask", "hidden"),
    [
        ("j <= i", slice(16, None)),
        ("not j < i + 40", slice(0, 40)),
        ("i + 16 <= j < i + 24", [0, 15, 40, 99]),
        ("j < 3 or j > i + 71", slice(8, 72)),
        ("j // 8 == i // 8 + 2", [15, 32]),
        ("3 * j < 2 * i + 7", slice(16, None)),
        ("j < Length[b]", slice(24, None)),
    ],
)
def test_parts_that_the_mask_hides_are_not_read(mask, hidden):
    source = masked(mask, ", Length: i64[B]", guard=False)
    queries, keys, values, _ = arguments_for(source, {"B": 1, "H": 1, "G": 1, "L": 16, "S": 100, "D": 8, "F": 8})
    want = tw.compile(source, target="interp")(queries, keys, values, np.array([19]))
    # With no guard on the product, a row of values that is read at all shows in the result.
    values[:, :, hidden] = np.nan
    got = tw.compile(source, schedule="online O.j by 8 as keys")(queries, keys, values, np.array([19]))
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("length", [-(2**63), -1, 0, 141, 2**63 - 1])
def test_a_length_may_be_anything(length):
    source = SPELLINGS["lengths"]
    assert_agrees(source, [*arguments_for(source, SHAPES[0])[:3], np.array([length, 70])])


@pytest.mark.parametrize("name", ["causal", "lengths", "table", "guards alone", "heads merged"])
@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
def test_what_is_not_finite_goes_where_the_kernel_says(name, poison):
    source = SPELLINGS[name]
    for poisoned in range(2 if name == "guards alone" else 3):
        arguments = arguments_for(source, SHAPES[0])
        arguments[poisoned][0, 1, 70, 3] = arguments[poisoned][1, 0, -1] = poison
        assert_agrees(source, arguments)


@pytest.mark.parametrize("term", ["", " if j != 70 else 0"])
def test_an_infinite_score_stays_infinite_where_the_shift_avoids_it(term):
    source = kernel(
        f"""Score[b, h, i, j] = {DOT} + Bias[i, j]
        Top[b, h, i] = max[j](Score[b, h, i, j])
        Shift[b, h, i] = 0 if isinf(Top[b, h, i]) else Top[b, h, i]
        O[b, h, i] = Shift[b, h, i] + log(sum[j](exp(Score[b, h, i, j] - Shift[b, h, i]){term}))""",
        ", Bias: T[L, S]",
    )
    arguments = arguments_for(source, SHAPES[0])
    arguments[3][[0, 1, 2], [0, 70, -1]] = np.inf
    assert_agrees(source, arguments, schedule="online Top.j by 16 as keys")


def test_a_term_that_a_guard_hides_may_overflow():
    source = kernel(f"""
        Score[b, h, i, j] = {DOT} + (95 if j == 70 else 0)
        Top[b, h, i] = max[j](Score[b, h, i, j])
        O[b, h, i] = sum[j](exp(Score[b, h, i, j] - min(Top[b, h, i], 0)) if j != 70 else 0)""")
    assert_agrees(source, arguments_for(source, SHAPES[0]), schedule="online Top.j by 16 as keys")


def test_scores_far_apart_do_not_overflow():
    source = SPELLINGS["plain"]
    queries, keys, values = arguments_for(source, SHAPES[0], np.float64)
    keys *= np.linspace(1, 1e4, keys.shape[2])[:, None]
    assert_agrees(source, [queries, keys, values], 1e-9)


def test_a_subscript_out_of_range_fails_in_a_hidden_part_too():
    source = kernel(
        f"Score[b, h, i, j] = {DOT} if j <= i else -inf{SOFTMAX}"
        "O[b, h, i, f] = sum[j](P[b, h, i, j] * V[b, 0, Row[j], f])",
        ", Row: i64[S]",
    )
    arguments = arguments_for(source, SHAPES[0])
    assert_agrees(source, arguments, schedule="online O.j by 8 as keys")
    arguments[3][-1] = 141
    with pytest.raises(tw.Error) as error:
        tw.compile(source, schedule="online O.j by 8 as keys")(*arguments)
    assert error.value.code == "index"


@pytest.mark.parametrize(
    "source",
    [
        kernel(f"Score[b, h, i, j] = {DOT}{SOFTMAX}{PRODUCT}", results="(O, P)"),
        kernel(f"Score[b, h, i, j] = {DOT}{SOFTMAX}O[b, h, i, f] = sum[j](tanh(P[b, h, i, j]) * {VALUE})"),
        kernel(f"Score[b, h, i, j] = {DOT}{SOFTMAX}O[b, h, i, f] = sum[j](P[b, h, i, S - 1 - j] * {VALUE})"),
    ],
    ids=("weights returned", "not linear in the weights", "weights reversed"),
)
def test_what_one_pass_cannot_do_is_refused_by_hand_and_right_without(source):
    arguments = arguments_for(source, SHAPES[0])
    with pytest.raises(tw.Error, match="one pass") as error:
        tw.compile(source, schedule="online O.j by 8 as keys")(*arguments)
    assert error.value.code == "schedule"
    assert_agrees(source, arguments)


def test_arrange_changes_the_storage_and_not_the_result(command):
    source, schedule = SPELLINGS["plain"], "arrange Score layout i/8 j i%8\narrange E layout j b"
    with open("f.schedule", "w") as file:
        file.write(schedule)
    loops = command.text("emit", *options_for(source, SHAPES[0]), "--schedule", "f.schedule", "--stage", "loops")
    assert "allocate Score: f32[2, 2, 10, 141, 8]" in loops
    assert "allocate E: f32[2, 75, 141, 2]" in loops
    assert_agrees(source, arguments_for(source, SHAPES[0]), schedule=schedule)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("arrange O layout f i", "is an argument"),
        ("arrange Score layout d", "no dimension"),
        ("arrange Score layout i i", "at most once"),
        ("arrange Score layout i/8 i%4", "at most once"),
        ("online O.f by 8 as keys", "not a reduced axis"),
    ],
)
def test_a_wrong_step_is_explained(step, message):
    source = SPELLINGS["plain"]
    with pytest.raises(tw.Error, match=message):
        tw.compile(source, schedule=step)(*arguments_for(source, SHAPES[0]))
