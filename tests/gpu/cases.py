"""Lists or runs the cases that scripts/check_gpu.py tries on a GPU.

It prints `start NAME` before a case and `passed NAME` after it, and ends at the first failure: after a fault a process
cannot use the GPU again.
"""

import argparse
import math
import runpy
import sys
from functools import partial
from pathlib import Path

import numpy as np

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS / "python"))

from gpu_nests import NESTS  # noqa: E402
from known_kernels import BENCHMARKS, Problem  # noqa: E402
from random_programs import comparison, generate  # noqa: E402
from test_cuda_online import RAGGED  # noqa: E402
from test_cuda_online import check as check_online  # noqa: E402
from test_online import SPELLINGS, arguments_for  # noqa: E402

import tilewright as tw  # noqa: E402

# The matrix instructions of sm_80 and of sm_75, which later chips also have.
SM_80, SM_75 = "instruction=16x8x16", "instruction=16x8x8,stages=2"
FLOATS = ("f16", "bf16", "f32")

# Tiles overhang all of these. Extents that are multiples of 8 let whole rows be copied asynchronously; odd ones do not.
RAGGED_CONTRACTIONS = (
    "matmul M=203,K=328,N=280",
    "matmul M=131,K=67,N=259",
    "matmul M=5,K=4104,N=72",
    "matmul_nt M=139,K=200,N=137",
    "matmul_tn M=136,K=197,N=264",
    "batch_matmul L=3,M=67,K=72,N=136",
    "dense_gelu M=131,K=72,N=264",
    "conv2d N=2,IH=13,IW=11,C=72,R=3,S=3,F=40,STRIDE=1,PAD=1",
    "conv2d N=2,IH=23,IW=19,C=3,R=7,S=7,F=21,STRIDE=2,PAD=3",
)
RAGGED_OTHERS = (
    "depthwise N=2,IH=13,IW=11,C=19,R=3,S=3,STRIDE=1,PAD=1",
    "softmax M=37,N=1031",
    "softmax M=5,N=4104",
    "add_layernorm M=37,N=1031",
    "transpose M=131,N=259",
    "scatter_add N=35,C=67,U=131",
    "attention B=1,H=2,S=67,D=24,CAUSAL=1",
    "min_plus M=67,K=35,N=131",
    "column_sums M=1031,N=67",
    "whole_sum M=131,N=259",
    "row_argmax M=37,N=1031",
)
RAGGED_INTEGERS = (
    "matmul_int8 M=131,K=208,N=144",
    "matmul_int8 M=67,K=131,N=41",
    "conv2d_int8 N=2,IH=13,IW=11,C=32,R=3,S=3,F=48,STRIDE=1,PAD=1",
)
# On a whole GPU the shapes above get tiny tiles, so that no multiprocessor is idle. Told that it has two, the compiler
# gives these the tiles and pipelines of large products, at a size that a sanitizer can follow.
CROWDED_CONTRACTIONS = (
    "matmul M=491,K=376,N=504",
    "matmul M=1019,K=267,N=1013",
    "matmul M=13,K=1096,N=120",
    "matmul_nt M=251,K=200,N=505",
    "matmul_tn M=248,K=197,N=504",
    "batch_matmul L=5,M=251,K=56,N=120",
    "dense_gelu M=507,K=504,N=504",
    "conv2d N=3,IH=19,IW=17,C=64,R=3,S=3,F=56,STRIDE=1,PAD=1",
    "conv2d N=3,IH=23,IW=19,C=128,R=3,S=3,F=120,STRIDE=2,PAD=1",
    "conv2d N=3,IH=19,IW=17,C=72,R=3,S=3,F=56,STRIDE=1,PAD=1",
)
# Smaller, since racecheck follows each thread's reads of shared memory.
CROWDED_FOR_WARPS = ("matmul M=251,K=152,N=504", "matmul M=251,K=131,N=253", CROWDED_CONTRACTIONS[-1])
# Each block takes several tiles and many turns of its pipeline. The benchmark checks larger ones.
LARGE_CONTRACTIONS = (
    "matmul M=1024,K=1024,N=1024",
    "matmul M=4096,K=1024,N=4096",
    "matmul M=16,K=4096,N=4096",
    "matmul M=4093,K=1019,N=4099",
    "dense_gelu M=2048,K=768,N=3072",
    "conv2d N=32,IH=56,IW=56,C=64,R=3,S=3,F=64,STRIDE=1,PAD=1",
    "conv2d N=32,IH=14,IW=14,C=256,R=3,S=3,F=256,STRIDE=1,PAD=1",
    "conv2d N=4,IH=224,IW=224,C=3,R=7,S=7,F=64,STRIDE=2,PAD=3",
)
# Each head size has a tile of its own. With a mask, blocks take one tile each; without, they stay for several.
CROWDED_ONLINE = (
    "attention B=1,H=3,S=397,D=128,CAUSAL=0",
    "attention B=1,H=2,S=523,D=64,CAUSAL=1",
    "attention B=1,H=2,S=267,D=256,CAUSAL=1",
    "attention B=1,H=2,S=256,D=80,CAUSAL=0",
)
LARGE_ONLINE = ("attention B=2,H=12,S=2048,D=128,CAUSAL=0", "attention B=2,H=12,S=2045,D=64,CAUSAL=1")
RANDOM_PROGRAMS = 128

