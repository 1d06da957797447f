"""The functions behind `cudnnaudit.diff` and `cudnnaudit.scaling`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from cudnnaudit import api
from cudnnaudit.compare.diff import compare
from cudnnaudit.compare.results import Diff, Scaling
from cudnnaudit.compare.scaling import series
from cudnnaudit.compare.subject import ComparedRun
from cudnnaudit.errors import UsageError
from cudnnaudit.inputs.scheduling import read_runs
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.readings import Reading
from cudnnaudit.readers.io.source import Location, Progress

Inputs: TypeAlias = Location | Sequence[Location]

_SIZED_PATH = re.compile(r"(?P<batch>\d{1,9})=(?P<path>.+)", re.DOTALL)


class _Given(NamedTuple):
    """A run, as the caller describes it."""

    inputs: Inputs
    steps: int | None
    batch: int | None = None

    @property
    def paths(self) -> Sequence[Location]:
        return self.inputs if isinstance(self.inputs, Sequence) and not isinstance(self.inputs, str) else [self.inputs]


def diff(
    before: Inputs,
    after: Inputs,
    *,
    steps: int | tuple[int, int] | None = None,
    gpu: str | None = None,
    jobs: int | None = 1,
    progress: Progress | None = None,
) -> Diff:
    """Explains how two runs differ. Each is a file, a folder or a list of what `check` reads.

    `steps` gives the number of steps in both runs, or in each, where the calls do not show it. `jobs` processes
    (None: one for each core) read the files.
    """
    steps_before, steps_after = steps if isinstance(steps, (tuple, list)) else (steps, steps)
    old, new = _subjects([_Given(before, steps_before), _Given(after, steps_after)], gpu, jobs, progress)
    return Diff(**vars(compare(old, new)))


def scaling(
    *runs: Inputs | Mapping[int, Inputs],
    steps: int | None = None,
    gpu: str | None = None,
    jobs: int | None = 1,
    progress: Progress | None = None,
) -> Scaling:
    """Finds the best batch size, and any at which throughput falls.

    A run's size is read from its inputs, or given as `"256=path"` or `{256: path}`.
    """
    sized = [each for run in runs for each in _with_sizes(run)]
    if len(sized) < 2:
        raise UsageError("give runs at two or more batch sizes")
    subjects = _subjects([_Given(inputs, steps, batch) for batch, inputs in sized], gpu, jobs, progress)
    return Scaling(**vars(series(subjects)))


def _with_sizes(run: Inputs | Mapping[int, Inputs]) -> list[tuple[int | None, Inputs]]:
    """The runs in one argument of `scaling`, each after its batch size if that is given."""
    if isinstance(run, Mapping):
        return list(run.items())
    if isinstance(run, str) and not os.path.exists(run):
        match = _SIZED_PATH.fullmatch(run)
        if match:
            return [(int(match["batch"]), match["path"])]
    return [(None, run)]


def _subjects(runs: list[_Given], gpu: str | None, jobs: int | None, progress: Progress | None) -> list[ComparedRun]:
    if any(number is not None and number < 1 for run in runs for number in (run.steps, run.batch)):
        raise UsageError("steps and batch sizes must be at least 1")
    given = api.resolve_gpu(gpu)
    with closing(read_runs([run.paths for run in runs], given, progress, jobs=jobs)) as read:
        return [_subject(run, readings, given) for run, readings in zip(runs, read, strict=True)]


def _subject(run: _Given, readings: list[Reading], gpu: Gpu | None) -> ComparedRun:
    for reading in readings:
        reading.input.raise_if_unreadable()
    if any(profile.launches for each in readings for profile in each.profiles):
        readings = list(map(_without_summary, readings))
    first = run.paths[0]
    name = os.fspath(first) if isinstance(first, (str, os.PathLike)) else readings[0].input.path
    return ComparedRun.of(name, readings, gpu, steps=run.steps, batch=run.batch)


def _without_summary(reading: Reading) -> Reading:
    """A table beside a trace holds the same time once more."""
    traces = tuple(
        profile for profile in reading.profiles if profile.launches or profile.replayed or not profile.kernels
    )
    if len(traces) == len(reading.profiles):
        return reading
    note = f"{reading.input.path}: its kernel totals are left out, since a trace is given too."
    return replace(reading, profiles=traces, omissions=(*reading.omissions, note))
