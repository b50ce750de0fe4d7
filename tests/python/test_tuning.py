"""The search: its strategies, its report, and every kind of target and kernel."""

import os
import pty
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from gpu_kernels import refusal
from known_kernels import Problem
from opencl_gpus import describe_gpu
from tuning import KERNEL, MATMUL, TEMPLATE, TUNE, exported, report_of, winners, workshop  # noqa: F401

import tilewright as tw

A, B = np.random.default_rng(0).integers(-4, 4, (2, 64, 64)).astype(np.float32)


def choices(report):
    return [(trial["choice"]["lanes"], trial["choice"]["rows"]) for trial in report["history"]]


def test_grid_tries_every_choice_and_later_calls_use_the_best(command):
    report = report_of(command, *TUNE, "--strategy", "grid", "--plot", "plot.svg")
    assert (report["space"], report["trials"], report["failures"]) == (9, 9, {})
    assert len(set(choices(report))) == 9
    assert report["choice"]["lanes"] != "1"
    assert report["best_seconds"] < report["default_seconds"]
    assert command.schedule(*TUNE[1:]) == report["schedule"]
    run = command.json("run", *TUNE[1:], "--verify")
    assert (run["tuned"], run["verified"]) == (True, True)
    assert len(ElementTree.parse("plot.svg").findall("{*}circle")) == 9


def test_a_template_that_loses_to_the_automatic_schedule_serves_no_other_call(command):
    automatic = command.schedule(*KERNEL)
    Path("template").write_text("choose rows from 1 2\nunroll C.i by $rows\n")
    report = report_of(command, *TUNE)
    assert report["automatic_seconds"] < report["best_seconds"]
    assert command.schedule(*KERNEL) == automatic


def test_random_follows_its_seed_and_resumes_without_repeats(command):
    def tried(records, seed, trials):
        options = "--strategy", "random", "--records", records, "--seed", seed, "--trials", trials
        return report_of(command, *TUNE, *options)

    whole = choices(tried("whole", "1", "9"))
    assert set(choices(tried("parts", "1", "4"))) == set(whole[:4])
    assert choices(tried("other", "2", "9")) != whole
    rest = tried("parts", "1", "100")
    assert rest["resumed"] + rest["trials"] == 9
    assert set(choices(rest)) <= set(whole[4:])
    assert tried("parts", "1", "100")["trials"] == 0


def test_guided_starts_from_the_default_and_from_a_similar_shape_s_winner(command):
    first = report_of(command, *TUNE)
    assert choices(first)[0] == ("1", "1")
    other = report_of(command, "tune", "matmul.tw", "--size", "M=200,N=64,K=16", *TUNE[4:], "--trials", "2")
    assert [trial["choice"] for trial in other["history"]][1] == first["choice"]


def test_guided_prunes_what_other_strategies_count_as_failures(command):
    Path("template").write_text("choose lanes from 8 3 5\nvectorize C.j by $lanes\n")
    guided = report_of(command, *TUNE)
    assert (guided["trials"], guided["pruned"], guided["failures"]) == (1, 2, {})
    assert "a vector cannot have" in guided["reasons"]["schedule"]
    assert report_of(command, *TUNE, "--strategy", "grid", "--records", "grid")["failures"] == {"schedule": 2}


def test_if_every_choice_is_refused_it_says_why_and_keeps_the_automatic_schedule(command):
    automatic = command.schedule(*KERNEL)
    Path("template").write_text("choose lanes from 3 5\nvectorize C.j by $lanes\n")
    text = command.run(*TUNE).stdout.decode()
    assert re.search(r"schedule: a vector cannot have.*the default, as every other choice failed", text, re.DOTALL), (
        text
    )
    assert command.schedule(*KERNEL) == automatic


def test_a_template_whose_default_is_refused_still_gets_a_winner(command):
    Path("template").write_text("choose lanes from 3 1\nvectorize C.j by $lanes\n")
    report = report_of(command, *TUNE)
    assert (report["choice"], "the default fails" in report["stderr"]) == ({"lanes": "1"}, True)
    assert command.schedule(*TUNE[1:]) == report["schedule"]


@pytest.mark.parametrize(
    "result", ["sum[i](X[i])", "sum[i](X[i]) > 0", "sum[i](X[i] * X[i]) - sum[i < N](X[N - 1 - i] * X[N - 1 - i]) + 1"]
)
def test_a_sum_that_cancels_is_not_taken_for_a_wrong_one(result):
    half = np.random.default_rng(0).standard_normal(50_000, np.float32)
    kernel = tw.compile(f"kernel f(X: f32[N]) -> S {{ S = {result} }}", threads=2)
    tuning = kernel.tune(np.concatenate([half, -half]), trials=4, strategy="random", progress=False)
    assert tuning.failures == {}, tuning


