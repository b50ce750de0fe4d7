"""Whatever befalls a trial, a worker or the tuner, nothing that was recorded is lost."""

import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from tuning import KERNEL, TUNE, exported, faulty_worker, report_of, start, wait_until, winners, workshop  # noqa: F401

GRID = *TUNE, "--strategy", "grid"
ENDLESS = "tune", *KERNEL, "--budget", "10m"


def descendants(process):
    tasks = Path(f"/proc/{process}/task").glob("*/children")
    children = [int(child) for task in tasks for child in task.read_text().split()]
    return children + [each for child in children for each in descendants(child)]


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_each_fault_costs_one_trial_and_is_counted_under_its_code(command):
    worker = faulty_worker(command, crash=[2], hang=[4], wrong=[6])
    text = command.run(*GRID, *worker, "--timeout", "4s").stdout.decode()
    assert re.search(r"trials +9 in .*\n +failed +1 crash, 1 mismatch, 1 timeout\n", text), text
    assert "C[32, 29] is wrong" in text
    assert sorted(record["outcome"] for record in exported(command)) == ["crash", "mismatch", *["ok"] * 6, "timeout"]
    # The crash and the hang may have been the worker's doing, so those two get another chance.
    again = report_of(command, *GRID)
    assert (again["resumed"], again["trials"], again["failures"]) == (7, 2, {})


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        ("idle", "mismatch"),
        ("unset", "mismatch"),
        ("spoils_input", "crash"),
        ("strays", "crash"),
        ("strays_zero", "crash"),
    ],
)
def test_code_that_misbehaves_cannot_win_or_spoil_later_trials(fault, code, command):
    report = report_of(command, *GRID, *faulty_worker(command, **{fault: [2]}), "--trials", "4")
    assert [trial["outcome"] for trial in report["history"]] == ["ok", code, "ok", "ok"]


def test_a_wrong_recurrence_is_caught_though_its_bounds_are_wide(command):
    Path("f.tw").write_text("""kernel f(inout X: f32[N]) {
      for 2 <= i < N { X[i] = 1.9 * X[i - 1] - 0.95 * X[i - 2] + 0.1 * X[i] }
    }""")
    Path("template").write_text("choose turns from 1 2 3\nunroll i by $turns\n")
    options = "f.tw", "--size", "N=2100", "--schedule", "template", "--strategy", "grid"
    report = report_of(command, "tune", *options, *faulty_worker(command, drifts=[2]))
    assert [trial["outcome"] for trial in report["history"]] == ["ok", "mismatch", "ok"]


def test_a_worker_that_fails_to_start_once_is_started_again(command):
    worker = shlex.join(["sh", "-c", 'echo >> starts; [ "$(wc -l < starts)" != 2 ] && exec "$0" "$@"'])
    report = report_of(command, *GRID, "--worker", f"{worker} {faulty_worker(command, crash=[2])[1]}", "--trials", "4")
    assert [trial["outcome"] for trial in report["history"]] == ["ok", "crash", "ok", "ok"]


def test_a_slow_candidate_is_a_measurement_and_not_a_timeout(command):
    report = report_of(command, *GRID, *faulty_worker(command, slow=[2]), "--trials", "3", "--timeout", "5m")
    assert ([trial["outcome"] for trial in report["history"]], report["failures"]) == (["ok", "cut", "ok"], {})
    assert report["history"][1]["seconds"] > 8 * report["default_seconds"]


def test_if_all_fail_it_says_why_and_keeps_the_default(command):
    default = command.schedule(*TUNE[1:])
    report = report_of(command, *GRID, *faulty_worker(command, wrong="all"), "--trials", "3")
    assert (report["failures"], report["best_seconds"]) == ({"mismatch": 3}, report["default_seconds"])
    assert "is wrong" in report["reasons"]["mismatch"]
    assert command.schedule(*TUNE[1:]) == default


def test_a_hang_cannot_outlast_the_budget(command):
    report = report_of(command, *GRID, *faulty_worker(command, hang=[2]), "--budget", "4s", "--timeout", "1h")
    assert (report["trials"] <= 1, report["seconds"] < 60) == (True, True)


