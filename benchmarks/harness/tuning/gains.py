"""What a short search gains, timed afterwards in turns with the untuned kernel."""

import statistics
from functools import partial
from time import perf_counter

from ..results import BenchmarkError
from ..tables import duration, text_line, verdict
from ..timing import OURS, race
from .cases import GAINS, PACE

_COLUMNS = {"Kernel": "<38", "Trials": ">6", "Took": ">7", "Untuned": ">10", "Claimed": ">8", "Gain": ">6"}
_LEAST_TRIALS_A_SECOND = 3
_LONGEST_OVERRUN = 1.2


def measure_gains(budget: float) -> None:
    print(text_line(_COLUMNS, _COLUMNS), flush=True)
    gains, overruns, pace = [], [], 0.0
    for case in GAINS:
        arguments, kernel = case.arguments(), case.compile()
        start = perf_counter()
        tuning = kernel.tune(*arguments, **case.sizes, budget=budget, progress=False)
        took = perf_counter() - start
        if tuning.failures:
            raise BenchmarkError(f"some trials failed:\n{tuning}")
        calls = {OURS: kernel, "untuned": case.compile()}
        times = race({name: partial(call, *arguments, **case.sizes) for name, call in calls.items()}, 1.5)
        gains.append(times["untuned"] / times[OURS])
        overruns.append(took / budget)
        if case is PACE:
            pace = sum(trial.outcome == "ok" for trial in tuning.history) / took
        claim = tuning.default_seconds / tuning.best_seconds
        cells = [case.name, str(tuning.trials), f"{took:.1f} s", duration(times["untuned"])]
        print(text_line(_COLUMNS, [*cells, f"{claim:.2f}x", f"{gains[-1]:.2f}x"]), flush=True)
    print(f"\nGeometric mean gain: {statistics.geometric_mean(gains):.2f}x; lowest {min(gains):.2f}x")
    print(f"Verified trials a second on {PACE.name}: {pace:.1f}: {verdict(pace >= _LEAST_TRIALS_A_SECOND)}")
    print(f"Longest run: {max(overruns):.2f} of its budget: {verdict(max(overruns) <= _LONGEST_OVERRUN)}")
