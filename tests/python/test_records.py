"""The records: what they are keyed on, who uses them, and how they are shared and kept safe."""

import contextlib
import json
import pickle
import random
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tuning import KERNEL, MATMUL, TUNE, exported, report_of, start, winners, workshop  # noqa: F401

import tilewright as tw

DATABASE = Path("home/records.sqlite")
STORED = Path(__file__).parents[1] / "stored"
RENAMED = "kernel product(L: f32[64, 64], R: f32[64, 64]) -> P { P[y, x] = sum[z](L[y, z] * R[z, x]) }  # the same"
STEPS = "vectorize C.j by 4\nunroll C.i by 3\n"


def lines_of(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture
def winner(command):
    """Plants a winner for KERNEL, with any changes."""
    report_of(command, "tune", *KERNEL, "--trials", "1", "--records", "first")
    (record,) = winners(command, "--records", "first")

    def plant(**changes):
        planted = record | {"space": "template 1", "choice": "rows=3", "schedule": STEPS, "speedup": 1.5} | changes
        command.run("records", "import", input=lines_of([planted]).encode())

    return plant


def test_the_key_is_the_computation_and_the_device(command, winner):
    winner()
    assert command.schedule(*KERNEL) == STEPS
    assert command.json("run", *KERNEL, "--verify", "--precision", "tf32")["tuned"]
    Path("cpu.json").write_text(json.dumps(command.json("devices")["devices"][0]))
    assert command.schedule(*KERNEL, "--target", "cpu.json") == STEPS
    for options in [("--threads", "2"), ("--threads", "1", "--target", "cpu:x86-64")]:
        assert not command.json("check", *KERNEL[:3], *options)["tuned"]
    for old, new in [("f32", "f64"), ("*", "+"), ("B[k, j]", "B[j, k]"), ("sum", "max")]:
        Path("matmul.tw").write_text(MATMUL.replace(old, new))
        assert not command.json("check", *KERNEL)["tuned"]


def test_names_do_not_matter(command, winner):
    Path("renamed.tw").write_text(RENAMED)
    renamed = "renamed.tw", "--threads", "1"
    winner()
    assert command.schedule(*renamed).endswith(STEPS)
    assert command.json("run", *renamed, "--verify")["verified"]
    winner(space="automatic", choice="op1.depth_unroll=200%", speedup=2)
    assert "unroll P.z by 8" in command.schedule(*renamed)
    assert report_of(command, "tune", *renamed, "--trials", "1")["resumed"] == 1


def test_a_near_shape_s_record_serves_where_it_fits(command, winner):
    def at(sizes):
        return command.schedule("matmul.tw", "--size", sizes, "--threads", "1")

    winner(schedule="unfuse C.i by 8 as outer\n")
    assert at("M=72,N=100,K=33") == "unfuse C.i by 8 as outer\n"
    assert "outer" not in at("M=73,N=100,K=33")
    assert "outer" not in at("M=64,N=64,K=129")


def test_a_schedule_without_holes_is_followed(command, winner):
    winner()
    Path("plain").write_text("unroll C.j by 2\n")
    assert command.schedule(*KERNEL, "--schedule", "plain") == "unroll C.j by 2\n"


@pytest.mark.parametrize(
    "changes", [{"schedule": "parallel C.k"}, {"schedule": "twist C.i"}, {"names": "a; b"}], ids=str
)
def test_an_unusable_record_is_skipped_with_a_warning(changes, command, winner):
    winner(**changes)
    run = report_of(command, "run", *KERNEL, "--verify")
    assert (run["verified"], run["tuned"], run["stderr"].count("warning: skipping a record")) == (True, False, 1)
    ones = np.ones((64, 64), np.float32)
    with pytest.warns(RuntimeWarning, match="skipping a record"):
        assert tw.compile(MATMUL, threads=1)(ones, ones).min() == 64


def test_a_pickled_kernel_keeps_its_file(command):
    kernel = pickle.loads(pickle.dumps(tw.compile(MATMUL, records=Path("own"))))
    kernel.tune(*np.ones((2, 8, 8), np.float32), trials=1, progress=False)
    assert (len(exported(command, "--records", "own")), DATABASE.exists()) == (1, False)


@pytest.mark.slow
def test_exports_are_sorted_and_merge_in_any_order(command):
    for seed in "12":
        report_of(command, *TUNE, "--strategy", "random", "--trials", "5", "--seed", seed, "--records", seed)
    first, second = (command.text("records", "export", "--records", seed) for seed in "12")
    assert first.splitlines() == sorted(first.splitlines())
    shuffled = random.Random(0).sample((first + second).splitlines(True), (first + second).count("\n"))
    merged = set()
    for name, texts in {"a": [first, second], "b": [second, first, second], "c": ["".join(shuffled)]}.items():
        for text in texts:
            command.run("records", "import", "--records", name, input=text.encode())
        merged.add(command.text("records", "export", "--records", name))
    for seed in "21":
        command.run("records", "export", "shared.jsonl", "--records", seed)
    assert merged == {Path("shared.jsonl").read_text()}
    assert command.json("records", "import", "shared.jsonl", "--records", "a")["imported"] == 0
    (search,) = command.json("records", "list", "--records", "a")["records"]
    assert (search["kernel"], search["trials"]) == (
        "matmul(f32[64, 64], f32[64, 64])",
        len(exported(command, "--records", "a")),
    )
    assert command.schedule(*TUNE[1:], "--records", "a") == search["schedule"]


@pytest.mark.slow
def test_an_old_export_does_not_bring_back_a_deposed_winner(command):
    report_of(command, *TUNE, "--strategy", "grid", "--trials", "1")
    command.run("records", "export", "old.jsonl")
    best = report_of(command, *TUNE)["schedule"]
    command.run("records", "import", "old.jsonl")
    assert [record["schedule"] for record in winners(command)] == [best]


@pytest.mark.slow
def test_a_later_trial_of_a_winner_does_not_depose_it(command):
    best = report_of(command, *TUNE)["schedule"]
    (winner,) = winners(command)
    trial = winner | {"speedup": 0, "judged": 0, "time": winner["time"] + 10**9}
    command.run("records", "import", input=lines_of([trial]).encode())
    assert command.schedule(*TUNE[1:]) == best


@pytest.mark.slow
def test_an_export_of_the_best_deposes_the_winner_in_an_older_one(command):
    report_of(command, *TUNE, "--strategy", "grid", "--trials", "1")
    old = command.text("records", "export", "--best")
    best = report_of(command, *TUNE)["schedule"]
    new = command.text("records", "export", "--best")
    for name, text in {"a": old + new, "b": new + old}.items():
        command.run("records", "import", "--records", name, input=text.encode())
        assert [record["schedule"] for record in winners(command, "--records", name)] == [best]


@pytest.mark.slow
def test_searches_of_one_problem_at_once_leave_a_winner(command):
    tuners = [start(command, *TUNE, "--strategy", "random", "--seed", seed) for seed in "123"]
    found = {json.loads(tuner.communicate()[0])["schedule"] for tuner in tuners}
    assert command.schedule(*TUNE[1:]) in found


def test_a_template_s_winner_that_is_no_longer_faster_stops_serving(command, winner):
    winner(schedule="unroll C.i by 2\n", speedup=9)
    report = report_of(command, "tune", *KERNEL, "--trials", "1")
    assert command.schedule(*KERNEL) == report["schedule"]


def test_a_call_goes_on_without_a_file_that_stays_locked(command, winner):
    winner()
    with contextlib.closing(sqlite3.connect(DATABASE)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        run = report_of(command, "run", *KERNEL, "--verify")
    assert (run["verified"], run["tuned"], "going on without them" in run["stderr"]) == (True, False, True)


def test_a_size_that_no_tensor_has_counts_in_the_distance_of_shapes(command):
    Path("f.tw").write_text("kernel f(X: f32[N], R: size) -> Y { Y[i] = sum[r < R](X[i] * f32(r)) }")
    report_of(command, "tune", "f.tw", "--size", "N=64,R=8", "--trials", "1")
    assert [command.json("check", "f.tw", "--size", f"N=64,R={r}")["tuned"] for r in (9, 900)] == [True, False]


def test_import_skips_bad_lines_and_export_does_not_overwrite_them(command):
    good = json.loads((STORED / "records-1.jsonl").read_text().splitlines()[0])
    bad = [good | {"version": 2}, good | {"seconds": "1"}, good | {"speedup": -1}, [[[[[good]]]]]]
    text = "<<<<<<< ours\n" + lines_of([good, *bad]) + "\n"
    Path("mixed.jsonl").write_text(text)
    report = report_of(command, "records", "import", "mixed.jsonl")
    assert (report["imported"], report["skipped"]) == (1, 5)
    assert "mixed.jsonl:3: its version is 2" in report["stderr"]
    assert command.error("records", "export", "mixed.jsonl")["code"] == "io"
    assert Path("mixed.jsonl").read_text() == text
    assert command.error("records", "import", "matmul.tw")["code"] == "io"
    assert "records import" in command.error("records", "list", "--records", "mixed.jsonl")["hint"]


def run_sql(statement):
    with contextlib.closing(sqlite3.connect(DATABASE)) as connection, connection:
        connection.execute(statement)


DAMAGE = {
    "newer": lambda: run_sql("PRAGMA user_version = 2"),
    "another program's": lambda: run_sql("PRAGMA application_id = 7"),
    "cut": lambda: DATABASE.write_bytes(DATABASE.read_bytes()[:5000]),
    "scribbled": lambda: DATABASE.write_bytes(DATABASE.read_bytes()[:4096].ljust(DATABASE.stat().st_size, b"\xff")),
    "one byte": lambda: DATABASE.write_bytes(b"x"),
    "text": lambda: DATABASE.write_bytes(b"some notes\n" * 99),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_newer_or_damaged_file_is_never_written(damage, command):
    shutil.copy(STORED / "records-1.sqlite", DATABASE)
    DAMAGE[damage]()
    before = DATABASE.read_bytes()
    for request in [TUNE, ("records", "import", STORED / "records-1.jsonl"), ("records", "list")]:
        assert command.error(*request)["code"] == "io"
    run = report_of(command, "run", *KERNEL, "--verify")
    assert (run["verified"], "going on without them" in run["stderr"]) == (True, True)
    assert DATABASE.read_bytes() == before


@pytest.mark.slow
def test_many_processes_share_one_file(command):
    tuners = [start(command, "tune", "matmul.tw", "--size", f"M={m},N=32,K=32", *TUNE[4:]) for m in range(8, 13)]
    reports = [json.loads(tuner.communicate()[0]) for tuner in tuners]
    assert [(report["trials"], report["recorded"]) for report in reports] == [(9, True)] * 5
    assert (len(exported(command)), len(winners(command))) == (45, 5)


def test_the_default_file_is_in_the_data_folder(command, monkeypatch):
    monkeypatch.delenv("TILEWRIGHT_HOME")
    monkeypatch.setenv("XDG_DATA_HOME", str(Path("data").absolute()))
    assert command.json("records", "list") == {"records": []}
    assert not Path("data").exists()
    command.run("records", "import", STORED / "records-1.jsonl")
    assert Path("data/tilewright/records.sqlite").exists()


def test_a_list_counts_failures_by_code_as_tune_does(command, winner):
    for rows, outcome in enumerate(["crash", "timeout", "crash", "ok"]):
        winner(choice=f"rows={rows}", outcome=outcome, speedup=0)
    (search,) = command.json("records", "list")["records"]
    assert (search["trials"], search["failures"]) == (4, {"crash": 2, "timeout": 1})
    assert "4 trials, 3 failed" in command.text("records", "list")


def test_version_1_opens_whole_and_still_applies(command):
    """The files are for the described target `cpu:x86-64`, and must never be written again."""
    shutil.copy(STORED / "records-1.sqlite", DATABASE)
    lines = (STORED / "records-1.jsonl").read_text()
    assert command.text("records", "export") == lines
    command.run("records", "import", STORED / "records-1.jsonl", "--records", "imported")
    assert command.text("records", "export", "--records", "imported") == lines
    assert len(winners(command)) == 3
    for record in winners(command):
        name = record["kernel"].partition("(")[0]
        options = STORED / "records-1.tw", "--kernel", name, "--target", "cpu:x86-64", "--threads", "2"
        assert command.json("check", *options)["tuned"]
        # A winner with no choice is the automatic schedule, which each release writes anew.
        assert not record["choice"] or command.schedule(*options) == record["schedule"]


def test_a_forked_child_reads_the_records(command, winner):
    winner(schedule="twist C.i")
    script = f"""
import os, numpy as np, tilewright as tw
kernel = tw.compile({MATMUL!r}, threads=1)
kernel(*np.ones((2, 65, 65), np.float32))
if os.fork() == 0:
    kernel(*np.ones((2, 64, 64), np.float32))
    os._exit(0)
os.wait()
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True, stderr=subprocess.STDOUT)
    assert output.count("skipping a record") == 1
