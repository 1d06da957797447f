"""What `profile` does with a program's steps: warm, watch, time, trace, log. Each `yield` lets one step run.

Timing comes first, since a process that was profiled stays slower. The log comes last, since it stretches the gaps.
"""

from __future__ import annotations

import gc
import json
import math
import os
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote

import torch

from ..core import surroundings
from ..core.calls import CallFollower
from ..core.channel import Channel, Topic
from ..core.request import Request, ShortRun
from ..core.steps import StepFinder
from ..core.timing import Prefetch, StepTime, Stopwatch, in_turns
from .labels import range_labels
from .logs import is_logged_by_user, logged
from .tracing import Tracer, has_other_profiler
from .whole_loop import LoopWatcher

_RANKS_APART = 2
"""Steps by which one rank's host may be ahead of another's."""
_WATCH_SECONDS = 20.0
"""How long the outer loop may take to turn; or a third of a timeout that the user gave."""
_STILL_COLD = 1.3
"""Turns that were this much slower than warm ones held first calls, and are watched again."""
_LOOP_SECONDS = 2.5
"""Steps with inputs of many sizes even out over this long."""
_FIRST_LOOP_STEPS, _LOOP_STEPS_BEFORE_TRACE, _MOST_LOOP_STEPS = 16, 64, 2000


class _Schedule(NamedTuple):
    """Ranks share one. Otherwise each would time or trace its wait for another's profiler."""

    untraced_us: float
    start: int
    lead_in: int
    """Steps between readying the profiler and tracing, which use up what a loader prepared meanwhile."""
    steps: int
    loop: dict[str, Any]
    """The fields of a `WholeLoop`."""


def _has_turns(loop: dict[str, Any]) -> bool:
    """Whether a step is a turn of several phases."""
    return len(loop.get("phases", ())) > 1 and loop["traced_share"] == 1


