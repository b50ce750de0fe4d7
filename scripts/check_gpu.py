"""Checks and times Tilewright on this machine's GPU. It goes on after a failure, and leaves its logs in a folder."""

import argparse
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from time import monotonic

from case_runner import Limits, Outcome, run_cases, run_process

ROOT = Path(__file__).resolve().parent.parent
CASES = (sys.executable, str(ROOT / "tests" / "gpu" / "cases.py"))
PARTS = ("device", "conformance", "shapes", "models", "sanitizer", "benchmark")
OPENCL_PARTS = ("conformance", "shapes", "models")
# A pipeline has two barriers for each stage, which may be more than the tools expect.
BARRIERS = "--num-cuda-barriers=64"
SANITIZER_TOOLS = {"memcheck": ["--padding=256"], "racecheck": [BARRIERS], "synccheck": [BARRIERS]}
CROWDED_MULTIPROCESSORS = 2
TENSOR_CORES = re.compile("instruction=|tf32")
# The benchmark needs the GPU to itself, so it comes last, and gets what the others leave of the time.
SHARE_BEFORE_BENCHMARK = 0.5
# Starting a process on a GPU takes as long as a few cases.
BATCH_CASES = {"light": 16, "heavy": 1, "functions": 14, "random": 16, "ragged": 12, "crowded": 4, "large": 3}
BATCH_CASES["models"] = 40
# A small case takes a second or two. One fault in a pipeline may hang many, and each then costs this long.
SMALL_CASE_SECONDS = 30
MOST_PROCESSES = 12
SHOWN_FAILURES = 6

Job = Callable[[], Outcome]


@dataclass(frozen=True)
class Settings:
    output: Path
    target: str
    only: re.Pattern[str]
    limits: Limits
    # The target of the `crowded` cases, if there is one.
    crowded_target: str | None = None
    is_rehearsal: bool = False

    @property
    def is_opencl(self) -> bool:
        return self.target.startswith("opencl")


def failed(name: str, reason: str, log: str = "") -> Outcome:
    outcome = Outcome(log)
    outcome.fail(name, reason)
    return outcome


