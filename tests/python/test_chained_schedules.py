"""`tw.Schedule`, and that neither it nor its C++ twin lacks a step."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw

ROOT = Path(__file__).parents[2]
MATMUL = ROOT / "examples/matmul.tw"
# The C++ calls must write this same text.
EVERY_STEP = (ROOT / "tests/unit/public/every_step.schedule").read_text()
TARGETS = ("cpu", "cuda:sm_90a+sim")
A, B = (np.arange(m * n, dtype=np.float32).reshape(m, n) % 7 for m, n in ((13, 5), (5, 19)))


def refusal(schedule, target="cpu"):
    with pytest.raises(tw.Error) as caught:
        tw.load(MATMUL, target=target, schedule=schedule)(A, B)
    return caught.value


def verbs(target):
    return set(refusal("?", target).hint.removeprefix("choose from ").split(", "))


def test_the_calls_write_every_step():
    schedule = (
        tw.Schedule()
        .choose("lanes", [4, 8, 16])
        .choose("unit", ("threads", "warps"), default="warps")
        .choose_dividing("rows", "C.i", default=32)
        .choose_dividing("part", "$rows")
        .split("C.i", by="$rows", name="io")
        .split(["A.i", "B.i"], "$part", "both")
        .tile(["C.i", "C.j"], by=[32, "$lanes"], names=["y", "x"])
        .reorder("y", "C.k", "C.j")
        .fuse(["C.i", "C.j"], name="ij")
        .unfuse("C.ij", np.int64(4), "outer")
        .skew("i", along="t", by=2)
        .distribute("t")
        .parallel("y", "x")
        .vectorize("C.j", 8)
        .unroll("C.i", 6)
        .polyhedral("t")
        .polyhedral("i", to="Y", cache=4096, threads=2, blocks=4, tiles=[[64, 32], [8]], budget=100_000)
        .compute_at("Blur", "y")
        .compute_inline("Blur")
        .cache_read("C.A", "Plain")
        .cache_read("C.B", "Packed", type="f16", align=16, layout=["j/16", "k", "j%16"])
        .cache_read("Y.X", "Tile", at="y")
        .cache_write("C", "Store")
        .keep("Top.X", "Kept")
        .arrange("Score", layout=["j", "i"])
        .overlay("Y.E")
        .factor("C.k", 64, "Parts")
        .online("O.j", 64, "keys")
        .pair("C.k")
        .prefetch("C.B", along="k", by=0)
        .stream("C")
        .bind(["y", "x"], to="$unit")
        .spread("C.j", over=128)
        .atomic("Y_update")
        .privatize("Y_update", "Merge")
        .elect("Y_update", "Last")
        .interleave("Y.k", 32, "lane")
        .batch(["i", "j"], 256, "blocks")
        .instruction("C", "16x8x16")
        .pipeline("depth", 3)
        .group("y", 8)
        .persist("y")
        .persist("y", by=2)
    )
    assert str(schedule) == EVERY_STEP


def test_no_verb_lacks_its_calls():
    written = {line.split()[0] for line in EVERY_STEP.splitlines()}
    assert written == {"choose"}.union(*map(verbs, TARGETS))
    assert written <= set(dir(tw.Schedule))


@pytest.mark.parametrize("target", TARGETS)
def test_the_compiler_reads_each_step_as_it_is_written(target):
    """Most name things that a matmul lacks, but none may be refused for its form."""
    known = verbs(target) - {"choose"}
    for line in EVERY_STEP.replace("$unit", "warps").splitlines():
        if line.split()[0] in known:
            plain = " ".join("4" if word.startswith("$") else word for word in line.split())
            assert not refusal(f"{plain}\n?", target).message.startswith("expected"), line


def test_a_kernel_takes_the_steps_as_they_were_when_it_was_made():
    schedule = tw.Schedule("choose lanes from 4 8  # no newline follows").split("C.i", 4, "rows").parallel("rows")
    schedule.vectorize("C.j", "$lanes")
    kernel = tw.load(MATMUL, schedule=schedule)
    schedule.unroll("C.z", 2)
    for each in (kernel, pickle.loads(pickle.dumps(kernel))):
        np.testing.assert_array_equal(each(A, B), A @ B)
    assert "5 | unroll C.z by 2" in str(refusal(schedule))


def test_a_copy_goes_its_own_way():
    base = tw.Schedule().unroll("C.i", 2)
    assert str(copy.copy(base).stream("C")) == "unroll C.i by 2\nstream C\n"
    assert repr(pickle.loads(pickle.dumps(base))) == "tilewright.Schedule('unroll C.i by 2\\n')"


@pytest.mark.parametrize(
    ("name", "code"),
    [
        *((name, "schedule") for name in ("a\nstream C", "a\n", "a\rstream C", "a#", "a b", "a\0", "", '"a"')),
        *((name, "type") for name in (None, 2.0, True, b"a", {"a", "b"}, [["a"]], np.ones((2, 2)))),
    ],
)
def test_a_name_cannot_add_or_hide_anything(name, code):
    schedule = tw.Schedule()
    for call in (lambda: schedule.split("C.i", 2, name), lambda: schedule.split(name, 2, "rows")):
        with pytest.raises(tw.Error, match="split: ") as caught:
            call()
        assert caught.value.code == code
    assert str(schedule) == ""
