"""Decides when steps are warm, and times them. Each `yield` lets the program run one step."""

from __future__ import annotations

import math
import time
from collections.abc import Generator
from contextlib import closing
from statistics import median
from typing import Any, NamedTuple, Protocol, TypeVar, cast

T = TypeVar("T")

_ROUND_STEPS = 8
"""A drained queue keeps the host from working ahead of the GPU. That costs a round one step at most."""
_MOST_ROUND_STEPS = 24
"""A short program must last long enough to be traced."""
_SHORTEST_ROUND_SECONDS = 0.1
_LONGEST_ROUND_SECONDS = 4.0
_AGREEMENT = 1.05
"""Two rounds in a row that are this close are warm."""
_MOST_ROUNDS = 6
_TIMING_SECONDS = 10.0
"""After this long, or that many rounds, the steps are taken to be uneven by nature."""
_MOST_COMPILED_ROUNDS = 5
_MOST_WARM_STEPS = 30
_SHORTEST_STEP_SECONDS = 1e-6
_DRAIN_SECONDS = 8.0
_TRACED_STEPS = 3
_MOST_TRACED_STEPS = 16
_TRACE_SECONDS = 10.0


class Prefetch(NamedTuple):
    """A loader's workers deliver in bursts, and a pause lets them work ahead. Both make single steps uneven."""

    workers: int = 1
    batches: int = 0

    def in_turns(self, turn_steps: int) -> Prefetch:
        """Where so many steps count as one."""
        return Prefetch(math.ceil(self.workers / turn_steps), math.ceil(self.batches / turn_steps))

    def whole_bursts(self, steps: int, step_seconds: float) -> int:
        if self.workers * step_seconds > _TRACE_SECONDS:
            return steps
        return math.ceil(steps / self.workers) * self.workers

    def draining_steps(self, step_seconds: float) -> int:
        """Twice the batches, since the workers go on delivering meanwhile."""
        return min(2 * self.batches, math.ceil(_DRAIN_SECONDS / step_seconds))

    def traced_steps(self, step_seconds: float) -> int:
        steps = max(min(_TRACED_STEPS, int(_TRACE_SECONDS / step_seconds)), 1)
        return min(self.whole_bursts(steps, step_seconds), _MOST_TRACED_STEPS)


class StepTime(NamedTuple):
    step_seconds: float
    is_steady: bool = True


class Clock(Protocol):
    def now(self) -> float:
        """The time, once the GPU has done all that it was given."""

    def mark(self) -> Any:
        """Notes when the GPU reaches this point, without waiting for that."""

    def seconds(self, start: Any, end: Any) -> float: ...

    def compilations(self) -> int: ...


class WarmUp(NamedTuple):
    steps: int
    step_seconds: float
    """Of the last one."""
    ended_at: float


class Rounds(NamedTuple):
    step_seconds: tuple[float, ...]
    """The mean of each."""
    backlog_seconds: float
    """How long the GPU worked on after the last launch."""


def in_turns(steps: Generator[None, None, T], turn_steps: int) -> Generator[None, None, T]:
    """Lets the program run so many steps for each one that is asked for."""
    with closing(steps):
        while True:
            try:
                next(steps)
            except StopIteration as end:
                return cast(T, end.value)
            for _ in range(turn_steps):
                yield


class Stopwatch(NamedTuple):
    clock: Clock
    prefetch: Prefetch

    def warm_up(self, calm_steps: int) -> Generator[None, None, WarmUp]:
        """Runs steps until so many in a row compile nothing. Then it uses up what a loader made during the pause."""
        clock = self.clock
        count = calm = 0
        while calm < calm_steps and count < _MOST_WARM_STEPS:
            start, compilations = clock.now(), clock.compilations()
            yield
            end = clock.now()
            count, calm = count + 1, calm + 1 if clock.compilations() == compilations else 0
        for _ in range(2 * self.prefetch.batches):
            if clock.now() - end > _DRAIN_SECONDS:
                break
            yield
        return WarmUp(count, max(end - start, _SHORTEST_STEP_SECONDS), end)

    def rounds(self, count: int, steps: int) -> Generator[None, None, Rounds]:
        """The host never waits within them, and so runs ahead as far as it otherwise would."""
        marks = [self.clock.mark()]
        for _ in range(count):
            for _ in range(steps):
                yield
            marks.append(self.clock.mark())
        launched_at = time.perf_counter()
        backlog = self.clock.now() - launched_at
        return Rounds(tuple(self.clock.seconds(*pair) / steps for pair in zip(marks, marks[1:])), backlog)

    def steady_step(self) -> Generator[None, None, StepTime]:
        """Times rounds of steps until two agree. A round in which something was compiled voids all before it."""
        estimate = (yield from self.warm_up(1)).step_seconds
        rounds: list[float] = []
        spent, compiled_rounds = 0.0, 0
        while True:
            steps, compilations = round_steps(estimate, self.prefetch), self.clock.compilations()
            (estimate,), _ = yield from self.rounds(1, steps)
            if self.clock.compilations() != compilations and compiled_rounds < _MOST_COMPILED_ROUNDS:
                rounds, spent, compiled_rounds = [], 0.0, compiled_rounds + 1
                continue
            rounds.append(estimate)
            spent += steps * estimate
            if len(rounds) > 1 and max(rounds[-2:]) <= _AGREEMENT * min(rounds[-2:]):
                return StepTime(median(rounds[-2:]))
            if len(rounds) >= _MOST_ROUNDS or (len(rounds) > 1 and spent > _TIMING_SECONDS):
                later = rounds[1:]
                return StepTime(median(later), is_steady=max(later) < 2 * min(later))


def round_steps(step_seconds: float, prefetch: Prefetch) -> int:
    steps = min(max(_ROUND_STEPS, math.ceil(_SHORTEST_ROUND_SECONDS / step_seconds)), _MOST_ROUND_STEPS)
    steps = max(min(steps, int(_LONGEST_ROUND_SECONDS / step_seconds)), 1)
    return prefetch.whole_bursts(steps, step_seconds)
