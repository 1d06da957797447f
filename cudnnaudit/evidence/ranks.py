"""Names the processes of a distributed job."""

from __future__ import annotations

import os
import re

from cudnnaudit.model.audit import Run
from cudnnaudit.model.records import PROCESS_ID_BITS

Process = tuple[int, int]
"""An input's index, and a process id."""

# torchrun's `[default2]:` and `[rank2]:`, mpirun's `[1,2]<stdout>`, srun's `2: `.
_IN_PREFIX = re.compile(r"\[(?:[A-Za-z_]+|\d+,)(\d+)\]|^\s*(\d+):")
_IN_PATH = re.compile(r"rank[-_.]?(\d+)", re.I)


def label(run: Run, process: Process) -> str:
    """`rank 2 (663.log)` where the rank can be told; else its prefix, file or id."""
    index, number = process
    source = run.inputs[index]
    own = dict(source.processes).get(number, "")
    where = os.path.basename(source.path) if len(source.processes) == 1 else f"process {number % 2**PROCESS_ID_BITS}"
    # A trace knows the rank of its log's process, if no other has that id.
    sharing = [each for each in run.inputs if number in dict(each.processes)]
    sources = [source, *sharing] if len({each.format for each in sharing}) == len(sharing) else [source]
    for each in sources:
        match = _IN_PREFIX.search(dict(each.processes).get(number, ""))
        paths = _IN_PATH.findall(each.path) if len(each.processes) == 1 else []
        if rank := (match[match.lastindex or 0] if match else next(reversed(paths), None)):
            return f"rank {int(rank)} ({where})"
    return f"{own.strip(' |')} ({where})" if own else where
