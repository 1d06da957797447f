"""Rejoins a process's log that was split or rotated, so that its autotuning is followed from file to file."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from cudnnaudit.evidence.logs.autotuning import TuningFollower
from cudnnaudit.model.operations import Observation
from cudnnaudit.model.plans import TENSOR_MATH_TYPES
from cudnnaudit.model.problems import Problem
from cudnnaudit.model.readings import Reading
from cudnnaudit.model.recorded.execution_times import ExecutionTimes
from cudnnaudit.model.wording import listed


class _Part(NamedTuple):
    first_us: int
    last_us: int
    input: int


def rejoined(readings: Sequence[Reading]) -> list[Reading]:
    """The first part of each split log gets the operations of all. Each keeps its own file and line."""
    result = list(readings)
    for chain in _chains(readings):
        first, *rest = chain
        result[first] = _joined([readings[index] for index in chain], first)
        for index in rest:
            part = readings[index]
            source = replace(part.input, gpu=part.input.gpu or result[first].input.gpu)
            result[index] = replace(part, input=source, operations=(), errors=(), times=ExecutionTimes())
    return result


def _chains(readings: Sequence[Reading]) -> list[list[int]]:
    """The inputs of each split log, in the order in which they were written."""
    sharing: dict[Hashable, list[int]] = defaultdict(list)
    for index, reading in enumerate(readings):
        source = reading.input
        for process in source.processes if reading.times else ():
            sharing[process, source.cudnn_version, source.rank_in_path].append(index)
    following: dict[int, int] = {}
    continued: set[int] = set()
    for indexes in sharing.values():
        if len(indexes) < 2:
            continue
        parts = sorted(_part(readings[index], index) for index in indexes)
        pairs = list(pairwise(parts))
        # Containers give their processes one id. Those run at the same time, or each creates its own first handle.
        if all(before.first_us < after.first_us and not _overlap(readings, before, after) for before, after in pairs):
            for before, after in pairs:
                is_free = before.input not in following and after.input not in continued
                if is_free and not readings[after.input].opens_process:
                    following[before.input] = after.input
                    continued.add(after.input)
    chains = [[index] for index in following if index not in continued]
    for chain in chains:
        while chain[-1] in following:
            chain.append(following[chain[-1]])
    return chains


def _part(reading: Reading, index: int) -> _Part:
    starts = reading.times.starts
    return _Part(min(starts), max(starts), index)


def _overlap(readings: Sequence[Reading], before: _Part, after: _Part) -> bool:
    """On some thread. The records of different threads can be written a little out of order."""
    if before.last_us < after.first_us:
        return False
    latest = {(each.process, each.thread): each.start_us for each in readings[before.input].times}
    known = (each for each in readings[after.input].times if (each.process, each.thread) in latest)
    earliest = {(each.process, each.thread): each.start_us for each in sorted(known, reverse=True)}
    return not earliest or any(start_us <= latest[thread] for thread, start_us in earliest.items())


def _joined(parts: Sequence[Reading], index: int) -> Reading:
    gpu = next((part.input.gpu for part in parts if part.input.gpu), None)
    operations: list[Observation] = []
    known: dict[Hashable, int] = {}
    times, errors = ExecutionTimes(), []
    for part in parts:
        positions = []
        for found in part.operations:
            processes = frozenset((index, process) for _, process in found.processes)
            op = replace(found, usage=replace(found.usage, processes=processes)).under(gpu=found.gpu or gpu)
            position = known.setdefault((op.problem, op.plan, op.gpu, op.usage.is_in_search), len(operations))
            if position == len(operations):
                operations.append(op)
            else:
                operations[position] = operations[position].merged(op)
            positions.append(position)
        times.extend(part.times, positions)
        errors += [
            error if error.operation is None else replace(error, operation=positions[error.operation])
            for error in part.errors
        ]
    first = parts[0]
    searched = frozenset().union(*(part.searched for part in parts))
    lanes = {process for part in parts for process in part.input.processes}
    note = f"{listed([part.input.path for part in parts], most=4)} continue each other, and are read as one log."
    return replace(
        first,
        input=replace(first.input, gpu=gpu, processes=tuple(sorted(lanes))),
        operations=_followed_anew(operations, times, searched, index),
        errors=tuple(errors),
        times=times,
        notes=(*first.notes, note),
    )


def _followed_anew(
    operations: Sequence[Observation], times: ExecutionTimes, searched: frozenset[Problem], index: int
) -> tuple[Observation, ...]:
    """Tells trials from winners by the whole log's order, in place of what each part's suggested."""
    follower = TuningFollower()
    ran_in: dict[int, set[int]] = defaultdict(set)
    for moment in times:
        op = operations[moment.operation]
        if not op.usage.is_in_search:
            follower.add(moment.process, moment.thread, op.problem, op.plan)
            ran_in[moment.operation].add(moment.process)
    outcomes = follower.outcomes()
    asked = {op.problem for op in operations if op.tensor_math_asked}
    result = list(operations)
    for position, processes in ran_in.items():
        op = operations[position]
        own = {process: outcomes[process, op.problem] for process in processes}
        settled = [process for process in own if op.plan not in own[process].trials]
        has_won = replace(op.problem, fused=()) in searched or all(op.plan in own[each].tuned for each in settled)
        beat_tensor_math = any(plan.math_type in TENSOR_MATH_TYPES for each in own.values() for plan in each.trials)
        usage = replace(
            op.usage,
            processes=frozenset((index, process) for process in settled),
            trial=not settled,
            tuned=bool(settled) and has_won,
        )
        is_asked = op.problem in asked or (beat_tensor_math and bool(settled))
        result[position] = replace(op, usage=usage).under(tensor_math_asked=is_asked)
    return tuple(result)
