"""Folds a log's executions into one count for each problem and plan, in memory that does not grow with the log."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from cudnnaudit.evidence.logs.autotuning import TuningFollower, TuningOutcome
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.names import PYTORCH
from cudnnaudit.model.operations import Conditions, Observation, Process, Usage
from cudnnaudit.model.plans import TENSOR_MATH_TYPES, Plan
from cudnnaudit.model.problems import Problem
from cudnnaudit.model.readings import ErrorGroup
from cudnnaudit.model.recorded.events import Device, Event, Execution, Failure, Malformed, Search
from cudnnaudit.model.recorded.execution_times import ExecutionTimes
from cudnnaudit.model.recorded.records import Call, Version
from cudnnaudit.readers.io.limits import LimitError

MAX_OPERATIONS = 200_000
KEPT_RECORDS = 5_000
"""So many operations keep their first record, for the HTML report."""

_Work = tuple[Problem, Plan, Device | None, bool]
"""The last says whether a Find call ran it."""


class _FirstCall(NamedTuple):
    """What an operation keeps of its first execution."""

    problem: Problem
    plan: Plan
    line: int
    version: Version | None
    workspace: int | None
    record: Call | None


@dataclass(slots=True)
class _Count:
    first: _FirstCall
    number: int
    process: int
    other_processes: set[int] | None = None
    """Made only when there is one, since a set is larger than all the rest."""
    calls: int = 0
    failed: int = 0
    withdrawn: bool = False
    alignment: int | None = None
    failure: Failure | None = None
    failures: int = 0

    def add(self, execution: Execution) -> None:
        self.calls += 1
        self.failed += execution.failed
        self.withdrawn |= execution.withdrawn
        if execution.process != self.process:
            self.other_processes = self.other_processes or set()
            self.other_processes.add(execution.process)
        if execution.alignment:
            self.alignment = min(self.alignment or execution.alignment, execution.alignment)
        if execution.failure:
            self.failure = self.failure or execution.failure
            self.failures += 1


class Tally:
    def __init__(self, *, keeps_records: bool = True) -> None:
        self._kept_records = KEPT_RECORDS if keeps_records else 0
        self.malformed: Malformed | None = None
        self.malformed_count = 0
        self.times = ExecutionTimes()
        self.processes: set[int] = set()
        self._counts: dict[_Work, _Count] = {}
        self._tuning = TuningFollower()
        self._asked: set[Problem] = set()
        self._timed: set[Problem] = set()
        self._errors: dict[tuple[object, ...], tuple[Failure, int]] = {}

    def add(self, event: Event) -> None:
        if isinstance(event, Execution):
            self._execution(event)
        elif isinstance(event, Search):
            if event.math_type in TENSOR_MATH_TYPES:
                self._asked.add(event.problem)
            if event.timed:
                self._timed.add(event.problem)
        elif isinstance(event, Failure):
            key = (event.function, event.root_cause)
            first, before = self._errors.get(key, (event, 0))
            self._errors[key] = (first, before + 1)
        else:
            self.malformed_count += 1
            self.malformed = self.malformed or event
        sizes = len(self._counts), len(self._errors), len(self._asked), len(self._timed), len(self._tuning.latest)
        if max(sizes) > MAX_OPERATIONS:
            raise LimitError(f"it holds more than the limit of {MAX_OPERATIONS:,} distinct operations or threads")

    @property
    def searched(self) -> frozenset[Problem]:
        """The problems whose candidates a Find call timed."""
        return frozenset(self._timed)

    def _execution(self, execution: Execution) -> None:
        key = (execution.problem, execution.plan, execution.device, execution.is_in_search)
        self.processes.add(execution.process)
        count = self._counts.get(key)
        if count is None:
            number = len(self._counts)
            count = self._counts[key] = _Count(self._first_call(execution, number), number, execution.process)
        elif execution.line < count.first.line:
            count.first = self._first_call(execution, count.number)
        self.times.add(execution, count.number)
        count.add(execution)
        if not execution.is_in_search:
            self._tuning.add(execution.process, execution.thread, count.first.problem, count.first.plan)
        elif execution.plan.math_type in TENSOR_MATH_TYPES:
            self._asked.add(execution.problem)

    def _first_call(self, execution: Execution, number: int) -> _FirstCall:
        return _FirstCall(
            problem=execution.problem,
            plan=execution.plan,
            line=execution.line,
            version=execution.version,
            workspace=execution.workspace,
            record=execution.record if number < self._kept_records else None,
        )

    def results(
        self, index: int, gpu_of: Callable[[Device | None], Gpu | None]
    ) -> tuple[list[Observation], list[ErrorGroup]]:
        """The operations of input `index` in order of their first lines, and its errors, those of trials too."""
        outcomes = self._tuning.outcomes()
        # Only PyTorch withdraws its request for tensor-op math.
        framework = PYTORCH if any(count.withdrawn for count in self._counts.values()) else None
        gpus = {device: gpu_of(device) for device in {device for _, _, device, _ in self._counts}}
        shared_conditions = lru_cache(1024)(Conditions)
        errors = [ErrorGroup(index, first, count) for first, count in self._errors.values()]
        operations = []
        self.times.order = [0] * len(self._counts)
        in_order = sorted(self._counts.items(), key=lambda item: item[1].first.line)
        for position, ((_, _, device, is_in_search), count) in enumerate(in_order):
            self.times.order[count.number] = position
            first = count.first
            followed = () if is_in_search else (count.process, *(count.other_processes or ()))
            by_process = {process: outcomes[process, first.problem] for process in followed}
            usage = self._usage(count, index, by_process, is_in_search=is_in_search)
            rivals = [plan for outcome in by_process.values() for plan in outcome.trials]
            beat_tensor_math = not usage.trial and any(plan.math_type in TENSOR_MATH_TYPES for plan in rivals)
            conditions = shared_conditions(
                gpu=gpus[device],
                version=first.version,
                framework=framework,
                workspace=first.workspace,
                alignment=count.alignment,
                tensor_math_asked=count.withdrawn or _is_among(first.problem, self._asked) or beat_tensor_math,
            )
            operations.append(Observation(first.problem, first.plan, usage, conditions))
            if count.failure:
                errors.append(ErrorGroup(index, count.failure, count.failures, operation=position))
        return operations, errors

    def _usage(
        self, count: _Count, index: int, by_process: Mapping[int, TuningOutcome], *, is_in_search: bool
    ) -> Usage:
        first = count.first
        settled = [process for process, outcome in by_process.items() if first.plan not in outcome.trials]
        was_searched = _is_among(first.problem, self._timed)
        has_won = was_searched or all(first.plan in by_process[each].tuned for each in settled)
        return Usage(
            input=index,
            first_line=first.line,
            calls=count.calls,
            failed_calls=count.failed,
            processes=_shared_processes(index, *settled),
            trial=not settled,
            tuned=bool(settled) and has_won,
            record=first.record if settled else None,
            is_in_search=is_in_search,
        )


@lru_cache(1024)
def _shared_processes(index: int, *processes: int) -> frozenset[Process]:
    """Most operations ran in the same ones, and a set is large."""
    return frozenset((index, process) for process in processes)


def _is_among(problem: Problem, searched: set[Problem]) -> bool:
    """A search for an algorithm knows nothing of fused steps."""
    return bool(searched) and (replace(problem, fused=()) if problem.fused else problem) in searched
