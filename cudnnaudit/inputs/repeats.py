"""Leaves out work that another input holds too: a copy, a link, a part of it, or the table that sums it up.

It goes by what was read, so a name, a compression or a launcher's prefix makes no difference, and no file is read
twice. Ranks and runs with like work differ in their times. Paths that name different ranks are taken at their word.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from cudnnaudit.model.readings import Reading
from cudnnaudit.model.recorded.execution_times import ExecutionTimes
from cudnnaudit.model.recorded.records import PROCESS_ID_BITS


class _Place(NamedTuple):
    """An input, and one of its profiles."""

    input: int
    profile: int = 0


class _Originals:
    """What counts so far, by some key that a repeat of it would have too."""

    def __init__(self, readings: Sequence[Reading]) -> None:
        self._ranks: list[Hashable] = [reading.input.rank_in_path for reading in readings]
        if all(rank is None for rank in self._ranks):  # Then by the ranks that the traces name.
            self._ranks = [next((each.rank for each in reading.profiles if each.rank), None) for reading in readings]
        self._places: dict[Hashable, dict[Hashable, list[_Place]]] = defaultdict(lambda: defaultdict(list))

    def add(self, place: _Place, keys: Iterable[Hashable]) -> None:
        for key in keys:
            self._places[key][self._ranks[place.input]].append(place)

    def candidates(self, place: _Place, keys: Iterable[Hashable]) -> Iterator[_Place]:
        rank = self._ranks[place.input]
        for key in keys:
            by_rank = self._places.get(key, {})
            for other in by_rank if rank is None else (rank, None):
                yield from by_rank.get(other, ())


def counted_once(readings: Sequence[Reading]) -> list[Reading]:
    """The same readings. One that repeats another has lost that work, and says so."""
    logs, profiles, engines = _repeated_logs(readings), _repeated_profiles(readings), _repeated_engines(readings)
    result = list(readings)
    for index in {*logs, *engines, *(place.input for place in profiles)}:
        reading = readings[index]
        own = {each: profiles.get(_Place(index, each)) for each in range(len(reading.profiles))}
        originals = {each: readings[original].input.path for each, original in own.items() if original is not None}
        log = readings[logs[index]].input.path if index in logs else None
        engine = readings[engines[index]].input.path if index in engines else None
        overlaps = any(_only_overlaps(reading, readings[each]) for each in own.values() if each is not None)
        result[index] = _without(reading, log, engine, originals, overlaps=overlaps)
    return result


def _only_overlaps(part: Reading, whole: Reading) -> bool:
    own, other = ({launch for profile in each.profiles for launch in profile.launches} for each in (part, whole))
    return not own <= other


def _repeated_logs(readings: Sequence[Reading]) -> dict[int, int]:
    """For each input whose calls are all in another, that other."""
    logs = [index for index, reading in enumerate(readings) if reading.operations or reading.errors]
    if len(logs) < 2:
        return {}
    first_starts = {readings[index].times.starts[0] for index in logs if readings[index].times}
    originals, repeats = _Originals(readings), {}
    for index in sorted(logs, key=lambda index: -readings[index].input.records):
        reading, place = readings[index], _Place(index)
        starts = reading.times.starts
        ids = frozenset(process % 2**PROCESS_ID_BITS for process, _ in reading.input.processes)
        own: list[Hashable] = [(starts[0], process) for process in ids] if starts else [reading.checksum]
        found = (each.input for each in originals.candidates(place, own) if _holds_log(readings[each.input], reading))
        original = next(found, None)
        if original is not None:
            repeats[index] = original
        else:
            # A part of this log begins with one of its calls.
            shared = [(start, process) for start in first_starts.intersection(starts) for process in ids]
            originals.add(place, [reading.checksum, *shared])
    return repeats


def _holds_log(whole: Reading, part: Reading) -> bool:
    if not _untimed_calls(part) <= _untimed_calls(whole):
        return False
    if not part.times:  # cuBLAS's clocks have whole seconds, so only the same text is the same work.
        return part.input.records == whole.input.records and len(part.errors) == len(whole.errors)
    return _timed_calls(part) <= _timed_calls(whole)


def _timed_calls(reading: Reading) -> set[Hashable]:
    # A legacy call's engine is in a later record, which a cut may have taken.
    numbers = [hash((op.problem, op.math_type, op.algo or op.engine)) for op in reading.operations]
    return {
        (each.start_us, each.process % 2**PROCESS_ID_BITS, each.thread, numbers[each.operation])
        for each in reading.times
    }


def _untimed_calls(reading: Reading) -> set[Hashable]:
    timed = set(reading.times.order)
    return {(op.problem, op.plan, op.calls) for position, op in enumerate(reading.operations) if position not in timed}


def _repeated_profiles(readings: Sequence[Reading]) -> dict[_Place, int]:
    """For each profile whose kernels are all in another, the input of that other."""
    profiles = {
        _Place(index, number): profile
        for index, reading in enumerate(readings)
        for number, profile in enumerate(reading.profiles)
        if profile.kernels or profile.operator_totals
    }
    if len(profiles) < 2:
        return {}
    from cudnnaudit.inputs import same_kernels

    ends = {each for profile in profiles.values() for each in same_kernels.ends_of(profile)}
    originals, repeats = _Originals(readings), {}
    for place in sorted(profiles, key=lambda place: same_kernels.detail(profiles[place]), reverse=True):
        profile, checksum = profiles[place], readings[place.input].checksum
        for other in originals.candidates(place, [checksum or place, *same_kernels.sought_keys(profile)]):
            is_copy = checksum == readings[other.input].checksum and profile == profiles[other]
            if is_copy or same_kernels.holds(profiles[other], profile):
                repeats[place] = other.input
                break
        else:
            originals.add(place, [checksum or place, *same_kernels.offered_keys(profile, ends)])
    return repeats


def _repeated_engines(readings: Sequence[Reading]) -> dict[int, int]:
    """For each of trtexec's files that says what an earlier one does, that one."""
    alike: dict[str, list[int]] = defaultdict(list)
    for index, reading in enumerate(readings):
        if reading.engine:
            alike[repr(reading.engine)].append(index)
    engines = {indexes[0]: engine for indexes in alike.values() if (engine := readings[indexes[0]].engine)}
    timed = {index for index, engine in engines.items() if engine.times or engine.latency}
    # Each run of one engine exports the same layers, and needs its own.
    runs = max(Counter(engines[index].format for index in timed).values(), default=1)
    return {index: first for first, *rest in alike.values() for index in (rest if first in timed else rest[runs - 1 :])}


