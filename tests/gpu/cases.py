"""Lists or runs the cases that scripts/check_gpu.py tries on a GPU.

It prints `start NAME` before a case and `passed NAME` after it, and ends at the first failure: after a fault a process
cannot use the GPU again.
"""

import argparse
import runpy
import sys
from functools import partial
from pathlib import Path

import numpy as np

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS / "python"))

from known_kernels import BENCHMARKS, Problem  # noqa: E402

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


def ragged():
    yield from contractions(RAGGED_CONTRACTIONS)
    yield known(RAGGED_CONTRACTIONS[0], "bf16", SM_80)
    yield known(RAGGED_CONTRACTIONS[1], "f64")
    yield from map(known, RAGGED_INTEGERS)
    yield from (known(text, type_name) for text in RAGGED_OTHERS for type_name in FLOATS)
    yield from ((f"jacobi2d {type_name}", partial(check_jacobi, type_name)) for type_name in FLOATS)


def large():
    yield from contractions(LARGE_CONTRACTIONS)


def conformance(heavy):
    failure = runpy.run_path(str(TESTS / "conformance" / "run.py"))["failure"]

    def check(case, target):
        reason = failure(tw, case, target)
        assert reason is None, reason

    for path in sorted((TESTS / "conformance").glob("*.py")):
        cases = runpy.run_path(str(path)).get("CASES", [])
        yield from ((f"{path.stem} {case.name}", partial(check, case)) for case in cases if case.heavy == heavy)


GROUPS = {"light": partial(conformance, False), "heavy": partial(conformance, True), "ragged": ragged, "large": large}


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
