"""Tells a gain from noise, and picks the trial to recommend."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from statistics import median, quantiles

from cudnnaudit.model.reproduction import Timing
from cudnnaudit.model.tuning import Effect, Trial
from cudnnaudit.remedies.compile import COMPILE
from cudnnaudit.remedies.cuda_graphs import CUDA_GRAPHS

_LEAST_GAIN = 1.03
"""Clocks and temperature move a step by about this much, however even its rounds are."""


def spread(rounds_us: Sequence[float]) -> Timing:
    low, _, high = quantiles(rounds_us, method="inclusive")
    return Timing(low, median(rounds_us), high)


def beats(one: Timing, other: Timing) -> bool:
    """Beyond noise: its slower quartile is ahead of the other's faster one."""
    return one.high < other.low and one.median * _LEAST_GAIN < other.median


def effect_of(step: Timing, plain: Sequence[Timing]) -> Effect:
    """Against the plain step both before and after it, which may have drifted."""
    if all(beats(step, each) for each in plain):
        return Effect.FASTER
    return Effect.SLOWER if all(beats(each, step) for each in plain) else Effect.SAME


def best(trials: Iterable[Trial]) -> Trial | None:
    """The simplest of the faster trials that no other one beats."""
    timings = [(trial, trial.spread_us) for trial in trials if trial.effect is Effect.FASTER and trial.spread_us]
    unbeaten = (trial for trial, own in timings if not any(beats(other, own) for _, other in timings))
    return min(unbeaten, key=_complexity, default=None)


def _complexity(trial: Trial) -> tuple[bool, int, bool, bool, bool, float]:
    """Compiling costs every start. FP16 can overflow, and needs its loss scaled."""
    compiles = not {COMPILE.name, CUDA_GRAPHS.name}.isdisjoint(trial.remedies)
    precision = (not trial.keeps_precision, trial.dtype is not None, trial.dtype == "float16")
    return compiles, len(trial.remedies), *precision, trial.step_us or 0
