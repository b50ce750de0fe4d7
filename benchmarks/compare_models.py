"""Races whole models against ONNX Runtime, and compares their answers, their memory and their time to start."""

import argparse
import functools
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from harness.imports import load
from harness.timing import OURS, race

PEER = "onnxruntime"
FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tilewright-models")
CASES = [
    *(("minilm", batch, length) for batch in (1, 8) for length in (32, 128)),
    *(("resnet18", batch, 224) for batch in (1, 8)),
    *(("gpt2", 1, length) for length in (1, 32, 128)),
]

Inputs = dict[str, Any]


def make_inputs(name: str, batch: int, length: int) -> Inputs:
    random = np.random.default_rng(0)
    if name == "resnet18":
        return {"images": random.standard_normal((batch, 3, length, length), np.float32)}
    tokens = random.integers(1000, 30000, (batch, length))
    if name == "gpt2":
        return {"input_ids": tokens}
    # As in a real batch, the sentences but the first are padded.
    mask = np.arange(length) < length - np.arange(batch)[:, None] * length // (2 * batch)
    return {"input_ids": tokens * mask, "attention_mask": mask.astype(np.int64), "token_type_ids": 0 * tokens}


def opener(contender: str, threads: int) -> Callable[[Path], Callable[[Inputs], Any]]:
    """Imports one library alone, so that the other's memory does not count against it."""
    if contender == OURS:
        import tilewright as tw

        def open_ours(path: Path) -> Callable[[Inputs], Any]:
            model = tw.onnx.load(path, threads=threads)
            return lambda inputs: next(iter(model.run(inputs).values()))

        return open_ours

    onnxruntime = load("onnxruntime")

    def open_peer(path: Path) -> Callable[[Inputs], Any]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        return lambda inputs: session.run(None, inputs)[0]

    return open_peer


def start_here(contender: str, path: str, threads: int, case: tuple[str, int, int]) -> None:
    inputs, open_model = make_inputs(*case), opener(contender, threads)
    began = perf_counter()
    run = open_model(Path(path))
    run(inputs)
    seconds = perf_counter() - began
    for _ in range(3):
        run(inputs)
    # `ru_maxrss` would start from that of the parent.
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(json.dumps([seconds, int(peak[0]) / 1024]))


def start_apart(home: str, *request: object) -> list[float]:
    """The seconds from load to the first result in a new process, and its peak of memory in MiB."""
    command = [sys.executable, __file__, "--start", json.dumps(request)]
    return list(json.loads(subprocess.check_output(command, env=os.environ | {"TILEWRIGHT_HOME": home})))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=FOLDER, help="where scripts/fetch-models put the models")
    parser.add_argument("--only", default="", help="a part of the names of the cases to run")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=3, help="for each race")
    parser.add_argument("--start", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.start:
        start_here(*json.loads(options.start))
        return
    print("| Model | Ours, ms | Peer, ms | Ratio | Largest difference | Peak, MiB | Start, s |")
    print("| --- " * 7 + "|")
    ratios: list[float] = []
    with tempfile.TemporaryDirectory() as scratch:
        # No tuning record of the user's may help.
        os.environ["TILEWRIGHT_HOME"] = scratch
        for case in CASES:
            title = "{} {}×{}".format(*case)  # noqa: RUF001
            if options.only not in title:
                continue
            path, home = options.folder / f"{case[0]}.onnx", f"{scratch}/{len(ratios)}"
            cold, cached, peer = (
                start_apart(home, who, str(path), options.threads, case) for who in (OURS, OURS, PEER)
            )
            inputs = make_inputs(*case)
            runs = {who: opener(who, options.threads)(path) for who in (OURS, PEER)}
            difference = np.abs(runs[OURS](inputs) - runs[PEER](inputs)).max()
            times = race({who: functools.partial(run, inputs) for who, run in runs.items()}, options.seconds)
            ratios.append(times[PEER] / times[OURS])
            print(
                f"| {title} | {1e3 * times[OURS]:.2f} | {1e3 * times[PEER]:.2f} | {ratios[-1]:.2f} | {difference:.0e} "
                f"| {cold[1]:.0f} / {cached[1]:.0f} / {peer[1]:.0f} "
                f"| {cold[0]:.2f} / {cached[0]:.2f} / {peer[0]:.2f} |",
                flush=True,
            )
    if ratios:
        print(f"\nThe geometric mean of the ratios is {statistics.geometric_mean(ratios):.2f}.")
        print("Peak and start are cold / cached / peer.")


if __name__ == "__main__":
    main()
