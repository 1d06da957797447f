"""Narrows a marked trace to its whole steps. Work outside them, or a part of one, would pass for a change."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from cudnnaudit.errors import InputError
from cudnnaudit.evidence.timeline.lost_kernels import has_holes, intact_steps
from cudnnaudit.model.readings import Reading
from cudnnaudit.model.recorded.profiles import KernelTotal, Operator, Profile
from cudnnaudit.model.recorded.timeline import Activity, Timeline
from cudnnaudit.model.wording import counted

_BEFORE_ALL = float("-inf")
_LEAST_UNLAUNCHED = 5
"""A step may end with a few operators on the CPU, and one call nests up to three."""
_NO_WHOLE_STEP = (
    "it was cut before the GPU finished a whole marked step; "
    "profile three steps or more, or give --steps to compare what it holds"
)
_MOST_LOST = 0.05
"""Of a trace's launches. A smaller loss is left to a note."""
_NO_INTACT_STEP = (
    "the profiler lost kernels of every step, which would pass for a change; "
    "profile again with fewer steps, or give --steps to compare what it holds"
)

_Names = Sequence[str]
"""What a step ran, in order."""


class MarkedRun(NamedTuple):
    readings: list[Reading]
    marks_hold: bool = False
    """Every trace has marks, and all the work that is left lies within them."""
    may_be_cut: bool = False
    """Nothing shows that the steps that are left are whole."""


class _NarrowedProfile(NamedTuple):
    profile: Profile
    omission: str
    may_be_cut: bool


def narrow(readings: Iterable[Reading]) -> MarkedRun:
    """Raises `InputError` for a trace that provably holds no whole step."""
    narrowed_readings = []
    traces: list[_NarrowedProfile | None] = []
    for reading in readings:
        profiles, omissions = [], list(reading.omissions)
        for profile in reading.profiles:
            narrowed = _narrow(profile)
            if narrowed and narrowed.may_be_cut and _lacks_last_kernels(narrowed.profile):
                raise InputError(reading.input.path, _NO_WHOLE_STEP)
            if any(map(_has_no_intact_step, profile.timelines)):
                raise InputError(reading.input.path, _NO_INTACT_STEP)
            profiles.append(narrowed.profile if narrowed else profile)
            if narrowed and narrowed.omission:
                omissions.append(f"{reading.input.path}: {narrowed.omission}.")
            if profile.timelines:
                traces.append(narrowed)
        narrowed_readings.append(replace(reading, profiles=tuple(profiles), omissions=tuple(omissions)))
    return MarkedRun(
        narrowed_readings,
        marks_hold=bool(traces) and all(traces),
        may_be_cut=any(each and each.may_be_cut for each in traces),
    )


def _narrow(profile: Profile) -> _NarrowedProfile | None:
    """None where it has no marks, or its work cannot be placed within them."""
    if len(profile.timelines) != 1:
        return None
    (timeline,) = profile.timelines
    kernels = _by_launch(timeline)
    if timeline.gpu_marks and kernels and kernels[-1][0] == _BEFORE_ALL:
        # A host that ran far ahead made all its launches before the trace begins.
        timeline = replace(timeline, marks=timeline.gpu_marks)
        kernels = [(kernel.start_us, kernel) for _, kernel in kernels]
    if not timeline.marks or len(kernels) != sum(kernel.calls for kernel in profile.kernels):
        return None
    events = [(at_us, kernel.name) for at_us, kernel in kernels]
    events = events or [(operator.start_us, operator.name) for operator in profile.outermost]
    earlier, *steps, later = _split(events, timeline)
    whole = _whole(steps)
    if timeline.lost_us and timeline.marks is not timeline.gpu_marks:
        intact = intact_steps(timeline)
        whole = range(max(whole.start, intact.start), min(whole.stop, intact.stop)) or whole
    if not whole:
        return None
    # Earlier kernels without a launch may be the first step's own.
    is_preceded = any(_BEFORE_ALL < at_us < timeline.marks[0][0] for at_us, _ in events)
    busy = [is_preceded, *map(bool, steps), bool(later)]
    may_be_cut = not (_has_inner_step(whole, busy) or _are_alike([earlier, *steps, later]))
    left_out = len(events) - sum(len(steps[place]) for place in whole)
    if not left_out and len(whole) == len(steps) == (profile.steps or len(steps)):
        return _NarrowedProfile(
            replace(profile, steps=len(whole), timelines=(timeline,)), omission="", may_be_cut=may_be_cut
        )
    inner = _within(profile, timeline, kernels, whole)
    if inner is None:
        return None
    omission = f"the comparison is of its {counted(len(whole), 'marked step' if may_be_cut else 'whole marked step')}"
    if left_out:
        omission += f", which leaves out {counted(left_out, 'kernel' if kernels else 'operator')}"
    return _NarrowedProfile(inner, omission, may_be_cut)


