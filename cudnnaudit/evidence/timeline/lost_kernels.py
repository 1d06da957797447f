"""Keeps kernels that a profiler lost from passing for idle time."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from math import inf

from cudnnaudit.model.readings import Reading
from cudnnaudit.model.recorded.timeline import Activity, Timeline

BACKLOG_US = 1000
"""A kernel that starts this long after its launch stood behind earlier work."""


def intact_steps(timeline: Timeline) -> range:
    """The places of the longest stretch of marked steps that launched kernels and lost none."""
    starts = [start for start, _ in timeline.marks]
    borders = [*starts, max((end for _, end in timeline.marks), default=0)]
    lost, kept = (_counts_between(borders, times) for times in (timeline.lost_us, _kept_us(timeline)))
    stretches = groupby(range(len(starts)), key=lambda place: kept[place] > 0 and not lost[place])
    longest = max((list(places) for is_intact, places in stretches if is_intact), key=len, default=[])
    return range(longest[0], longest[-1] + 1) if longest else range(0)


def has_holes(timeline: Timeline) -> bool:
    """Whether kernels are lost between those that are left, and not only at the ends."""
    first, last = _kept_span_us(timeline)
    return any(first < at_us < last for at_us in timeline.lost_us)


def with_intact_timelines(reading: Reading) -> Reading:
    """Only the steps that lost nothing are left, or else the stretch between what was lost at both ends."""
    if not any(timeline.lost_us for profile in reading.profiles for timeline in profile.timelines):
        return reading
    profiles = (
        replace(profile, timelines=tuple(filter(None, map(_intact, profile.timelines)))) for profile in reading.profiles
    )
    return replace(reading, profiles=tuple(profiles))


def _intact(timeline: Timeline) -> Timeline | None:
    if not timeline.lost_us:
        return timeline
    steps = intact_steps(timeline)
    if steps:
        return replace(timeline, marks=timeline.marks[steps.start : steps.stop])
    if has_holes(timeline):
        return None
    first, last = _kept_span_us(timeline)
    start = max((at_us for at_us in timeline.lost_us if at_us <= first), default=-inf)
    end = min((at_us for at_us in timeline.lost_us if at_us >= last), default=inf)
    first_start = next((each.start_us for each in timeline.activities if each.work.is_kernel), first)
    if start > -inf and first_start - first > BACKLOG_US:
        return None  # Until the first kernel that is left, the GPU worked through those that are lost.
    return replace(
        timeline,
        activities=tuple(each for each in timeline.activities if each.work.is_kernel or _is_between(each, start, end)),
        host=tuple(span for span in timeline.host if start < span.start_us < end),
        marks=(),
        optimizer_steps=0,
        untraced_us=None,
    )


def _kept_us(timeline: Timeline) -> list[float]:
    """The times of the launches that have their kernels, in order."""
    kernels = (each for each in timeline.activities if each.work.is_kernel)
    return sorted(each.launched_us for each in kernels if each.launched_us is not None)


def _kept_span_us(timeline: Timeline) -> tuple[float, float]:
    kept = _kept_us(timeline)
    return (kept[0], kept[-1]) if kept else (-inf, inf)


def _counts_between(borders: Sequence[float], times: Sequence[float]) -> list[int]:
    return [bisect_left(times, end) - bisect_left(times, start) for start, end in pairwise(borders)]


def _is_between(copy: Activity, start_us: float, end_us: float) -> bool:
    return start_us < (copy.start_us if copy.launched_us is None else copy.launched_us) < end_us
