"""Every list of steps is refused, or gives what the interpreter gives: on `cpu`, and on the CUDA simulator.

Each test runs lists that use one verb among others, and fails if it cannot find enough that are accepted.
RANDOM_SCHEDULES multiplies their number, and FIRST_SEED chooses other ones.
"""

import math
import os
import zlib
from functools import partial

import pytest
from known_kernels import Problem
from random_programs import generate_small
from random_programs.comparison import difference, run
from random_programs.contractions import matrix_product, softmax_weighted
from random_programs.loops import loop_nest, product_as_loops, scatter
from random_programs.nests import affine_nest, stencil_chain
from random_programs.stages import normalisation, ragged, reduction
from random_schedules import Compiler, ScheduleWriter, compiler_for, run_what_fits
from random_schedules.writer import MATRIX_VERBS
from test_schedules import SMALL

FIRST_SEED = int(os.environ.get("FIRST_SEED", "0"))
SCALE = float(os.environ.get("RANDOM_SCHEDULES", "1"))
CPU_LISTS, SIMULATED_LISTS = 84, 6
# At least one in so many of the lists that are tried for a verb must run with it.
MOST_TRIES = 8

COMMON_VERBS = "split tile skew distribute reorder fuse unfuse parallel vectorize unroll factor online"
COMMON_VERBS += " compute_at inline keep cache_read cache_write arrange overlay polyhedral"
CPU_VERBS = f"{COMMON_VERBS} pair prefetch stream".split()
GPU_VERBS = [*f"{COMMON_VERBS} bind spread atomic privatize elect interleave batch".split(), *MATRIX_VERBS]
TARGETS = [pytest.param("cpu", CPU_VERBS, id="cpu"), pytest.param("cuda:sm_90a+sim", GPU_VERBS, id="simulator")]

# For verbs that few programs have a use for.
SUITED_STAGES = {
    "online": [softmax_weighted],
    "pair": [partial(matrix_product, types=("i8", "u8", "i16"))],
    "elect": [partial(scatter, stores=True)],
    "interleave": [ragged],
    "overlay": [normalisation],
    "batch": [affine_nest, loop_nest],
    **{
        verb: [stencil_chain, stencil_chain, softmax_weighted, reduction]
        for verb in ("compute_at", "inline", "arrange")
    },
    **{verb: [affine_nest, affine_nest, loop_nest, product_as_loops] for verb in ("skew", "distribute", "polyhedral")},
    **{verb: [scatter] for verb in ("atomic", "privatize")},
    **{verb: [matrix_product] for verb in MATRIX_VERBS},
}


def runs_right(seed, verb, verbs, target, folder, capsys):
    """False if no list with this verb was accepted."""
    capsys.readouterr()
    program = generate_small(seed, SUITED_STAGES.get(verb, ()))
    print(f"# seed {seed} on {target}", program.source, sep="\n")  # pytest shows it on failure
    writer = ScheduleWriter(compiler_for(program, target, folder), seed, program.intermediates)
    steps = writer.write(verbs, verb)
    outcome = steps and run_what_fits(partial(run, program, target, 3 if target == "cpu" else None), steps, verb)
    if outcome:
        assert difference(program, outcome[1], run(program, "interp")) is None
    return bool(outcome)


@pytest.fixture
def check_lists(tmp_path, capsys, pytestconfig):
    def check(verb, verbs, targets, count):
        count = math.ceil(count * SCALE / (8 if pytestconfig.getoption("sample") else 1))
        first = zlib.crc32(f"{verb} {targets[0]} {FIRST_SEED}".encode())
        accepted = 0
        for seed in range(first, first + MOST_TRIES * (count + 4)):
            accepted += runs_right(seed, verb, verbs, targets[seed % len(targets)], tmp_path, capsys)
            if accepted == count:
                return
        pytest.fail(f"only {accepted} of {seed - first + 1} lists were accepted with `{verb}`")

    return check


@pytest.mark.parametrize("verb", CPU_VERBS)
def test_on_the_cpu(verb, check_lists):
    check_lists(verb, CPU_VERBS, ["cpu"], CPU_LISTS)


@pytest.mark.parametrize("verb", GPU_VERBS)
def test_on_the_simulator(verb, check_lists, targets):
    check_lists(verb, GPU_VERBS, ["cuda:sm_90a+sim", targets.named("small-gpu") + "+sim"], SIMULATED_LISTS)


@pytest.mark.parametrize(("target", "verbs"), TARGETS)
@pytest.mark.parametrize("text", SMALL)
def test_on_known_kernels(text, target, verbs, tmp_path):
    """These are compared with NumPy, and their arrays end at pages that fault."""
    first = zlib.crc32(f"{text} {FIRST_SEED}".encode())
    for seed in range(first, first + math.ceil(SCALE)):
        problem = Problem(text, seed)
        steps = ScheduleWriter(Compiler(tmp_path, *problem.options, "--target", target), seed).write(verbs)
        assert run_what_fits(partial(problem.check, target=target), steps)


@pytest.mark.parametrize(("target", "verbs"), TARGETS)
def test_every_verb_is_tried(target, verbs, tmp_path):
    assert sorted(compiler_for(generate_small(0), target, tmp_path).verbs()) == sorted(verbs)