def test_a_size_may_have_an_option_s_name():
    kernel = tw.compile("kernel f(X: f32[N], seed: size) -> Y { Y[i < seed] = sum[k](X[k]) + f32(i) }")
    assert kernel.tune(A[0], sizes={"seed": 5}, seed=1, trials=1, progress=False).trials == 1


@pytest.mark.parametrize(
    "ending",
    [
        "threading.Thread(target=multiply, daemon=True).start(); kernel.tune(a, a, trials=3)",
        "threading.Thread(target=kernel.tune, args=(a, a), daemon=True).start(); time.sleep(1)",
    ],
    ids=["while another thread is in BLAS", "on a thread that Python's exit ends"],
)
def test_tuning_beside_other_threads(ending):
    script = f"""
import threading, time, numpy as np, tilewright as tw
kernel, a = tw.compile({MATMUL!r}), np.ones((200, 200), np.float32)
def multiply():
    while True: a @ a
{ending}
print("ended", flush=True)
"""
    # OpenBLAS itself may hang at exit while a thread is in it.
    script += "import os; os._exit(0)" if "multiply" in ending else ""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, timeout=120) == b"ended\n"


RECIPES = [
    "matmul M=87,K=301,N=95",
    "matmul M=5,K=700,N=333",
    "dense_gelu M=79,K=81,N=95 f16",
    "batch_matmul L=5,M=43,K=59,N=54",
    "conv2d N=1,IH=19,IW=21,C=9,R=3,S=3,F=21,STRIDE=1,PAD=1",
    "depthwise N=1,IH=31,IW=29,C=20,R=3,S=3,STRIDE=1,PAD=1",
    "softmax M=145,N=301",
    "add_layernorm M=137,N=517",
    "transpose M=503,N=390",
    "scatter_add N=600,C=135,U=567",
    "attention B=1,H=3,S=137,D=12,CAUSAL=1",
    "min_plus M=79,K=81,N=77",
]


@pytest.mark.parametrize("text", RECIPES)
def test_any_choice_of_the_recipes_holes_gives_the_right_answer(text):
    problem = Problem(text)
    kernel = tw.load(problem.path, kernel=problem.kernel, threads=2)
    arguments = problem.arguments(fractions=True)
    tuning = kernel.tune(*arguments, **problem.size_arguments, trials=6, strategy="random", progress=False)
    assert (tuning.trials, tuning.failures) == (6, {}), tuning
    problem.check(threads=2)


@pytest.mark.parametrize(
    ("target", "text"),
    [
        ("opencl", "matmul M=35,K=37,N=29"),
        ("opencl-gpu", "matmul M=35,K=37,N=29"),
        ("opencl-gpu", "softmax M=45,N=301"),
        ("cuda:sm_80+sim", "matmul M=40,K=64,N=48 f16"),
        ("cpu:x86-64-v2", "softmax M=45,N=301"),
    ],
)
def test_other_targets(target, text, command, tmp_path):
    options = *Problem(text).options, "--target", describe_gpu(tmp_path) if target == "opencl-gpu" else target
    report = report_of(command, "tune", *options, "--trials", "3")
    assert (report["trials"], report["failures"]) == (3, {}), report["reasons"]
    assert command.schedule(*options) == report["schedule"]
    run = command.json("run", *options, "--verify")
    assert (run["tuned"], run["verified"]) == (True, True)


def test_a_tile_stays_as_it_was_given(command, tmp_path):
    options = *KERNEL, "--target", describe_gpu(tmp_path), "--tile", "block=32x32x8"
    report = report_of(command, "tune", *options, "--trials", "3")
    assert report["failures"] == {}
    assert command.json("check", *options)["launches"][0]["tile"].startswith("block=32x32x8,")


SWEEPS = """kernel f(inout A: f64[M, N], inout B: f64[M, N], weight: f64, STEPS: size) -> Total {
  for t < STEPS {
    for 1 <= i < M - 1, 1 <= j < N - 1 { B[i, j] = weight * (A[i, j - 1] + A[i, j + 1] + A[i - 1, j] + A[i + 1, j]) }
    for 1 <= i < M - 1, 1 <= j < N - 1 { A[i, j] = weight * (B[i, j - 1] + B[i, j + 1] + B[i - 1, j] + B[i + 1, j]) }
  }
  Total = sum[i, j](A[i, j])
}"""