def _without(
    reading: Reading, log: str | None, engine: str | None, profiles: Mapping[int, str], *, overlaps: bool
) -> Reading:
    """`log` and `engine` are the paths that hold those too, and `profiles` has that of each profile, by position."""
    reading = replace(reading, engine=None) if engine else reading
    source = reading.input
    kept = tuple(profile for number, profile in enumerate(reading.profiles) if number not in profiles)
    source = replace(
        source,
        kernels=sum(kernel.calls for profile in kept for kernel in profile.kernels),
        is_partial=any(profile.is_partial for profile in kept),
        graph_time_us=sum(sum(profile.graphs_us) for profile in kept),
        unlisted_us=sum(profile.unlisted_us for profile in kept),
    )
    has_calls = bool(reading.operations) and not log
    if not (has_calls or kept or reading.engine):
        original = log or engine or next(iter(profiles.values()))
        note = f"{source.path} is left out: {original} holds the same work, which counts once."
        if overlaps:
            note = f"{source.path} is left out: it overlaps {original}, the longer stretch of the same trace."
        source = replace(source, records=0, damaged=0, damage=(), warnings=0, processes=(), repeats=original)
        return Reading(source, omissions=(note,))
    parts = [(what, path) for what, path in (("calls", log), ("layers", engine)) if path]
    parts += [("kernel totals", path) for path in dict.fromkeys(profiles.values())]
    notes = (f"{source.path}: its {what} are left out, since {path} holds the same work." for what, path in parts)
    reading = replace(reading, input=source, profiles=kept, omissions=(*reading.omissions, *notes))
    return replace(reading, operations=(), errors=(), times=ExecutionTimes()) if log else reading