@pytest.mark.parametrize(
    ("name", "sent", "code"),
    [("worker", signal.SIGKILL, "crash"), ("worker", signal.SIGSTOP, "timeout"), ("compiler", signal.SIGKILL, "crash")],
)
def test_a_killed_or_stopped_child_costs_one_trial(name, sent, code, command):
    tuner = start(command, *ENDLESS, "--timeout", "1s")
    wait_until(lambda: exported(command))
    for child in descendants(tuner.pid):
        if Path(f"/proc/{child}/cmdline").read_text().endswith(f"{name}\0"):
            os.kill(child, sent)
            break
    wait_until(lambda: any(record["outcome"] == code for record in exported(command)))
    count = len(exported(command))
    wait_until(lambda: len(exported(command)) > count + 2)
    tuner.send_signal(signal.SIGINT)
    report = json.loads(tuner.communicate()[0])
    assert (tuner.returncode, report["interrupted"], report["failures"][code]) == (0, True, 1)
    assert command.schedule(*KERNEL) == report["schedule"]
    assert len(winners(command)) == 1


@pytest.mark.parametrize("is_remote", [False, True], ids=["its own worker", "a hung one behind a transport"])
def test_no_worker_outlives_a_killed_tuner_and_the_search_resumes(is_remote, command):
    tuner = start(command, *GRID, *faulty_worker(command, hang=[5])) if is_remote else start(command, *ENDLESS)
    wait_until(lambda: Path("sent-hang").exists() if is_remote else exported(command))
    children = descendants(tuner.pid)
    seen = exported(command)
    tuner.kill()
    tuner.communicate()
    assert len(children) >= 2
    wait_until(lambda: not any(map(is_running, children)), 10)
    kept = exported(command)
    assert {record["choice"] for record in seen} <= {record["choice"] for record in kept}
    report = report_of(command, *(GRID if is_remote else ENDLESS), "--trials", "2")
    assert (report["resumed"], report["trials"]) == (len(kept), 2)


FULL_DISK = r"""
#define _GNU_SOURCE
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>
ssize_t pwrite64(int file, const void* bytes, size_t count, off64_t offset) {
  if (access("full", F_OK) != 0) return syscall(SYS_pwrite64, file, bytes, count, offset);
  errno = ENOSPC;
  return -1;
}
"""


@pytest.mark.parametrize("is_emptied", [True, False], ids=["for a while", "to the end"])
def test_a_full_disk_loses_nothing_and_the_search_goes_on(is_emptied, command, monkeypatch):
    subprocess.run(["cc", "-shared", "-fPIC", "-o", "disk.so", "-x", "c", "-"], input=FULL_DISK.encode(), check=True)
    with monkeypatch.context() as patch:
        patch.setenv("LD_PRELOAD", f"{os.environ.get('LD_PRELOAD', '')} {Path('disk.so').absolute()}")
        tuner = start(command, *ENDLESS)
        wait_until(lambda: exported(command))
        Path("full").touch()
        while b"the disk is full" not in (line := tuner.stderr.readline()):
            assert line
        assert "the disk is full" in command.error(*ENDLESS, "--records", "other")["message"]
    before = exported(command)
    if is_emptied:
        Path("full").unlink()
    tuner.send_signal(signal.SIGINT)
    report = json.loads(tuner.communicate()[0])
    assert (report["recorded"], report["trials"] > len(before)) == (is_emptied, True)
    assert len(exported(command)) == (report["trials"] if is_emptied else len(before))


def test_a_lost_worker_loses_only_its_trial(command):
    """The second can start only once, and its input ends in the middle of the search."""
    worker = shlex.join([str(command.path), "worker"])
    doomed = f"mkdir once && echo $$ > once/pid && exec {worker}"
    tuner = start(command, *ENDLESS, "--worker", f"echo 'Welcome!'; exec {worker}", "--worker", doomed)
    wait_until(lambda: len(exported(command)) > 4)
    os.kill(int(Path("once/pid").read_text()), signal.SIGKILL)
    while b"cannot use the worker `mkdir" not in (line := tuner.stderr.readline()):
        assert line
    count = len(exported(command))
    wait_until(lambda: len(exported(command)) > count + 2)
    tuner.send_signal(signal.SIGINT)
    assert json.loads(tuner.communicate()[0])["failures"] == {"crash": 1}


@pytest.mark.parametrize(
    ("worker", "code", "words"),
    [
        ("no-such-program", "device", "not found"),
        ("echo 'Permission denied' >&2; exit 255", "device", "status 255: Permission denied"),
        ("printf 'tilewright-worker 1\\n2'; cat >/dev/null", "unsupported", "version 2"),
        ("printf 'tilewright-worker 1\\n1nonsense here\\n'; cat >/dev/null", "io", "protocol"),
        ("yes", "io", "no greeting"),
    ],
)
def test_a_command_that_is_no_worker_gets_a_clear_error(worker, code, words, command):
    error = command.error(*TUNE, "--worker", worker)
    assert (error["code"], words in error["message"]) == (code, True), error
