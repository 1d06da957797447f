"""Judgements of a comparison, and of a series of batch sizes."""

from __future__ import annotations

from cudnnaudit.model.assessment import Standing
from cudnnaudit.model.comparison import Comparison, Pattern, Series

_SLOWER = (Pattern.ALL_SLOWER, Pattern.FEW_SLOWER, Pattern.MANY_SLOWER, Pattern.OUTLIERS, Pattern.SLOWER_BETWEEN)


def comparison_standing(comparison: Comparison) -> Standing:
    if comparison.lost_tensor_cores:
        return Standing.ERROR
    if comparison.pattern in _SLOWER or comparison.is_step_slower():
        return Standing.WARNING
    return Standing.GOOD if comparison.compared else Standing.UNKNOWN


def series_standing(series: Series) -> Standing:
    return Standing.ERROR if series.regressions else Standing.GOOD