@pytest.mark.parametrize("steps", [2, 300], ids=["held to the maths", "too long for that"])
def test_the_caller_s_data_stays_as_it_is_whatever_its_strides(steps):
    whole = np.random.default_rng(0).random((2, 90, 160))
    before = whole.copy()
    kernel = tw.compile(SWEEPS, threads=2)
    tuning = kernel.tune(whole[0, ::-1, ::2], whole[1, :, :80], 0.25, STEPS=steps, trials=4, progress=False)
    assert (tuning.trials, tuning.failures) == (4, {}), tuning
    np.testing.assert_array_equal(whole, before)


def test_a_kernel_that_has_been_called_takes_up_its_new_schedule():
    """The order of a float sum shows which schedule ran."""
    source = "kernel total(X: f32[N]) -> S { S = sum[i](X[i]) }"
    kernel = tw.compile(source, schedule="choose lanes from 1 16\nvectorize S.i by $lanes")
    x = np.random.default_rng(0).random(4000, np.float32)
    first = kernel(x)
    tuning = kernel.tune(x, progress=False)
    assert tuning.choice == {"lanes": "16"}
    assert first != kernel(x) == tw.compile(source, schedule=tuning.schedule)(x)


def test_a_jit_function_is_tuned():
    @tw.jit(records="own")
    def scale(x, factor):
        for i in range(len(x)):
            x[i] *= factor

    x = np.ones(5000, np.float32)
    assert scale.tune(x, 2.0, trials=2, progress=False).trials == 2
    scale(x, 3.0)
    assert (set(x), Path("own").exists()) == ({3}, True)


def test_a_kernel_with_nothing_to_do_is_tuned_at_once():
    tuning = tw.compile(MATMUL).tune(A[:0], B, progress=False)
    assert (tuning.space, tuning.failures, tuning.best_seconds) == (1, {}, tuning.default_seconds)


def test_a_subscript_out_of_range_is_the_kernel_s_error():
    kernel = tw.compile("kernel f(X: f32[N], I: i64[M]) -> Y { Y[i] = X[I[i]] }")
    error = refusal(kernel.tune, A[0], np.array([1, 64]))
    assert (error.code, error.line, "64" in error.message) == ("index", 1, True)


def test_ctrl_c_in_python_keeps_the_best(command):
    kernel = tw.compile(MATMUL, threads=1)
    ended = threading.Event()

    def interrupt_after_some_trials():
        while not ended.is_set() and len(exported(command)) < 3:
            pass
        if not ended.is_set():
            os.kill(os.getpid(), signal.SIGINT)

    interrupter = threading.Thread(target=interrupt_after_some_trials)
    interrupter.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            kernel.tune(A, B, budget=300, progress=False)
    finally:
        ended.set()
        interrupter.join()
    assert len(winners(command)) == 1
    np.testing.assert_array_equal(kernel(A, B), A @ B)


def test_progress_is_a_bar_on_a_terminal_and_lines_elsewhere(command, capsys):
    tw.compile(MATMUL, schedule=TEMPLATE, records="lines").tune(A, B)
    assert re.fullmatch(r"(\d+ s: \d+ trials?, best [\d.]+ .s \([\d.]+x\)\n)+", capsys.readouterr().err)
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run([command.path, *TUNE], stdout=subprocess.DEVNULL, stderr=terminal, env=environment, check=True)
    shown = os.read(screen, 1 << 16).decode()
    assert re.search(r"\r\x1b\[K\[#+-*\] \d+ s: \d+ trials, best", shown), shown
    assert "\n" not in shown


@pytest.mark.parametrize(
    ("options", "code", "status"),
    [
        ("--budget soon", "syntax", 2),
        ("--budget 0s", "syntax", 2),
        ("--timeout -1", "syntax", 2),
        ("--trials 0", "syntax", 2),
        ("--strategy best", "syntax", 2),
        ("--plot plot.png", "syntax", 2),
        ("--plot missing/plot.svg", "io", 1),
        ("--target interp", "unsupported", 1),
        ("--target opencl:99", "device", 1),
        ("--records /dev/null", "io", 1),
        ("--records matmul.tw/records", "io", 1),
    ],
)
def test_mistakes_on_the_command_line(options, code, status, command):
    assert command.error("tune", *KERNEL, *options.split(), status=status)["code"] == code


@pytest.mark.parametrize(
    "options",
    [{"budget": "1s"}, {"budget": np.nan}, {"trials": 1.5}, {"strategy": "best"}, {"workers": [""]}, {"seed": -1}],
    ids=str,
)
def test_mistakes_in_python(options):
    assert refusal(tw.compile(MATMUL).tune, A, B, **options).code == "type"
