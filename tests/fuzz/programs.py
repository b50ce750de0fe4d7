"""Usage: programs.py FIRST_SEED COUNT. Holds random programs to the interpreter, on one target after another."""

import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))

from conftest import Targets
from random_programs import generate, generate_small
from random_programs.comparison import difference, run, undo_saturation

import tilewright as tw

# A simulator or an OpenCL driver takes ten times as long to compile a kernel, so each gets one turn in fifty.
QUICK = ("cpu", "cpu", "tiny-caches", "narrow", "cpu:x86-64-v3", "cpu:x86-64-v3", "cpu:x86-64-v2", "cpu:x86-64", "cpu")
SLOW = ("cuda:sm_90a+sim", "cuda:sm_75+sim", "opencl", "opencl-gpu", "ascend:910+sim")
TURNS = QUICK * 5 + SLOW


def outcome(seed, targets):
    name = TURNS[seed % len(TURNS)]
    is_ascend = name.startswith("ascend")
    program = generate_small(seed) if seed % 3 == 0 and not is_ascend else generate(seed, is_ascend)
    try:
        got = run(program, targets.named(name), (1, 2, 3, 16)[seed // len(TURNS) % 4])
    except tw.Error as error:
        return name, "unsupported" if is_ascend and error.code == "unsupported" else f"{error}\n{program.source}"
    want = run(program, "interp")
    if is_ascend:
        undo_saturation(program, got, want)
    wrong = difference(program, got, want)
    return name, f"{wrong}\n{program.source}" if wrong else "right"


def main(first, count):
    counts = Counter()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TILEWRIGHT_HOME"] = folder
        targets = Targets(Path(folder))
        for seed in range(first, first + count):
            name, verdict = outcome(seed, targets)
            if verdict not in ("right", "unsupported"):
                print(f"Seed {seed} on {name}: {verdict}", flush=True)
                verdict = "wrong"
            counts[verdict] += 1
    print(f"Seeds {first} to {first + count - 1}: {dict(counts)}")
    return 1 if counts["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
