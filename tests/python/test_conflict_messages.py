"""Where a refusal names two iterations, a plain walk through the kernel's loops must find them at that element."""

import re
from collections import defaultdict

import numpy as np
import pytest
from random_programs import generate_small
from random_programs.nests import affine_nest
from random_schedules import ScheduleWriter, compiler_for
from test_random_schedules import FIRST_SEED, SCALE

import tilewright as tw

ACCESS = re.compile(r"\b(A\d+)\[([^\]]*)\]")
RANGE = r"(.+?) <= (\w+) < (.+?)"
ITERATION = re.compile(r"\((\w+=-?\d+(?:, \w+=-?\d+)*)\)")


def notes(mode, text, indices, loop=""):
    iteration = ", ".join(f"{index}={index}" for index in indices)
    return [f"{loop}note({mode!r}, {name!r}, [{at}], {iteration})" for name, at in ACCESS.findall(text)]


def walk_of_statement(line, indices):
    target, operator, value = re.fullmatch(r"(.*?) ([-+]?=) (.*)", line).groups()
    read = value if operator == "=" else f"{target} {value}"
    if inner := re.match(rf"sum\[{RANGE}\]", value):
        loop, both = f"for {inner[2]} in range({inner[1]}, {inner[3]}): ", [*indices, inner[2]]
        terms = notes("writes", target, both, loop) + notes("reads", read, both, loop)
        return terms + walk_of_statement(f"{target} {operator} 0", indices)
    return notes("writes", target, indices) + notes("reads", read, indices)


def accesses(source):
    """For each element, such as "A1[2, 3]": the ways that it is touched, each with the iteration."""
    script, scopes = ["def walk():"], [[]]
    for line in map(str.strip, source.splitlines()[1:-1]):
        indent = " " * len(scopes)
        if loop := re.fullmatch(rf"for {RANGE} {{", line):
            script.append(f"{indent}for {loop[2]} in range({loop[1]}, {loop[3]}):")
            scopes.append([*scopes[-1], loop[2]])
        elif line.startswith("if "):
            script.append(f"{indent}{line[:-2]}:")
            scopes.append(scopes[-1])
        elif line == "}":
            scopes.pop()
        else:
            script += [indent + part for part in ("pass", *walk_of_statement(line, scopes[-1]))]
    found = defaultdict(list)
    note = lambda mode, name, at, **iteration: found[f"{name}{at}"].append((mode, iteration))  # noqa: E731
    exec("\n".join([*script, "walk()"]), {"note": note})
    return found


def is_true(message, touched):
    """None if it names no certain element of an argument."""
    element, iterations = ACCESS.search(message), ITERATION.findall(message)
    if element is None or len(iterations) != 2 or "may be the" in message:
        return None
    verbs = re.findall(r"\b(reads|writes|adds to)\b", message[message.index("iteration") :])
    modes = ["reads" if verb == "reads" else "writes" for verb in verbs] or ["writes", "writes"]
    for text, mode in zip(iterations, modes, strict=True):
        # A loop that a step made may be named as well as the kernel's own indices.
        named = {index: int(value) for index, value in re.findall(r"\b(?!new)(\w+)=(-?\d+)", text)}
        if not any(how == mode and agree(named, iteration) for how, iteration in touched[element[0]]):
            return False
    return "writes" in modes


def agree(named, iteration):
    """The index of a `sum` inside the statement may be left out."""
    return named.items() <= iteration.items() and len(named) >= len(iteration) - 1


def test_a_false_claim_is_noticed():
    touched = accesses("kernel f() {\nfor 1 <= i < 5 {\nA1[i] = A1[i + -1]\n}\n}")
    claim = "iteration (i=1) writes A1[{}], which iteration (i={}) reads"
    assert [is_true(claim.format(*numbers), touched) for numbers in ((1, 2), (1, 3), (2, 3))] == [True, False, False]


@pytest.mark.parametrize(
    ("body", "steps", "conflict"),
    [
        ("for 2 <= i < N, i < j < N { A[j] = A[j] * 2 + 1 }", "parallel i", r"\(i=2, j=4\).*A\[4\].*\(i=3, j=4\)"),
        ("for 2 <= i < N { A[i] -= sum[3 <= k < N](B[k]) }", "parallel k", r"k=3\).*k=4\)"),
    ],
)
def test_an_iteration_has_all_of_the_kernels_indices_at_their_own_values(body, steps, conflict):
    kernel = tw.compile(f"kernel f(inout A: i32[N], B: i32[N]) {{ {body} }}", schedule=steps)
    with pytest.raises(tw.Error, match=conflict):
        kernel(*np.ones((2, 9), np.int32))


@pytest.mark.parametrize("first_seed", range(FIRST_SEED, FIRST_SEED + int(60 * SCALE), 30))
@pytest.mark.slow
def test_the_iterations_of_a_refusal_do_conflict(first_seed, tmp_path):
    confirmed = 0
    for seed in range(first_seed, first_seed + 30):
        program = generate_small(seed, [affine_nest])
        writer = ScheduleWriter(compiler_for(program, "cpu", tmp_path), seed)
        writer.write(["parallel", "reorder", "vectorize", "tile", "split", "skew", "distribute", "fuse"])
        touched = accesses(program.source)
        for steps, refusal in writer.refusals:
            verdict = is_true(refusal.message, touched)
            assert verdict is not False, "\n".join([program.source, *steps, refusal.message])
            confirmed += verdict is True
    assert confirmed >= 10
