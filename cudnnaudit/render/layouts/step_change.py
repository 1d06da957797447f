"""A step's elapsed time in two runs, as `diff` shows it."""

from __future__ import annotations

from cudnnaudit.model.comparison import Change, StepChange
from cudnnaudit.model.wording import duration, percent
from cudnnaudit.render.layouts import changes
from cudnnaudit.render.page import Column, Table

_LEAST_LISTED = 0.01
"""Of the longer step."""


def sentence(step: StepChange, already_said: str) -> str:
    times = f"{duration(step.before_us)} → {duration(step.after_us)}"
    busy = f"{percent(step.before_gpu_busy)} → {percent(step.after_gpu_busy)}"
    facts = f"Elapsed time of a step{' without the profiler' if step.is_untraced else ''}: {times}, GPU busy {busy}."
    if step.explanation == already_said:
        return facts
    if step.explanation:
        return f"{facts} {step.explanation[0].upper()}{step.explanation[1:]}."
    if step.doubts:
        return f"{facts} Host time is not compared; see the notes."
    return f"{facts} That is within the noise."


def table(step: StepChange) -> Table[Change]:
    """Empty where the gaps are not those of the program."""
    least_us = _LEAST_LISTED * max(step.before_us, step.after_us)
    parts = [
        Change(part.name.noun, part.before_us, part.after_us, status="")
        for part in step.parts
        if max(part.before_us, part.after_us) >= least_us and not step.doubts
    ]
    name: Column[Change] = Column("spent on", lambda part: part.name)
    before, _, after, delta = changes.TIMES
    return Table(
        parts, [name, before, after, delta], "Where a step's time goes", terminal_columns=[*changes.TIMES, name]
    )
