"""Puts the ranks together: numbers them, matches their collectives, and finds the one that sets the pace."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from cudnnaudit.evidence.logs.processes import RankNames, logged_ids
from cudnnaudit.evidence.timeline.lost_kernels import with_intact_timelines
from cudnnaudit.evidence.timeline.ranks import ranks_of
from cudnnaudit.evidence.timeline.steps import of_totals
from cudnnaudit.model.ranks import Rank
from cudnnaudit.model.readings import Reading
from cudnnaudit.model.steps import Steps
from cudnnaudit.model.wording import counted

if TYPE_CHECKING:
    from cudnnaudit.model.jobs import Collective, Straggler

_SHARED_KERNELS = 0.5
_FEWEST_KERNELS = 5


class MeasuredJob(NamedTuple):
    steps: Steps | None
    """Those that stand for the run: the slowest rank's, or else a table's."""
    ranks: tuple[Rank, ...] = ()
    collectives: tuple[Collective, ...] = ()
    straggler: Straggler | None = None
    notes: tuple[str, ...] = ()


def job_of(readings: Sequence[Reading], *, is_sequential: bool) -> MeasuredJob:
    """Of profiles that are no ranks of one job, one stands for all.

    Of several programs that is the one with the most kernel time, which most findings are then about.
    Of several runs of one it is the one whose GPU works least.
    """
    logged = _logged_profiles(readings)
    ranks = _numbered(readings, logged)
    tables = [
        replace(of_totals(each.host, sum(k.calls for k in each.kernels)), input=index, is_logged=index in logged)
        for index, reading in enumerate(readings)
        for each in reading.profiles
        if each.host and each.host.gpu_us
    ]
    found = [*(rank.steps for rank in ranks), *tables]
    notes: tuple[str, ...] = ()
    if are_different_programs(readings) and not _all_communicate(ranks):
        notes = ("The traces share few kernels. If they are of different runs, check each alone, or use diff.",)
        steps = max(found, key=lambda each: each.kernel_time_us * each.count, default=None)
    elif not is_sequential and _are_of_one_job(ranks):
        return _joined(ranks)
    else:
        steps = min(found, key=lambda each: (not each.has_timeline, each.is_logged, each.gpu_busy), default=None)
    chosen = [rank for rank in ranks if rank.steps is steps]
    return _joined(chosen)._replace(notes=(*notes, *_on_missing(chosen))) if chosen else MeasuredJob(steps, notes=notes)


def _numbered(readings: Sequence[Reading], logged: set[int]) -> list[Rank]:
    """By what the profile says, or else its process's log or its path. The others take the numbers that are left."""
    names = RankNames([reading.input for reading in readings])
    found = []
    for index, reading in enumerate(readings):
        for profile in with_intact_timelines(reading).profiles:
            own = list(ranks_of(profile))
            for rank in own:
                number = int(profile.rank.strip("[rank]")) if profile.rank else names.rank((index, rank.process or 0))
                if number is None and not reading.input.processes:
                    number = reading.input.rank_in_path
                steps = replace(rank.steps, input=index, is_logged=index in logged)
                found.append(
                    replace(rank, steps=steps, rank=number or 0, is_named=number is not None and len(own) == 1)
                )
    taken = {rank.rank for rank in found if rank.is_named}
    free = (number for number in range(2 * len(found)) if number not in taken)
    found.sort(key=lambda rank: (rank.device or 0, rank.process or 0))
    return [rank if rank.is_named else replace(rank, rank=next(free)) for rank in found]


def _all_communicate(ranks: Sequence[Rank]) -> bool:
    return len(ranks) > 1 and all(rank.calls for rank in ranks)


def _are_of_one_job(ranks: Sequence[Rank]) -> bool:
    if len({rank.rank for rank in ranks}) < 2:
        return False
    is_one_capture = len({rank.input for rank in ranks}) == 1 and len({rank.device for rank in ranks}) > 1
    are_logged_together = all(rank.steps.is_logged for rank in ranks) and len({rank.process for rank in ranks}) > 1
    if is_one_capture or are_logged_together or _all_communicate(ranks) or all(rank.is_named for rank in ranks):
        return True
    # Two traces of the same shapes are mostly a before and an after, and several of different shapes a series.
    shapes = {frozenset(each.dims for call in rank.profile.operators for each in call.arguments) for rank in ranks}
    return len({rank.process for rank in ranks}) == len(ranks) > 2 and len(shapes) == 1 and any(shapes)


