"""How many trials each strategy needs to come within 5% of the best schedule that any run has found."""

import re
import statistics
from functools import partial
from typing import Any

from ..tables import text_line, verdict
from ..timing import Call, burst
from .cases import STRATEGIES, Case

_COLUMNS = {"Kernel": "<30", "Space": ">6", "Best": ">6", "guided": "<22", "random": "<28", "Ratio": ">6"}
_MOST_TRIALS = {"guided": 60, "random": 240}
_NEAR = 1.05
# A search's own times are rough, so all that it saw within this of the best are timed again.
_WORTH_RETIMING = 1.25
_LEAST_RATIO = 3

_Choice = tuple[tuple[str, str], ...]


def _filled(case: Case, choice: _Choice) -> str:
    steps = re.sub(r"choose .*", "", case.template or "")
    return re.sub(r"\$(\w+)", lambda hole: dict(choice)[hole[1]], steps)


def _times_in_turns(calls: dict[_Choice, Call], rounds: int) -> dict[_Choice, float]:
    """Each time is taken beside that of the first call, and given as a multiple of it."""
    yardstick = next(iter(calls.values()))
    ratios: dict[_Choice, list[float]] = {choice: [] for choice in calls}
    for _ in range(rounds):
        for choice, call in calls.items():
            own, other = (statistics.median(burst(each, 0.004)) for each in (call, yardstick))
            ratios[choice].append(own / other)
    return {choice: statistics.median(values) for choice, values in ratios.items()}


def _near_the_best(case: Case, tunings: list[Any]) -> set[_Choice]:
    seen: dict[_Choice, list[float]] = {}
    for tuning in tunings:
        verified = [trial for trial in tuning.history if trial.outcome == "ok"]
        for trial in verified:
            seen.setdefault(tuple(trial.choice.items()), []).append(trial.relative)
    rough = {choice: statistics.median(values) for choice, values in seen.items()}
    order = sorted(rough, key=rough.__getitem__)
    arguments = case.arguments()
    calls: dict[_Choice, Call] = {
        choice: partial(case.compile(_filled(case, choice)), *arguments)
        for choice in order
        if rough[choice] <= _WORTH_RETIMING * rough[order[min(2, len(order) - 1)]]
    }
    times = _times_in_turns(calls, 7)
    # The least of many noisy times is too low, so the leaders are timed anew.
    leaders = {choice: calls[choice] for choice in [order[0], *sorted(times, key=times.__getitem__)[:5]]}
    times |= _times_in_turns(leaders, 31)
    best = min(times[choice] for choice in leaders)
    return {choice for choice, time in times.items() if time <= _NEAR * best}


def _trials_needed(tuning: Any, good: set[_Choice]) -> int:
    """One more than it made, if none was good."""
    numbers = (number for number, trial in enumerate(tuning.history, 1) if tuple(trial.choice.items()) in good)
    return next(numbers, len(tuning.history) + 1)


def compare_strategies(seeds: int) -> None:
    print(text_line(_COLUMNS, _COLUMNS), flush=True)
    ratios = []
    for case in STRATEGIES:
        arguments = case.arguments()
        runs = {
            strategy: [
                case.compile().tune(*arguments, strategy=strategy, trials=most, seed=seed, progress=False)
                for seed in range(seeds)
            ]
            for strategy, most in _MOST_TRIALS.items()
        }
        good = _near_the_best(case, [*runs["guided"], *runs["random"]])
        needed = {strategy: [_trials_needed(tuning, good) for tuning in own] for strategy, own in runs.items()}
        ratios.append(sum(needed["random"]) / sum(needed["guided"]))
        counts = (
            " ".join(f">{count - 1}" if count > _MOST_TRIALS[strategy] else str(count) for count in own)
            for strategy, own in needed.items()
        )
        gain = max(tuning.default_seconds / tuning.best_seconds for tuning in runs["guided"])
        cells = [case.name, str(runs["guided"][0].space), f"{gain:.0f}x", *counts, f"{ratios[-1]:.1f}"]
        print(text_line(_COLUMNS, cells), flush=True)
    print(f"\nLowest ratio: {min(ratios):.1f}, target {_LEAST_RATIO}: {verdict(min(ratios) >= _LEAST_RATIO)}")