# These take long doubles, whose own error does not count. That of the C library's `erf` is under one unit.
REAL_FUNCTIONS = {
    name: getattr(np, name) for name in ("sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tan", "tanh")
}
REAL_FUNCTIONS |= {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": lambda x: np.array([math.erf(value) for value in x.astype(float).tolist()], x.dtype),
    "pow": np.power,
    "atan2": np.arctan2,
}
ALLOWED_ULPS = 4


def check_known(text, target, **options):
    Problem(text).check(target=target, **options)


def known(text, type_name="", tile=None):
    call, options = f"{text} {type_name}".strip(), {"tile": tile}
    name = f"{call} {tile or ''}".strip()
    if type_name == "tf32":
        call, options = f"{text} f32", options | {"precision": "tf32"}
    return name, partial(check_known, call, **options)


def contractions(texts):
    for text in texts:
        yield from (known(text, type_name) for type_name in FLOATS)
        yield from (known(text, "f16", tile) for tile in (SM_80, SM_75))
        # Small whole numbers are exact in tf32. The GELU's arguments are fractions.
        if not text.startswith("dense_gelu"):
            yield known(text, "tf32")


def check_jacobi(type_name, target):
    """It updates its arguments, which the known kernels do not."""
    grids = Problem(f"jacobi2d M=37,N=131,STEPS=2 {type_name}")
    got, want = grids.arguments(fractions=True), grids.arguments(fractions=True)
    for arrays, where in ((got, target), (want, "interp")):
        tw.load(BENCHMARKS / "workloads.tw", kernel="jacobi2d", target=where)(*arrays, STEPS=2)
    allowed = {"f16": 2**-8, "bf16": 2**-5, "f32": 1e-5}[type_name]
    np.testing.assert_allclose(np.array(got, np.float64), np.array(want, np.float64), rtol=0, atol=allowed)


def check_spelling(name, sizes, target):
    source = SPELLINGS[name]
    check_online(source, arguments_for(source, sizes, np.float16), target)


def online(texts):
    for text in texts:
        yield from (known(text, "f16"), known(text, "bf16"), known(text, "f16", "instruction=16x8x16"))


def check_nest(nest, target):
    got, want = nest.arguments(), nest.arguments()
    for arrays, where in ((got, target), (want, "interp")):
        tw.compile(nest.source, target=where)(*arrays)
    for a, b in zip(got, want, strict=True):
        np.testing.assert_array_equal(a, b)


def ragged():
    yield from contractions(RAGGED_CONTRACTIONS)
    yield known(RAGGED_CONTRACTIONS[0], "bf16", SM_80)
    yield known(RAGGED_CONTRACTIONS[1], "f64")
    yield from map(known, RAGGED_INTEGERS)
    yield from (known(text, type_name) for text in RAGGED_OTHERS for type_name in FLOATS)
    yield from ((f"jacobi2d {type_name}", partial(check_jacobi, type_name)) for type_name in FLOATS)
    yield from ((f"online {name}", partial(check_spelling, name, RAGGED)) for name in SPELLINGS)
    for groups in 2, 6:
        sizes = RAGGED | {"L": 1, "H": 6, "G": groups, "S": 700}
        yield f"online one query G={groups}", partial(check_spelling, "plain", sizes)


def crowded():
    yield from (known(text, "f16") for text in CROWDED_CONTRACTIONS)
    yield from ((name, partial(check_nest, nest)) for name, nest in NESTS.items())
    for text in CROWDED_FOR_WARPS:
        yield from (known(text, "f32"), known(text, "bf16", SM_80), known(text, "f16", SM_75))
    yield from online(CROWDED_ONLINE)


