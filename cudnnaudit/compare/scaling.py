"""One model at several batch sizes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cudnnaudit.compare import environment
from cudnnaudit.compare.changes import LEAST_CHANGE
from cudnnaudit.compare.diff import compare
from cudnnaudit.compare.subject import KERNELS, Granularity, Subject
from cudnnaudit.errors import UsageError
from cudnnaudit.model.comparison import Pattern, Regression, Series
from cudnnaudit.model.wording import listed


def series(subjects: Sequence[Subject]) -> Series:
    for subject in subjects:
        if not subject.bases:
            raise UsageError(f"{subject.name}: it has no times, so no throughput; give a profile")
        if subject.batch is None:
            raise UsageError(f"{subject.name}: it does not show its batch size; give it as SIZE={subject.name}")
    subjects = sorted(subjects, key=lambda subject: subject.batch or 0)
    level = Granularity.of(subjects)
    if len({subject.batch for subject in subjects}) < max(len(subjects), 2):
        sizes = ", ".join(f"{subject.name} has {subject.batch}" for subject in subjects)
        raise UsageError(f"give one run for each of two or more batch sizes ({sizes}); SIZE=PATH sets a size")
    if level.basis is None:
        raise UsageError(f"the runs' times are of different kinds: {listed(each.bases[0] for each in subjects)}")
    runs, regressions = [compare(subjects[0], subjects[0], level).before], []
    subjects = [replace(subjects[0], given_steps=runs[0].steps), *subjects[1:]]
    for index, subject in enumerate(subjects[1:], 1):
        best = max(range(index), key=lambda earlier: runs[earlier].items_per_second or 0)
        found = compare(replace(subjects[best], given_steps=runs[best].steps), subject, level, per_item=True)
        runs.append(replace(found.after, time_us=(found.after.time_us or 0) * (subject.batch or 1)))
        is_lower = (runs[-1].items_per_second or 0) * (1 + LEAST_CHANGE) < (runs[best].items_per_second or 0)
        if is_lower and found.pattern is not Pattern.NO_CHANGE:
            regressions.append(Regression(runs[-1], runs[best], found))
    keys = [each.key for subject in subjects[1:] for each in environment.differences(subjects[0], subject).ranked]
    notes = [f"The runs also differ in {listed(others)}."] if (others := [k for k in keys if k != "batch size"]) else []
    if level.basis == KERNELS:
        notes.append(
            "Throughput is by kernel time. Launch gaps and data loading, which hurt small batches most, are left out."
        )
    return Series(tuple(runs), level.basis, tuple(regressions), tuple(notes))
