"""Makes each matrix product count once, though it may stand in both of cuBLAS's logs and in a trace.

Those logs' clocks have whole seconds, so products are paired by their sizes and types, and not by time.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from cudnnaudit.evidence.logs.processes import logged_ids
from cudnnaudit.evidence.verdicts import judge
from cudnnaudit.families.matmul.problem import is_column_major
from cudnnaudit.model.names import MATMUL, Api, Verdict
from cudnnaudit.model.operations import Observation
from cudnnaudit.model.readings import Reading

_LOGGED = (Api.CUBLAS, Api.CUBLASLT)


def is_logged_product(op: Observation) -> bool:
    return op.api in _LOGGED


def without_repeats(readings: Sequence[Reading]) -> Sequence[Reading]:
    """Without the classic log's calls that cuBLASLt's log of the same process has too, with its algorithm."""
    by_input = [reading.operations for reading in readings]
    if not any(op.api is Api.CUBLAS for operations in by_input for op in operations):
        return readings
    ids = [logged_ids(reading) for reading in readings]
    repeated: list[Counter[Hashable]] = [Counter() for _ in by_input]
    for counts, operations in zip(repeated, by_input, strict=True):
        for op in operations:
            if op.api is Api.CUBLASLT:
                counts[sizes(op)] += op.calls
    with_lt: dict[int, list[int]] = defaultdict(list)
    for index, counts in enumerate(repeated):
        for number in ids[index] if counts else ():
            with_lt[number].append(index)
    kept: list[list[Observation]] = []
    for index, operations in enumerate(by_input):
        kept.append([])
        has_classic = any(op.api is Api.CUBLAS for op in operations)
        related = {index}.union(*(with_lt[number] for number in ids[index])) if has_classic else set()
        twins = [repeated[other] for other in sorted(related)]
        for op in operations:
            calls = op.calls
            for counts in twins if op.api is Api.CUBLAS else ():
                shared = min(calls, counts[sizes(op)])
                counts[sizes(op)] -= shared
                calls -= shared
            if calls:
                kept[-1].append(op if calls == op.calls else _with_calls(op, calls))
    return [replace(reading, operations=tuple(own)) for reading, own in zip(readings, kept, strict=True)]


def gathered(logged: Iterable[Observation]) -> list[Observation]:
    """One for each problem and plan, in however many files its calls stand. Those that a trace timed stay apart."""
    found: dict[Hashable, Observation] = {}
    for position, op in enumerate(logged):
        key = position if op.timed_calls else (op.problem, op.plan, op.gpu, op.trial)
        found[key] = found[key].merged(op) if key in found else op
    return list(found.values())


def paired(logged: Sequence[Observation], traced: Sequence[Observation]) -> tuple[list[Observation], list[Observation]]:
    """Both lists of one process, with each traced product moved to the place of its logged twin and joined with it."""
    candidates: dict[Hashable, list[int]] = defaultdict(list)
    for position, op in enumerate(logged):
        if is_logged_product(op) and not op.trial:
            candidates[sizes(op)].append(position)
    twins: dict[int, list[Observation]] = defaultdict(list)
    alone = []
    for op in traced:
        positions = candidates.get(sizes(op), []) if op.family == MATMUL else []
        positions = [position for position in positions if not contradict(logged[position], op)]
        if positions:
            # Of those that fit equally, the first that has no twin yet: both lists are in order of first calls.
            best = max(positions, key=lambda position: (likeness(logged[position], op), position not in twins))
            twins[best].append(op)
        else:
            alone.append(op)
    joined = [each for position, op in enumerate(logged) for each in _joined(op, twins.get(position, []))]
    return joined, alone


def sizes(op: Observation) -> Hashable:
    """PyTorch has cuBLAS compute the transposed product where that suits the result's strides, which swaps m and n."""
    dtype = (op.problem.operand_type or "").removesuffix("fn")
    return dtype, op.batch, op.k, frozenset((op.m, op.n))


def likeness(logged: Observation, traced: Observation) -> int:
    views = [(op.m, is_column_major(op.x), is_column_major(op.w), "bias" in op.fused) for op in (logged, traced)]
    return sum(one == other for one, other in zip(*views, strict=True))


def contradict(logged: Observation, traced: Observation) -> bool:
    return {judge(logged).verdict, judge(traced).verdict} == {Verdict.YES, Verdict.NO}


def _joined(logged: Observation, twins: Sequence[Observation]) -> Iterable[Observation]:
    """The trace knows the problem as the framework wrote it, and the log the plan. Either may cover more steps."""
    if not twins:
        yield logged
    scale = max(logged.calls / (sum(twin.calls for twin in twins) or 1), 1)
    for twin in twins:
        usage = replace(logged.usage, calls=round(twin.calls * scale), name=twin.name)
        conditions = replace(logged.conditions, gpu=logged.gpu or twin.gpu, framework=twin.framework)
        yield Observation(twin.problem, logged.plan, usage, conditions, twin.measurement)


def _with_calls(op: Observation, calls: int) -> Observation:
    return replace(op, usage=replace(op.usage, calls=calls))
