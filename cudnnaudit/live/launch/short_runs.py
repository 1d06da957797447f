"""A program that ends before it is traced is started once more, on a schedule that fits the steps that it made."""

from __future__ import annotations

from cudnnaudit.live.injected.core.request import Request
from cudnnaudit.live.launch.confinement import Effects
from cudnnaudit.live.launch.profiled import ProfiledProgram, short_runs

STARTED_AGAIN = "The program ends soon, so it was started again, and timed on fewer steps than usual."
_LEAST_STEPS = 6
"""Two to find them, and one each to time, to ready the profiler, to trace and to log."""
_STEPS_FOR_SEVERAL = 12
_WARM_STEPS = 10
_WARM_PART = 8
"""The first eighth lies within the first epoch of a program that has too few epochs to trace a whole one."""


def second_request(first: ProfiledProgram, effects: Effects | None, seconds_spent: float) -> Request | None:
    """None where a second start would not help, or would repeat what the program may really write or send."""
    if not (effects and effects.confinement.withholds_all) or first.status or first.running.program.was_signalled:
        return None
    options, run = first.options, min(short_runs(first.running), key=lambda each: each.steps, default=None)
    timeout = options.timeout and options.timeout - seconds_spent
    if run is None or run.steps < _LEAST_STEPS or options.skip is not None or (timeout is not None and timeout <= 0):
        return None
    skip = max(run.steps // _WARM_PART, min(run.steps // 3, _WARM_STEPS), run.loop.get("turn_steps", 1))
    steps = options.steps or (1 if run.steps < _STEPS_FOR_SEVERAL else None)
    return options._replace(skip=skip, steps=steps, known_loop=run.loop, timeout=timeout)
