"""Names the processes of a distributed job, and tells a job from separate runs."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from itertools import pairwise

from cudnnaudit.model.audit import Reading, Run
from cudnnaudit.model.records import PROCESS_ID_BITS

Process = tuple[int, int]
"""An input's index, and a process id."""

# torchrun's `[default2]:` and `[rank2]:`, mpirun's `[1,2]<stdout>`, srun's `2: `.
_IN_PREFIX = re.compile(r"\[(?:[A-Za-z_]+|\d+,)(\d+)\]|^\s*(\d+):")
_IN_PATH = re.compile(r"rank[-_.]?(\d+)", re.I)
# Ranks wait for each other at every step, but one may reach its first convolution late.
_APART_US = 60 * 10**6


def label(run: Run, process: Process) -> str:
    """`rank 2 (663.log)` where the rank can be told; else its prefix, file or id."""
    index, number = process
    source = run.inputs[index]
    where = os.path.basename(source.path) if len(source.processes) == 1 else f"process {number % 2**PROCESS_ID_BITS}"
    if (rank := _rank(run, process)) is not None:
        return f"rank {rank} ({where})"
    own = dict(source.processes).get(number, "")
    return f"{own.strip(' |')} ({where})" if own else where


def are_separate_runs(run: Run, readings: Sequence[Reading]) -> bool:
    """Whether the logged processes ran one after another. Named ranks are a job, whatever their hosts' clocks say."""
    spans: dict[Process, tuple[int, int]] = {}
    for index, reading in enumerate(readings):
        for moment in (moment for moment in reading.times if moment.start_us):
            first, last = spans.get((index, moment.process), (moment.start_us, moment.start_us))
            spans[index, moment.process] = min(first, moment.start_us), max(last, moment.start_us)
    if len(spans) < 2 or len({_rank(run, process) for process in spans} - {None}) > 1:
        return False
    return all(start - end > _APART_US for (_, end), (start, _) in pairwise(sorted(spans.values())))


def _rank(run: Run, process: Process) -> int | None:
    index, number = process
    source = run.inputs[index]
    # A trace knows the rank of its log's process, if no other has that id.
    sharing = [each for each in run.inputs if number in dict(each.processes)]
    sources = [source, *sharing] if len({each.format for each in sharing}) == len(sharing) else [source]
    for each in sources:
        match = _IN_PREFIX.search(dict(each.processes).get(number, ""))
        paths = _IN_PATH.findall(each.path) if len(each.processes) == 1 else []
        if rank := (match[match.lastindex or 0] if match else next(reversed(paths), None)):
            return int(rank)
    return None