def large():
    yield from contractions(LARGE_CONTRACTIONS)
    yield from online(LARGE_ONLINE)


def conformance(heavy):
    failure = runpy.run_path(str(TESTS / "conformance" / "run.py"))["failure"]

    def check(case, target):
        reason = failure(tw, case, target)
        assert reason is None, reason

    for path in sorted((TESTS / "conformance").glob("*.py")):
        cases = runpy.run_path(str(path)).get("CASES", [])
        yield from ((f"{path.stem} {case.name}", partial(check, case)) for case in cases if case.heavy == heavy)


def operands_of_every_size(dtype, seed):
    """Special values, which the two seeds pair in every way, then any bits, then ranges that functions are used in."""
    generator, count = np.random.default_rng(seed), 1 << 14
    special = np.array([0.0, -0.0, 1, -1, 0.5, 2, -3, np.inf, -np.inf, np.nan, np.finfo(dtype).smallest_subnormal])
    bits = np.frombuffer(generator.bytes(count * np.dtype(dtype).itemsize), dtype)
    ranges = [generator.uniform(-bound, bound, count) for bound in (1, 10, 110, 750)]
    pairs = np.meshgrid(special, special)[seed].ravel()
    return np.concatenate([pairs, bits[~np.isnan(bits)][: count // 2], *ranges], dtype=dtype)


def check_function(name, dtype, target):
    """The simulator borrows the host's maths library, so only a GPU shows the error of its own."""
    arity = 2 if name in ("pow", "atan2") else 1
    x, y = (operands_of_every_size(dtype, seed) for seed in range(2))
    call = f"{name}({', '.join(['X[i]', 'Y[i]'][:arity])})"
    got = tw.compile(f"kernel f<T>(X: T[N], Y: T[N]) -> Z {{ Z[i] = {call} }}", target=target)(x, y)
    with np.errstate(all="ignore"):
        want = REAL_FUNCTIONS[name](*(operand.astype(np.longdouble) for operand in (x, y)[:arity]))
        rounded = want.astype(dtype)
        is_close = np.abs(got - want) <= ALLOWED_ULPS * np.spacing(np.abs(rounded))
    is_same = (got == rounded) | (np.isnan(got) & np.isnan(rounded))
    wrong = np.flatnonzero(~(is_close | is_same) | ((want == 0) & (np.signbit(got) != np.signbit(want))))
    assert len(wrong) == 0, "; ".join(
        f"{name}{(x[at], y[at])[:arity]} is {got[at]}, not {want[at]}" for at in wrong[:4]
    )


def functions():
    for name in REAL_FUNCTIONS:
        yield from ((f"{name} {dtype}", partial(check_function, name, dtype)) for dtype in ("float32", "float64"))


def check_random(seed, target):
    program = generate(seed)
    reason = comparison.difference(program, comparison.run(program, target), comparison.run(program, "interp"))
    assert reason is None, f"{reason}, in\n{program.source}"


def random():
    yield from ((f"random program {seed}", partial(check_random, seed)) for seed in range(RANDOM_PROGRAMS))


def check_graph(make, target):
    from onnx_graphs import assert_matches

    proto, feeds = make()
    assert_matches(proto, feeds, tw.onnx.load(proto, target))


def models():
    """These need the packages onnx and onnxruntime. Every sixth node test is enough to reach most operators."""
    import test_onnx_nodes as nodes
    from onnx_graphs import convolutional, transformer

    yield "model transformer", partial(check_graph, partial(transformer, 2))
    yield "model convolutional", partial(check_graph, convolutional)
    yield from ((f"node {case.name}", partial(nodes.check_node, case)) for case in nodes.CASES[::6])


GROUPS = {"light": partial(conformance, False), "heavy": partial(conformance, True)}
GROUPS |= {group.__name__: group for group in (functions, random, ragged, crowded, large, models)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("group", choices=GROUPS)
    parser.add_argument("names", nargs="*", help="the cases to run; with none, all are listed")
    parser.add_argument("--target", default="cuda")
    options = parser.parse_intermixed_args()
    cases = dict(GROUPS[options.group]())
    if not options.names:
        print(*cases, sep="\n")
    for name in options.names:
        print("start", name, flush=True)
        try:
            cases[name](options.target)
        except (AssertionError, tw.Error) as error:
            sys.exit(str(error).strip() or "an assertion failed")
        print("passed", name, flush=True)


if __name__ == "__main__":
    main()