def _has_no_intact_step(timeline: Timeline) -> bool:
    """Without marks, a loss at the ends is like any other cut."""
    if not timeline.lost_us:
        return False
    launches = len(timeline.lost_us) + sum(each.work.is_kernel for each in timeline.activities)
    if len(timeline.lost_us) <= _MOST_LOST * launches:
        return False
    return not intact_steps(timeline) if timeline.marks else has_holes(timeline)


def _by_launch(timeline: Timeline) -> list[tuple[float, Activity]]:
    """The kernels, each after the time of its launch. One whose launch is lost goes with the kernel before it."""
    found = []
    at_us = _BEFORE_ALL
    for each in timeline.activities:
        if each.work.is_kernel:
            at_us = at_us if each.launched_us is None else each.launched_us
            found.append((at_us, each))
    return sorted(found, key=lambda pair: pair[0])


def _split(events: Iterable[tuple[float, str]], timeline: Timeline) -> list[list[str]]:
    """What ran before the first mark, in each step, and after the last mark. A step lasts until the next begins."""
    borders = _borders(timeline)
    parts: list[list[str]] = [[] for _ in range(len(borders) + 1)]
    for at_us, name in events:
        parts[bisect_right(borders, at_us)].append(name)
    return parts


def _borders(timeline: Timeline) -> list[float]:
    return [*(start for start, _ in timeline.marks), max(end for _, end in timeline.marks)]


def _whole(steps: Sequence[_Names]) -> range:
    """The places of the whole steps. Only the first and the last with any work can have been cut."""
    busy = [place for place, step in enumerate(steps) if step]
    if not busy:
        return range(0)
    first, last = busy[0], busy[-1]
    run = steps[first : last + 1]
    is_first_cut = _is_cut([step[::-1] for step in run[::-1]])
    is_last_cut = _is_cut(run)
    return range(first + is_first_cut, last + 1 - is_last_cut)


def _is_cut(steps: Sequence[_Names]) -> bool:
    """Whether the last step stops short. One that has a twin does not: an optimizer may run in only some steps."""
    *others, last = steps
    own = Counter(last)
    if any(len(other) == len(last) and Counter(other) == own for other in others):
        return False
    if any(other[: len(last)] == last for other in others):
        return True
    # On several streams, the kernels that are missing need not be the last that were launched.
    inner = others[1:]
    return bool(inner) and all(own < Counter(other) for other in inner)


def _has_inner_step(whole: range, busy: Sequence[bool]) -> bool:
    """Whether a step has work on both sides. `busy` tells it for the time before the marks, each step, and after."""
    return any(any(busy[: place + 1]) and any(busy[place + 2 :]) for place in whole[:2])


def _are_alike(parts: Sequence[_Names]) -> bool:
    """Whether the trace holds a single step, or ends with the same work as one of its first two parts."""
    *others, last = filter(None, parts)
    return not others or Counter(last) in map(Counter, others[:2])


def _lacks_last_kernels(profile: Profile) -> bool:
    """Whether the host went on with convolutions or products after the launch of the last kernel that was kept."""
    if not profile.launches:
        return False
    last_us = profile.launches[-1].at_us
    return sum(each.start_us > last_us for each in profile.operators) >= _LEAST_UNLAUNCHED


def _within(
    profile: Profile, timeline: Timeline, kernels: Sequence[tuple[float, Activity]], whole: range
) -> Profile | None:
    """None where its launches and its timeline disagree, as in traces that were put together."""
    borders = _borders(timeline)
    start_us, end_us = borders[whole.start], borders[whole.stop]

    def inside(operators: Sequence[Operator]) -> tuple[Operator, ...]:
        return tuple(each for each in operators if start_us <= each.start_us < end_us)

    times: dict[str, list[float]] = defaultdict(list)
    for at_us, kernel in kernels:
        if start_us <= at_us < end_us:
            times[kernel.name].append(kernel.end_us - kernel.start_us)
    launches = tuple(each for each in profile.launches if start_us <= each.at_us < end_us)
    if any(calls > len(times[name]) for name, calls in Counter(each.name for each in launches).items()):
        return None
    activities = timeline.activities
    if timeline.marks is timeline.gpu_marks:
        activities = tuple(each for each in activities if start_us <= each.start_us < end_us)
    return replace(
        profile,
        kernels=tuple(KernelTotal(name, len(each), sum(each)) for name, each in times.items()),
        launches=launches,
        operators=inside(profile.operators),
        backward_nodes=inside(profile.backward_nodes),
        outermost=inside(profile.outermost),
        steps=len(whole),
        timelines=(replace(timeline, activities=activities, marks=timeline.marks[whole.start : whole.stop]),),
    )