def _joined(found: Sequence[Rank]) -> MeasuredJob:
    if len(found) == 1 and not found[0].calls:
        return MeasuredJob(found[0].steps, tuple(found))
    from cudnnaudit.evidence.timeline.matching import collectives_of, with_waits
    from cudnnaudit.evidence.timeline.stragglers import by_lateness, straggler_of

    # A profiler that repeats writes several traces for each rank. The last is the warmest.
    by_number = {rank.rank: rank for rank in sorted(found, key=_start_us)}
    ranks = with_waits([by_number[number] for number in sorted(by_number)])
    latest_first = by_lateness(ranks)
    straggler = straggler_of(latest_first)
    if straggler:
        slowest = latest_first[0]
    elif latest_first:  # Of ranks that keep pace, the one that waited least for the others' profilers too.
        slowest = min(latest_first, key=lambda rank: rank.exposed_wait_us)
    else:
        slowest = max(ranks, key=_own_time)
    notes = [*_on_missing(ranks), *_on_matching(ranks)]
    if len(ranks) < len(found):
        notes.append("Some ranks have several traces. Steps and collectives are of the last of each.")
    return MeasuredJob(slowest.steps, tuple(ranks), collectives_of(slowest), straggler, tuple(notes))


def _start_us(rank: Rank) -> float:
    profile = rank.profile
    return (profile.epoch_us or 0) + profile.launches[0].at_us if profile.launches else 0.0


def _own_time(rank: Rank) -> tuple[bool, float]:
    """What it needs for a step by itself. Logging stretches the gaps, so there only the work counts."""
    steps = rank.steps
    if steps.is_logged:
        return False, steps.working_us
    return True, (steps.untraced_us or steps.time_us) - steps.exposed_communication_us


def _on_missing(ranks: Sequence[Rank]) -> Iterator[str]:
    world_size = max(rank.world_size or 0 for rank in ranks)
    if len(ranks) >= world_size or not any(rank.calls for rank in ranks):
        return
    if len(ranks) == 1:
        yield (
            f"Only rank {ranks[0].rank} of {world_size:,} is given, so the time of its collectives includes waiting "
            "for the others. Check all ranks' traces together to tell that apart, and to find a straggler."
        )
    else:
        yield (
            f"Only {len(ranks):,} of {world_size:,} ranks are given. "
            "A wait for one of the others counts as transfer, and the slowest may be among them."
        )


def _on_matching(ranks: Sequence[Rank]) -> Iterator[str]:
    if len(ranks) < 2:
        return
    if not all(rank.is_named for rank in ranks):
        yield "The inputs do not name every rank, so those are numbered by their GPUs and process ids."
    calls = [call for rank in ranks for call in rank.calls]
    unmatched = [call for call in calls if call.wait_us is None]
    if 2 * sum(call.time_us for call in unmatched) > sum(call.time_us for call in calls):
        yield (
            f"{counted(len(unmatched), 'call')} of collectives, most of their time, could not be matched across the "
            "ranks, so their waiting counts as transfer. They are between pairs of ranks, of groups that the traces "
            "do not name, or of different steps."
        )


def are_different_programs(readings: Sequence[Reading]) -> bool:
    """Whether some timelines share few kernels, though they are no ranks of one job."""
    traced = [
        {kernel.name for kernel in profile.kernels}
        for reading in readings
        for profile in reading.profiles
        if profile.timelines and len(profile.kernels) >= _FEWEST_KERNELS and not profile.rank
    ]
    return any(len(traced[0] & other) < _SHARED_KERNELS * min(len(traced[0]), len(other)) for other in traced[1:])


def _logged_profiles(readings: Sequence[Reading]) -> set[int]:
    """The inputs whose profiles were taken while a log was written, or may have been."""
    logs = [reading for reading in readings if reading.input.records]
    in_logs = set().union(*map(logged_ids, logs))
    logged = set()
    for index, reading in enumerate(readings):
        for profile in reading.profiles:
            # `cudnnaudit profile` logs a step that it does not trace.
            is_ours = any(timeline.untraced_us for timeline in profile.timelines)
            ids = profile.processes | {launch.thread for launch in profile.launches}
            if not is_ours and logs and (not ids or ids & in_logs):
                logged.add(index)
    return logged
