"""Runs lists of cases in processes that may fail, crash or hang, so that each of those costs one case."""

import contextlib
import itertools
import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from time import monotonic

OUT_OF_TIME = "the time ran out"


@dataclass
class Outcome:
    log: str = ""
    passed: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    not_run: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def fail(self, name: str, reason: str) -> None:
        self.failed[name] = reason
        self.log += f"FAILED {name}: {reason}\n"

    def add(self, other: "Outcome") -> None:
        self.log += other.log
        self.passed += other.passed
        self.failed |= other.failed
        self.not_run += other.not_run
        self.skipped += other.skipped


@dataclass(frozen=True)
class Limits:
    deadline: float
    # How long a process may print nothing.
    silent_seconds: float = 90


def run_process(command: Sequence[str], limits: Limits) -> tuple[str, str | None]:
    """Its output, and what went wrong if anything did."""
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
        except OSError as error:
            return "", f"cannot start {command[0]}: {error.strerror}"
        try:
            trouble = _watch(process, output.fileno(), limits)
        finally:
            if process.poll() is None:
                # With its children, which would keep the GPU busy.
                os.killpg(process.pid, signal.SIGKILL)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(10)
        output.seek(0)
        return output.read().decode(errors="replace"), trouble


def _watch(process: "subprocess.Popen[bytes]", output: int, limits: Limits) -> str | None:
    size, last_heard = 0, monotonic()
    while monotonic() < limits.deadline:
        with contextlib.suppress(subprocess.TimeoutExpired):
            status = process.wait(0.25)
            if status < 0:
                return signal.strsignal(-status)
            return f"exit status {status}" if status else None
        if os.fstat(output).st_size > size:
            size, last_heard = os.fstat(output).st_size, monotonic()
        if monotonic() - last_heard > limits.silent_seconds:
            return f"no answer in {limits.silent_seconds:g} s"
    return OUT_OF_TIME


def _attempt(command: Sequence[str], names: Sequence[str], limits: Limits) -> tuple[Outcome, str | None]:
    """One process. It also returns what went wrong with that process."""
    log, trouble = run_process([*command, *names], limits)
    lines = log.splitlines()
    passed = list(itertools.takewhile(lambda name: f"passed {name}" in lines, names))
    outcome = Outcome(log, passed, not_run=list(names[len(passed) :]))
    if outcome.not_run and trouble != OUT_OF_TIME:
        name = outcome.not_run.pop(0)
        words = log.rpartition(f"start {name}\n")[2].split()
        outcome.fail(name, f"{trouble or 'it did not run'}: {' '.join(words)[:400]}".rstrip(": "))
    return outcome, trouble


def run_cases(command: Sequence[str], names: Sequence[str], limits: Limits) -> Outcome:
    """`command` takes the names, prints `start NAME` and `passed NAME` for each, and stops at a failure.

    A case has passed only in a process that ended well, because that is how a sanitizer gives its verdict.
    """
    outcome = Outcome()
    while names and monotonic() < limits.deadline:
        attempt, trouble = _attempt(command, names, limits)
        names, attempt.not_run = attempt.not_run, []
        outcome.add(attempt if trouble is None else _confirm(command, attempt, trouble, limits))
    outcome.not_run += names
    return outcome


def _confirm(command: Sequence[str], attempt: Outcome, trouble: str, limits: Limits) -> Outcome:
    """Finds which of the cases that gave right results are the cause of their process's trouble, if any."""
    suspects, outcome = attempt.passed, Outcome(attempt.log, failed=dict(attempt.failed))
    if attempt.failed or trouble == OUT_OF_TIME:
        outcome.add(run_cases(command, suspects, limits))
    elif len(suspects) == 1:
        outcome.fail(suspects[0], f"{trouble}, after a right result")
    else:
        for name in suspects:
            outcome.add(run_cases(command, [name], limits))
        if len(outcome.passed) == len(suspects):
            outcome.fail(" + ".join(suspects), f"{trouble}, but only when they ran together")
    return outcome
