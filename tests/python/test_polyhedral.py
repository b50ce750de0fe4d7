"""The `polyhedral` step, and the recipe that writes it."""

import re
from pathlib import Path

import numpy as np
import pytest
from random_nests import Nest

import tilewright as tw

POLYBENCH = Path(__file__).resolve().parents[2] / "benchmarks" / "polybench.tw"

ROWS = """
kernel rows(inout A: i32[M, N], inout B: i32[M, N]) {
  for 1 <= i < M {
    for j < N { B[i, j] += 3 * A[i, j] }
    for j < N { A[i, j] -= B[i, j] }
  }
}"""

# Too many statements for isl's scheduler.
FIELDS = (
    "kernel fields("
    + "".join(f"inout F{n}: i32[N, N], " for n in range(6))
    + "STEPS: size) {\n for t < STEPS {\n"
    + "".join(
        f"for 1 <= i < N - 1, 1 <= j < N - 1 {{ F{n}[i, j] += F{(n + 5) % 6}[i + 1, j] - F{(n + 5) % 6}[i, j - 1]"
        f" + F{(n + 3) % 6}[i - 1, j] * F{(n + 3) % 6}[i, j + 1] }}\n"
        for n in range(6)
    )
    + "} }"
)


def assert_agrees(source, arguments, sizes=None, **options):
    got = [array.copy() for array in arguments]
    tw.compile(source, target="interp")(*arguments, **(sizes or {}))
    tw.compile(source, threads=3, **options)(*got, **(sizes or {}))
    for a, b in zip(got, arguments, strict=True):
        np.testing.assert_array_equal(a, b, err_msg=f"{options}\n{source}")


def integers(count, *shape):
    return list(np.random.default_rng(0).integers(-99, 99, (count, *shape), dtype=np.int32))


def loops_of(command, kernel, sizes, *options, stage="loops"):
    common = ["--size", sizes, "--threads", "2", "--target", "cpu:x86-64-v3", "--stage", stage]
    return command.text("emit", POLYBENCH, "--kernel", kernel, *common, *options)


@pytest.mark.parametrize("seed", range(30))
def test_a_random_nest_agrees_with_the_interpreter(seed):
    nest = Nest(seed)
    assert_agrees(nest.source, nest.arguments(), schedule=nest.step())


@pytest.mark.parametrize(
    ("kernel", "sizes", "pattern"),
    [
        ("gemm", "M=900,N=900,K=900", r"mma C_update"),
        ("cholesky", "N=1500", r"for front.*parallel.*mma A_update_block"),
        ("doitgen", "R=90,Q=90,P=90", r"parallel r_tile.*allocate Fibre_own.*mma"),
        ("atax", "M=2000,N=2000", r"parallel i_share.*T_update.*Y_shares\[i_share"),
        ("jacobi2d", "N=2000,STEPS=90", r"for front.*parallel t_tile.*B_update.*lanes 4.*A_update.*lanes 4"),
        ("floyd_warshall", "N=2000", r"for k.*parallel.*lanes 8"),
    ],
)
def test_the_automatic_schedule_finds_the_structure_of_a_nest(kernel, sizes, pattern, command):
    assert re.search(pattern, loops_of(command, kernel, sizes), re.DOTALL)


def test_an_emitted_schedule_gives_the_same_loops(command):
    arguments = ("seidel2d", "N=900,STEPS=9")
    Path("saved").write_text(loops_of(command, *arguments, stage="schedule"))
    assert loops_of(command, *arguments, "--schedule", "saved") == loops_of(command, *arguments)


def test_a_stencil_over_many_fields_is_tiled_across_time(command):
    Path("fields.tw").write_text(FIELDS)
    assert "for front" in command.text(
        "emit",
        "fields.tw",
        "--size",
        "N=900,STEPS=9",
        "--threads",
        "2",
        "--target",
        "cpu:x86-64-v3",
        "--stage",
        "loops",
    )
    assert_agrees(FIELDS, integers(6, 29, 29), {"STEPS": 5}, schedule="polyhedral t threads 2 tile 2 7 9")


def test_past_the_budget_the_loops_stay_legal_and_check_says_so(command):
    Path("rows.tw").write_text(ROWS)
    for budget, falls_back in (("", False), (" budget 10", True)):
        Path("steps").write_text(f"polyhedral i{budget}\n")
        report = command.json("check", "rows.tw", "--size", "M=37,N=41", "--schedule", "steps")
        assert any("past the budget" in line for line in report["advice"]) == falls_back
    assert_agrees(ROWS, integers(2, 37, 41), schedule="polyhedral i budget 10\nparallel i\nvectorize A_update.j by 4")


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ("polyhedral q", "no loop or operation is named 'q'"),
        ("polyhedral i to A_update", "does not come after 'i' in one block"),
        ("polyhedral i tile 0", "at least 1"),
        ("vectorize B_update.j by 4\npolyhedral i", "an earlier step has shaped 'B_update'"),
    ],
)
def test_a_mistaken_step_is_explained(schedule, message):
    with pytest.raises(tw.Error, match=message):
        tw.compile(ROWS, schedule=schedule)(*integers(2, 5, 9))