class Recorder:
    def __init__(
        self,
        channel: Channel,
        request: Request,
        finder: StepFinder,
        calls: CallFollower,
        around: surroundings.Surroundings,
    ) -> None:
        self._channel, self._request = channel, request
        self._finder, self._calls, self._around = finder, calls, around
        self._watcher: LoopWatcher | None = None
        self.notes: list[str] = []

    def tell_of_end(self) -> None:
        """The program has ended before `run` did."""
        steps, request = self._finder.count, self._request
        if self._around.has_own_profiler or (request.traces and os.path.exists(request.path("trace"))):
            return
        if request.traces:
            self.notes.append(
                f"The program ended after {steps} steps, before any were traced, so there are no times. "
                "Let it run longer, or try --skip 2 --steps 1, which needs 6 steps."
            )
        loop = self._watcher.loop(steps) if self._watcher else {}
        self._channel.send(Topic.RAN_OUT, ShortRun(steps, {**loop, "settled_at": self._finder.settled_at}))

    def run(self) -> Generator[None, None, None]:
        self._watcher = None
        if self._request.skip is None and self._request.traces:
            yield from self._log()  # All that a program leaves which ends before it is warm.
        while self._finder.count < (self._request.skip or 0):
            yield
        while True:
            yield from self._stand_aside()
            schedule = yield from self._schedule()
            if not self._request.traces:
                self._channel.send(Topic.LOOP, schedule.loop)
                return
            while self._finder.count < schedule.start:
                yield
            turn_steps = schedule.loop.get("turn_steps", 1)
            if not (self._around.has_own_profiler or has_other_profiler()):
                is_traced = yield from in_turns(self._trace(schedule), turn_steps)
                if is_traced:
                    self._watcher = None  # Its records are large, and the program may keep running.
                    break
            yield
        if not is_logged_by_user():
            yield from in_turns(self._log(), turn_steps)

    def _stand_aside(self) -> Generator[None, None, None]:
        if self._around.has_own_profiler:
            self._channel.send(Topic.ASIDE, True)
            while self._around.has_own_profiler:
                yield
            self._channel.send(Topic.ASIDE, False)

    def _schedule(self) -> Generator[None, None, _Schedule]:
        """The first rank to have timed its steps decides for all."""
        if not surroundings.is_rank():
            return (yield from self._own_schedule(0))
        name = "training-schedule" if self._finder.trains else "inference-schedule"
        with closing(self._own_schedule(_RANKS_APART)) as own:
            try:
                while (posted := self._channel.notice(name)) is None:
                    yield next(own)
            except StopIteration as end:
                self._channel.post(name, end.value)
                posted = self._channel.notice(name) or end.value
        return _Schedule(*posted)

    def _own_schedule(self, delay: int) -> Generator[None, None, _Schedule]:
        request, loop = self._request, dict(self._request.known_loop)
        if request.skip is None:
            (estimate,), _ = yield from self._stopwatch(loop).rounds(1, 1)
            limit = request.timeout / 3 if request.timeout else _WATCH_SECONDS
            limit = min(limit, _WATCH_SECONDS) if request.times_loop else limit
            watch = partial(self._watch, estimate, limit)
            loop = yield from watch()
            if request.times_loop:  # What compiling left brings one long collection soon, which is no steady cost.
                gc.collect()
            timed = yield from in_turns(self._stopwatch(loop).steady_step(), loop.get("turn_steps", 1))
            if _has_turns(loop) and loop["turn_us"] > _STILL_COLD * timed.step_seconds * 1e6:
                loop = yield from watch()
            loop["settled_at"] = self._finder.settled_at
            if request.times_loop and loop.get("traced_share") == 1:
                yield from in_turns(self._time_loop(loop, timed), loop["turn_steps"])
        else:
            timing = self._stopwatch(loop).rounds(1, self._traced_steps(loop, step_seconds=1))
            rounds = yield from in_turns(timing, loop.get("turn_steps", 1))
            timed = StepTime(rounds.step_seconds[0])
        loop["is_on_cpu"] = not surroundings.uses_gpu()
        if not timed.is_steady:
            self.notes.append(
                "The steps never became even, so the traced ones may not be typical; see --skip, --steps."
            )
        return _Schedule(
            untraced_us=round(timed.step_seconds * 1e6, 1),
            start=self._finder.count + delay,
            lead_in=1 + self._prefetch(loop).draining_steps(timed.step_seconds),
            steps=self._traced_steps(loop, timed.step_seconds),
            loop=loop,
        )

    def _prefetch(self, loop: dict[str, Any]) -> Prefetch:
        return self._around.prefetch.in_turns(loop.get("turn_steps", 1))

    def _stopwatch(self, loop: dict[str, Any]) -> Stopwatch:
        return Stopwatch(surroundings.DeviceClock(surroundings.gpu_in_use()), self._prefetch(loop))

    def _traced_steps(self, loop: dict[str, Any], step_seconds: float) -> int:
        return self._request.steps or (1 if _has_turns(loop) else self._around.prefetch.traced_steps(step_seconds))

    def _watch(self, step_seconds: float, limit: float) -> Generator[None, None, dict[str, Any]]:
        self._watcher = LoopWatcher(self._finder, self._calls, self._around)
        return self._watcher.watch(step_seconds, limit, samples=not self._request.times_loop)

    def _time_loop(self, loop: dict[str, Any], timed: StepTime) -> Generator[None, None, None]:
        """In ever longer rounds, each of which is reported: a short program may end at any time."""
        stopwatch = self._stopwatch(loop)
        most_steps = _LOOP_STEPS_BEFORE_TRACE if self._request.traces else _MOST_LOOP_STEPS
        wanted = min(math.ceil(_LOOP_SECONDS / timed.step_seconds), most_steps)
        done, total_seconds, before = 0, 0.0, self._finder.units
        while done < wanted:
            steps = min(max(done, _FIRST_LOOP_STEPS), wanted - done)
            steps = stopwatch.prefetch.whole_bursts(steps, timed.step_seconds)
            (seconds,), _ = yield from stopwatch.rounds(1, steps)
            done, total_seconds = done + steps, total_seconds + seconds * steps
            loop["unit_us"] = total_seconds * 1e6 / (self._finder.units - before)
            self._channel.send(Topic.LOOP, loop)

    def _trace(self, schedule: _Schedule) -> Generator[None, None, bool]:
        """False if the program's own profiler took over."""
        path, notes = self._request.path("trace"), list[str]()
        self._channel.send(Topic.PROGRESS, f"a step takes {schedule.untraced_us / 1e3:.3g} ms; tracing")
        is_whole = False
        try:
            self._calls.labels = range_labels(self._calls.models.values())
            with Tracer(path, notes) as tracer, ExitStack() as logs:
                for _ in range(schedule.lead_in):
                    yield
                surroundings.drained_time()
                if is_logged_by_user():  # No step was untouched, and the report must know these for logged ones.
                    notes.append("Your own cuDNN log was on, which stretches the steps; turn it off for their time.")
                    logs.enter_context(logged(self._request, notes))
                    tracer.start()
                else:
                    # The profiler spoils a backslash, which the text of a line may need.
                    loop = quote(json.dumps(schedule.loop), safe=" ,:[]{}()=/")
                    tracer.start(
                        cudnnaudit={"untraced_us": schedule.untraced_us, "loop": loop, "torch": str(torch.__version__)}
                    )
                for _ in range(schedule.steps):
                    if tracer.has_given_way:
                        break
                    with torch.profiler.record_function(f"ProfilerStep#{self._finder.count}"):
                        yield
                surroundings.drained_time()
            is_whole = not tracer.has_given_way
        finally:
            self._calls.labels = {}
            if not is_whole:  # Its last step is cut short, or holds the program's ending.
                with suppress(FileNotFoundError):
                    os.unlink(path)
        if is_whole:
            self.notes += notes
            self._channel.send(Topic.LOOP, schedule.loop)
        return is_whole

    def _log(self) -> Generator[None, None, None]:
        with logged(self._request, self.notes):
            yield
