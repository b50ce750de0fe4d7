"""Schedules with `choose` holes."""

from pathlib import Path

import numpy as np
import pytest

import tilewright as tw

EXAMPLES = Path(__file__).parents[2] / "examples"
MATMUL = EXAMPLES / "matmul.tw"

TEMPLATE = """
choose rows dividing C.i default 10
choose unrolled dividing $rows default 5
choose lanes from 4 8 16 default 8
choose outer from i j
split C.i by $rows as row_tiles
cache_read C.B as Packed layout j/$lanes k j%$lanes
vectorize C.j by $lanes
unroll C.i by $unrolled
reorder C.$outer
"""


def options(text, sizes="M=12,N=19,K=7"):
    Path("template").write_text(text)
    return MATMUL, "--size", sizes, "--schedule", "template"


def test_all_two_way_splits_of_1024_are_a_space_of_121(command):
    template = (EXAMPLES / "two_way_splits.schedule").read_text()
    report = command.json("check", *options(template, "M=1024,N=1024,K=1024"))
    assert report["space"] == 121
    powers = [2**n for n in range(11)]
    assert report["holes"] == [{"name": name, "values": powers, "default": 32} for name in ("tile_y", "tile_x")]


def test_check_lists_the_holes(command):
    report = command.json("check", *options(TEMPLATE))
    assert report["holes"][1] == {"name": "unrolled", "values": [1, 2, 3, 4, 6, 12], "default": 3, "divides": "rows"}
    assert report["holes"][3] == {"name": "outer", "values": ["i", "j"], "default": "i"}
    assert report["space"] == (1 + 2 + 2 + 3 + 4 + 6) * 3 * 2
    text = command.text("check", *options(TEMPLATE))
    assert "a space of 108" in text
    assert "lanes = 8, from 4 8 16" in text
    assert "space" not in command.json("check", *options("vectorize C.j by 8"))


def test_emit_prints_the_template_filled(command):
    assert command.schedule(*options(TEMPLATE)).splitlines() == [
        "split C.i by 6 as row_tiles",
        "cache_read C.B as Packed layout j/8 k j%8",
        "vectorize C.j by 8",
        "unroll C.i by 3",
        "reorder C.i",
    ]


@pytest.mark.parametrize("rows", [0, 1, 12, 13, 35])
def test_one_template_serves_every_size(rows):
    a, b = (np.arange(m * n, dtype=np.float32).reshape(m, n) % 5 for m, n in ((rows, 7), (7, 19)))
    np.testing.assert_array_equal(tw.load(MATMUL, schedule=TEMPLATE)(a, b), a @ b)


@pytest.mark.parametrize(
    ("before", "dividend", "values"),
    [
        ("", "10", [1, 2, 5, 10]),
        ("split C.i by 9 as rows", "C.i", [1, 3, 9]),
        ("fuse C.i C.j as both", "C.both", [1, 2, 3, 4, 6, 12, 19, 38, 57, 76, 114, 228]),
        ("choose first from 2 3\nsplit C.i by $first as rows", "C.j", [1, 19]),
        ("choose first from 4 9\nsplit C.i by $first as rows", "$first", [1, 2, 3, 4, 9]),
    ],
)
def test_what_a_hole_divides(before, dividend, values, command):
    report = command.json("check", *options(f"{before}\nchoose é dividing {dividend}\nunroll C.k by $é"))
    assert (report["holes"][-1]["values"], report["holes"][-1]["default"]) == (values, 1)


def test_a_space_too_large_to_count_says_so(command):
    text = "".join(f"choose h{n} from 1 2 3 4\nunroll C.k by $h{n}\n" for n in range(40))
    assert f"at least {2**63 - 1}" in command.text("check", *options(text))


# `^` stands before the word that the error must point at.
MISTAKES = {
    "^choose": "expected a name",
    "choose ^a": "expected `from` or `dividing` after",
    "choose a ^in 1 2": "expected `from` or `dividing`",
    "choose ^$a from 1": "letters, digits",
    "choose ^2a from 1": "starts with no digit",
    "choose a ^from": "expected a value",
    "choose a from ^default 1": "expected a value before",
    "choose a from ^1, 2": "comma",
    "choose a from 1 ^$a": "cannot hold `$`",
    "choose a from 1 2 ^1": "listed twice",
    "choose a from 1 2 default ^3": "not among the values",
    "choose a from 1 2 ^default": "expected a value",
    "choose a from 1 2 default 1 ^2": "expected the end",
    "choose a from 1; choose ^a from 2": "line 1 already declares",
    "choose ^a from 1": "no step uses",
    "unroll C.i by ^$a; choose a from 1": "no hole is named 'a'",
    "choose a from 1; unroll C.i by ^$ a": "after `$`",
    "choose a dividing ^0": "expected OP.AXIS",
    "choose a dividing ^1.5": "expected OP.AXIS",
    "choose a dividing ^C": "expected OP.AXIS",
    "choose a dividing ^Z.i": "no operation is named 'Z'",
    "choose a dividing ^C.z": "no axis 'z'",
    "choose a dividing ^$a": "no hole is named 'a'",
    "choose a dividing C.i default ^0": "whole number",
    "choose a from i j; choose b dividing ^$a": "are numbers",
    "choose a from 2 3; split C.i by $a as L; choose b dividing ^C.i": "after line 2 has used a hole",
    "choose a from 2 3; unfuse C.i by $a as x; choose b dividing ^C.x": "after line 2 has used a hole",
    "choose a from x; unroll C.i by ^$a": "whole number",
    "choose a from 3; ^vectorize C.j by $a": "cannot have 3 lanes",
    'split C.i by 2 as ^"rows"': "not one plain word",
}


@pytest.mark.parametrize(("marked", "words"), MISTAKES.items())
def test_a_mistake_is_reported_at_its_word(marked, words):
    text = marked.replace("; ", "\n")
    before = text[: text.index("^")].split("\n")
    with pytest.raises(tw.Error) as caught:
        tw.load(MATMUL, schedule=text.replace("^", ""))(*np.ones((2, 12, 12), np.float32))
    error = caught.value
    assert (error.code, error.line, error.column) == ("schedule", len(before), len(before[-1]) + 1), error
    assert words in error.message
    assert error.hint


def test_a_refused_step_notes_the_values(command):
    error = command.error("run", *options("choose a from 3 4\nchoose b from 2\nunroll C.i by $b\nvectorize C.j by $a"))
    assert "the holes are filled with a = 3, b = 2" in error["notes"]


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("".join(f"choose h{n} from 1\n" for n in range(65)), "M=1,N=1,K=1"),
        (f"choose a from {' '.join(map(str, range(3000)))}", "M=1,N=1,K=1"),
        ("choose a dividing C.i", f"M={2**33},N=1,K=1"),
    ],
    ids=["holes", "values", "extent"],
)
def test_limits(text, sizes, command):
    assert command.error("check", *options(text, sizes))["code"] == "limit"
