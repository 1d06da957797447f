"""An item's time for one step, and how far noise could have moved it."""

from __future__ import annotations

import statistics
from collections.abc import Iterable
from typing import NamedTuple

from cudnnaudit.compare.items import Item

_OUTLYING = 6
"""Median deviations."""
_OUTLYING_OF_TWO = 1.25
"""The median of two calls is their mean, and would hide an outlier."""


class Estimate(NamedTuple):
    mean: float = 0.0
    steady: float = 0.0
    """Without rare slow calls."""
    variance: float = 0.0
    freedom: int = 0
    """Degrees of it. 0 where nothing tells the variance."""

    @property
    def excess(self) -> float:
        return self.mean - self.steady


def estimate(item: Item | None, steps: float, items_a_step: int = 1) -> Estimate:
    if item is None or not item.total_us:
        return Estimate()
    mean, samples = item.total_us / steps / items_a_step, [sample / items_a_step for sample in item.samples]
    if len(samples) < 2:
        return Estimate(mean, mean if item.median_us is None else item.median_us / steps / items_a_step)
    if steps < 2:  # The calls of one step are unlike each other, so their spread is no noise.
        return Estimate(mean, mean)
    a_step = round(len(samples) / steps)
    if abs(a_step * steps - len(samples)) > 0.5:
        return Estimate(mean, mean, statistics.variance(samples) * len(samples) / steps**2, len(samples) - 1)
    # Each call is like its counterpart in the next step.
    places = [samples[place::a_step] for place in range(a_step)]
    steady = variance = 0.0
    for calls in places:
        median = statistics.median(calls)
        if len(calls) == 2 and median > _OUTLYING_OF_TWO * min(calls):
            median = min(calls)
        deviations = [abs(call - median) for call in calls]
        usual = _OUTLYING * max(statistics.median(deviations), median / 100)
        steady += median
        variance += sum(min(deviation, usual) ** 2 for deviation in deviations) / (steps - 1) / steps
    return Estimate(mean, steady, variance, len(samples) - a_step)


def total(estimates: Iterable[Estimate]) -> Estimate:
    return Estimate(*map(sum, zip(*estimates, strict=True)))


def margin(before: Estimate, after: Estimate) -> float | None:
    """The difference that noise rarely exceeds. None where there are too few calls to tell."""
    if not (before.freedom and after.freedom):
        return None
    return float((3 + 10 / (before.freedom + after.freedom)) * (before.variance + after.variance) ** 0.5)
