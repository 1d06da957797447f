"""Names the processes of a distributed job, and tells a job from separate runs."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from cudnnaudit.model.operations import Process
from cudnnaudit.model.readings import Input, Reading
from cudnnaudit.model.recorded.records import PROCESS_ID_BITS

if TYPE_CHECKING:
    from cudnnaudit.model.recorded.profiles import Profile

# torchrun's `[default2]:` and `[rank2]:`, mpirun's `[1,2]<stdout>`, srun's `2: `.
_IN_PREFIX = re.compile(r"\[(?:[A-Za-z_]+|\d+,)(\d+)\]|^\s*(\d+):")
# Ranks wait for each other at every step, but one may reach its first convolution late.
_APART_US = 60 * 10**6


class RankNames:
    """What the inputs call their processes."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        self._inputs = inputs
        self._prefixes = [dict(source.processes) for source in inputs]
        sharing: dict[int, list[int]] = defaultdict(list)
        for index, prefixes in enumerate(self._prefixes):
            for number in prefixes:
                sharing[number].append(index)
        # A trace knows the rank of its log's process, if no other has that id.
        self._witnesses = {
            number: indices
            for number, indices in sharing.items()
            if len({inputs[index].format for index in indices}) == len(indices)
        }

    def label(self, process: Process) -> str:
        """`rank 2 (663.log)` where the rank can be told; else its prefix, file or id."""
        index, number = process
        source = self._inputs[index]
        is_alone = len(source.processes) == 1
        where = os.path.basename(source.path) if is_alone else f"process {number % 2**PROCESS_ID_BITS}"
        rank = self.rank(process)
        if rank is not None:
            return f"rank {rank} ({where})"
        prefix = self._prefixes[index].get(number, "")
        return f"{prefix.strip(' |')} ({where})" if prefix else where

    def rank(self, process: Process) -> int | None:
        index, number = process
        for witness in (index, *self._witnesses.get(number, ())):
            source = self._inputs[witness]
            if in_prefix := _IN_PREFIX.search(self._prefixes[witness].get(number, "")):
                return int(in_prefix[1] or in_prefix[2])
            if source.rank_in_path is not None and len(source.processes) == 1:
                return source.rank_in_path
        return None


class Job:
    """The ranks whose traces found their logs, and when they ran. A profile comes after the index of its input."""

    def __init__(self, readings: Sequence[Reading], paired: Sequence[tuple[int, Profile]]) -> None:
        self._readings = readings
        self._ranks = {self._rank(index, profile) for index, profile in paired} - {None}
        times = [time for _, profile in paired for time in _span_us(profile)]
        self._first_us, self._last_us = min(times, default=0), max(times, default=0)

    def has_unlogged_rank(self, index: int, profile: Profile) -> bool:
        """Whether this is another rank that ran at the same time, as where only rank 0 writes a log."""
        rank, span = self._rank(index, profile), _span_us(profile)
        if not (self._ranks and span) or rank is None or rank in self._ranks:
            return False
        return span[0] - _APART_US < self._last_us and self._first_us < span[1] + _APART_US

    def _rank(self, index: int, profile: Profile) -> int | None:
        named = _IN_PREFIX.search(profile.rank)
        return int(named[1]) if named else self._readings[index].input.rank_in_path


def _span_us(profile: Profile) -> tuple[float, ...]:
    """Its first and last launch on the wall clock. Empty where it has none."""
    if profile.epoch_us is None or not profile.launches:
        return ()
    return profile.epoch_us + profile.launches[0].at_us, profile.epoch_us + profile.launches[-1].at_us


def logged_ids(log: Reading) -> set[int]:
    """The ids in a log. cuBLASLt's has those of threads, and the main thread's is also the process's."""
    of_operations = (process for op in log.operations for _, process in op.processes)
    return {*of_operations, *(process for process, _ in log.input.processes)}


def ran_in_sequence(readings: Sequence[Reading]) -> bool:
    """Whether the logged processes ran one after another. Named ranks are a job, whatever their hosts' clocks say."""
    inputs = [reading.input for reading in readings]
    if sum(len(source.processes) for source in inputs) < 2:
        return False
    spans: dict[Process, tuple[int, int]] = {}
    for index, reading in enumerate(readings):
        for moment in reading.times:
            if moment.start_us:
                first, last = spans.get((index, moment.process), (moment.start_us, moment.start_us))
                spans[index, moment.process] = min(first, moment.start_us), max(last, moment.start_us)
    gaps = [start - end for (_, end), (start, _) in pairwise(sorted(spans.values()))]
    if not gaps or min(gaps) <= _APART_US:
        return False
    return len(set(map(RankNames(inputs).rank, spans)) - {None}) < 2