def batches(settings: Settings, group: str, wrapper: Sequence[str] = ()) -> Iterator[Job]:
    target = settings.crowded_target if group == "crowded" else settings.target
    if target is None:
        return
    listing, trouble = run_process([*CASES, group], Limits(monotonic() + 60))
    if trouble:
        yield partial(failed, f"listing the {group} cases", trouble, listing)
        return
    names = list(filter(settings.only.search, listing.splitlines()))
    if settings.is_opencl:
        names = [name for name in names if not TENSOR_CORES.search(name)]
    command = [*wrapper, *CASES, group, f"--target={target}"]
    is_quick = not (wrapper or settings.is_rehearsal or group in ("heavy", "large"))
    limits = replace(settings.limits, silent_seconds=SMALL_CASE_SECONDS) if is_quick else settings.limits
    # Neighbours tend to hang alike, so they go to different processes.
    count = -(-len(names) // BATCH_CASES[group])
    for first in range(count):
        yield partial(run_cases, command, names[first::count], limits)


def conformance_jobs(settings: Settings) -> Iterator[Job]:
    if not settings.is_rehearsal:
        yield from batches(settings, "heavy")
    for group in "light", "functions", "random":
        yield from batches(settings, group)


def shapes_jobs(settings: Settings) -> Iterator[Job]:
    yield from batches(settings, "crowded")
    yield from batches(settings, "ragged")
    if not settings.is_rehearsal:
        yield from batches(settings, "large")


def labelled(tool: str, job: Job) -> Outcome:
    outcome = job()
    return Outcome(
        f"-- {tool}\n{outcome.log}",
        [f"{tool} {name}" for name in outcome.passed],
        {f"{tool} {name}": reason for name, reason in outcome.failed.items()},
        [f"{tool} {name}" for name in outcome.not_run],
    )


def sanitizer_jobs(settings: Settings) -> Iterator[Job]:
    if settings.is_rehearsal:
        return
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    program = shutil.which("compute-sanitizer") or shutil.which(toolkit / "bin" / "compute-sanitizer")
    if not program:
        yield partial(failed, "compute-sanitizer", "it is neither on the PATH nor in the CUDA toolkit")
        return
    # Tilewright reports the driver's errors itself.
    common = ["--error-exitcode=3", "--print-limit=8", "--report-api-errors=no", "--show-backtrace=device"]
    # By default it gives up on a process that has not called CUDA after 10 seconds.
    common += ["--target-processes=application-only", "--launch-timeout=0"]
    for tool, options in SANITIZER_TOOLS.items():
        wrapper = [str(program), f"--tool={tool}", *options, *common]
        for group in "crowded", "ragged":
            yield from (partial(labelled, tool, job) for job in batches(settings, group, wrapper))


def run_device_tests(settings: Settings) -> Outcome:
    tests = ROOT / "tests" / "python" / "test_cuda_device.py"
    options = ["--verbose", "--tb=short", "-rA", "--color=no", "-p", "no:cacheprovider"]
    log, trouble = run_process([sys.executable, "-m", "pytest", *options, str(tests)], settings.limits)
    # The lines of progress, because a process that is ended prints no summary.
    verdicts = re.findall(r"^\S+\.py::(.+?) (PASSED|FAILED|ERROR|SKIPPED)\b", log, re.MULTILINE)
    outcome = Outcome(log, [name for name, verdict in verdicts if verdict == "PASSED"])
    outcome.failed = {name: "see device.log" for name, verdict in verdicts if verdict in ("FAILED", "ERROR")}
    outcome.skipped = [name for name, verdict in verdicts if verdict == "SKIPPED"]
    if trouble and not outcome.failed:
        outcome.failed[tests.name] = trouble
    elif not trouble and not outcome.passed and not settings.is_rehearsal:
        outcome.failed[tests.name] = "every test was skipped"
    return outcome


def device_jobs(settings: Settings) -> Iterator[Job]:
    yield partial(run_device_tests, settings)


def run_benchmark(settings: Settings) -> Outcome:
    results = settings.output / "gpu.json"
    results.unlink(missing_ok=True)
    seconds = max(settings.limits.deadline - monotonic() - 10, 0)
    options = [f"--target={settings.target}", f"--only={settings.only.pattern}", f"--output={settings.output}"]
    options += [f"--limit={seconds}", *["--rounds=1"] * settings.is_rehearsal]
    command = [sys.executable, str(ROOT / "benchmarks" / "compare_gpu.py"), *options]
    log, trouble = run_process(command, replace(settings.limits, silent_seconds=seconds + 10))
    print(log, flush=True)
    outcome = Outcome(log)
    if results.exists():
        run = json.loads(results.read_text())
        outcome.passed = [row["name"] for row in run["rows"]]
        outcome.failed = {failure["name"]: failure["reason"] for failure in run["failures"]}
    if trouble and not outcome.failed:
        outcome.failed["compare_gpu.py"] = ": ".join([trouble, *re.findall(r"^error: (.*)", log, re.MULTILINE)])
    return outcome


def counts(outcome: Outcome) -> str:
    text = f"{len(outcome.passed)} passed, {len(outcome.failed)} failed"
    text += f", {len(outcome.skipped)} skipped" if outcome.skipped else ""
    return f"{text}, {len(outcome.not_run)} not run for lack of time" if outcome.not_run else text


class Record:
    """Saves each part as it ends, so that a run which is cut short leaves what it found."""

    def __init__(self, settings: Settings, device: object) -> None:
        self.outcomes: dict[str, Outcome] = {}
        self._settings, self._device, self._start = settings, device, monotonic()

    def add(self, part: str, outcome: Outcome) -> None:
        self.outcomes[part] = outcome
        parts = {
            name: {"passed": each.passed, "failed": each.failed, "skipped": each.skipped, "not_run": each.not_run}
            for name, each in self.outcomes.items()
        }
        summary = {"version": 1, "target": self._settings.target, "devices": self._device, "parts": parts}
        (self._settings.output / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
        (self._settings.output / f"{part}.log").write_text(outcome.log, encoding="utf-8")
        print(f"After {monotonic() - self._start:.0f} s, {part}: {counts(outcome)}", flush=True)

    def show(self) -> None:
        print()
        for part, outcome in self.outcomes.items():
            print(f"{part}: {counts(outcome)}")
            for name, reason in list(outcome.failed.items())[:SHOWN_FAILURES]:
                print(f"  {name}: {' '.join(reason.split())}"[:240])
        if self._settings.is_rehearsal:
            print("This was a rehearsal: no GPU was used, and compute-sanitizer and the larger cases were left out.")
        print(f"The logs are in {self._settings.output}")


def run_checks(parts: Sequence[str], settings: Settings, processes: int, record: Record) -> None:
    jobs: dict[str, Callable[[Settings], Iterator[Job]]] = {
        "device": device_jobs,
        "conformance": conformance_jobs,
        "shapes": shapes_jobs,
        "models": partial(batches, group="models"),
        "sanitizer": sanitizer_jobs,
    }
    with ThreadPoolExecutor(processes) as pool:
        started = {part: [pool.submit(job) for job in jobs[part](settings)] for part in parts}
        for part, futures in started.items():
            outcome = Outcome()
            for future in futures:
                outcome.add(future.result())
            record.add(part, outcome)


def find_devices(target: str) -> object:
    """Ends the run at once where nothing could work."""
    command = [sys.executable, "-m", "tilewright"]
    limits = Limits(monotonic() + 60)
    example = [str(ROOT / "examples" / "matmul.tw"), "--size=M=8,N=8,K=8", f"--target={target}"]
    for arguments in (["check", *example], ["devices", "--json"]):
        output, trouble = run_process([*command, *arguments], limits)
        if trouble and ("error[device]" in output or "error[" not in output):
            sys.exit(f"Tilewright cannot use '{target}' ({trouble}):\n{output}")
    return output if trouble else json.loads(output)["devices"]


def is_gpu(target: str, devices: object) -> bool:
    if target.startswith("opencl"):
        name = "opencl" if target == "opencl:0" else target
        return isinstance(devices, list) and any(each["target"] == name and each["type"] == "gpu" for each in devices)
    return target.startswith("cuda") and not target.endswith("+sim")


def describe_crowded(target: str, devices: object, folder: Path) -> str | None:
    """A target file for the same GPU with few multiprocessors, so that small products get the tiles of large ones."""
    name = "cuda" if target == "cuda:0" else target
    for device in devices if isinstance(devices, list) else []:
        if device["kind"] == "cuda" and device["target"] == name:
            (folder / "crowded.json").write_text(json.dumps(device | {"multiprocessors": CROWDED_MULTIPROCESSORS}))
            return str(folder / "crowded.json")
    return None


def part_list(text: str) -> list[str]:
    if unknown := [part for part in text.split(",") if part not in PARTS]:
        raise argparse.ArgumentTypeError(f"there is no part '{unknown[0]}'; the parts are {','.join(PARTS)}")
    return [part for part in PARTS if part in text.split(",")]


def positive(text: str) -> int:
    if not text.isdigit() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive whole number")
    return int(text)


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"'{text}' is not a regular expression: {error}") from None


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    processes = min(len(os.sched_getaffinity(0)), MOST_PROCESSES)
    add("output", type=Path, help="a folder for the logs and the JSON")
    add("--parts", type=part_list, default=PARTS, metavar="PART,...", help=f"default: {','.join(PARTS)}")
    add("--only", type=pattern, default="", metavar="REGEX", help="cases and benchmark rows whose name has a match")
    add("--target", default="cuda", help="default: cuda; a simulated one rehearses on small shapes")
    add("--limit", type=positive, default=560, metavar="S", help="seconds for the whole run; default: 560")
    add("--jobs", type=positive, default=processes, metavar="N", help=f"checks at one time; default: {processes}")
    return parser.parse_args()


def main() -> int:
    options, start = parse_options(), monotonic()
    try:
        options.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        sys.exit(f"cannot make the folder {options.output}: {error.strerror}")
    settings = Settings(options.output.resolve(), options.target, options.only, Limits(start + options.limit))
    if settings.is_opencl:
        options.parts = [part for part in options.parts if part in OPENCL_PARTS]
    checks = [part for part in options.parts if part != "benchmark"]
    share = SHARE_BEFORE_BENCHMARK if "benchmark" in options.parts else 1
    with tempfile.TemporaryDirectory(prefix="tilewright-check-") as home:
        os.environ.setdefault("TILEWRIGHT_HOME", home)
        os.environ.update(PYTHONUNBUFFERED="1", PYTHONFAULTHANDLER="1", OPENBLAS_NUM_THREADS="2")
        devices = find_devices(options.target)
        settings = replace(settings, crowded_target=describe_crowded(options.target, devices, Path(home)))
        settings = replace(settings, is_rehearsal=not is_gpu(options.target, devices))
        record = Record(settings, devices)
        run_checks(checks, replace(settings, limits=Limits(start + share * options.limit)), options.jobs, record)
        if "benchmark" in options.parts:
            record.add("benchmark", run_benchmark(settings))
    record.show()
    outcomes = record.outcomes.values()
    return (
        1 if any(each.failed or each.not_run for each in outcomes) or not any(each.passed for each in outcomes) else 0
    )


if __name__ == "__main__":
    sys.exit(main())
