"""Watches a program, outside its timed steps, until its outer loop has turned. Each `yield` lets it run one step."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Generator, Hashable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch

from ..core import surroundings
from ..core.arguments import token_count
from ..core.calls import CallFollower
from ..core.loops import enclosing_loops
from ..core.phases import TRAINING, Call, Turns, phase_names, step_count, whole_turns
from ..core.steps import CallKind, StepFinder
from ..core.timing import round_steps
from .host_lines import LineSampler
from .labels import model_names
from .waste import WasteMeter

_SHORT_TURN_SECONDS = 2.0
"""A turn of up to this long is timed and traced as one step."""
_LEAST_TURNS = 5
"""Unless the program has fewer than it takes to warm up, to time one and to trace one."""
_ENOUGH_SECONDS = 0.5
_CHECK_SECONDS = 0.2
_MOST_CALLS = 200_000
_MOST_RESTARTS = 5


class _Record(NamedTuple):
    call: Call
    mark: Any
    host_time: float
    steps: int
    units: int


class LoopWatcher:
    def __init__(self, finder: StepFinder, calls: CallFollower, around: surroundings.Surroundings) -> None:
        self._finder, self._calls, self._around = finder, calls, around
        self._records: list[_Record] = []
        self._waste, self._sampler = WasteMeter(), LineSampler(around, calls.is_within_call)
        self._clock = surroundings.DeviceClock(surroundings.gpu_in_use())
        self._deadline = 0.0
        self._has_turned = True
        """A program that ends while it is watched has shown all its phases."""

    def watch(self, step_seconds: float, limit: float, *, samples: bool) -> Generator[None, None, dict[str, Any]]:
        """Gives the fields of a `WholeLoop`. `limit` is in seconds."""
        self._deadline = time.perf_counter() + limit
        with ExitStack() as stack:
            stack.enter_context(self._waste.measuring())
            if samples:
                stack.enter_context(self._sampler.sampling())
            stack.callback(setattr, self._calls, "on_start", None)
            self._calls.on_start = self._note
            self._has_turned = yield from self._until_turned(round_steps(step_seconds, self._around.prefetch), limit)
        return self.loop()

    def loop(self, total_steps: float = math.inf) -> dict[str, Any]:
        """As far as it was watched, in a program that makes so many steps."""
        self._clock.now()
        return {**self._summary(total_steps), **self._waste.facts(), "has_turned": self._has_turned}

    def _until_turned(self, least_steps: int, limit: float) -> Generator[None, None, bool]:
        clock, around = self._clock, self._around
        loops = enclosing_loops(sys._getframe())
        # A harness hides its loop over epochs, and `generate` its loop over tokens.
        has_outer_loop = len(loops) > 1 or (not loops and around.epoch_batches > 0)
        position, turns, steps, restarts = self._position(loops), 0, 0, 0
        compilations, started, checked = clock.compilations(), time.perf_counter(), 0.0
        batches = around.batches
        while True:
            yield
            steps, now, before = steps + 1, time.perf_counter(), position
            position = self._position(loops)
            turns += any(one is not other for one, other in zip(position, before))
            if clock.compilations() != compilations and restarts < _MOST_RESTARTS:
                self._deadline += now - started
                self._records, steps, turns, restarts = [], 0, 0, restarts + 1
                compilations, started, batches = clock.compilations(), now, around.batches
            if steps < least_steps or now - checked < max(_CHECK_SECONDS, (now - started) / 20) * (steps > least_steps):
                continue
            checked, names = now, self._names()
            least_turns = 1 if now - started > _SHORT_TURN_SECONDS else 2
            if len(set(names)) > 1:
                if whole_turns(names, is_warm=True) and now - started > _ENOUGH_SECONDS:
                    return True
            elif turns >= least_turns or not (has_outer_loop or self._is_decoding()):
                return True
            epoch_seconds = around.epoch_batches * (now - started) / max(around.batches - batches, 1)
            if now > self._deadline or epoch_seconds > limit or len(self._records) > _MOST_CALLS:
                return turns > 1 or whole_turns(names, is_warm=False) is not None

    def _position(self, loops: Sequence[Any]) -> list[object]:
        return loops[0].values() if loops and loops[0].variables else [self._around.epoch]

    def _is_decoding(self) -> bool:
        return not self._finder.trains and any(each.call.tokens == 1 for each in self._records)

    def _note(self, kind: CallKind, caller: Hashable, arguments: Sequence[Any], options: Mapping[str, Any]) -> None:
        if surroundings.is_capturing():
            return
        model, call = self._calls.models.get(caller), Call(kind, caller)  # type: ignore[call-overload]
        if kind is CallKind.MODEL:
            self._waste.add_call(caller if model is None else id(model), arguments, options)
            is_in_eval = model is not None and not model.training
            key = str(id(model)) if model is not None else ""
            call = Call(kind, caller, key, torch.is_grad_enabled(), is_in_eval, token_count(arguments, options))
        elif kind is CallKind.BACKWARD:
            self._waste.add_backward()
        now = time.perf_counter()
        if self._finder.trains and now < self._deadline:  # A long validation is no new kind of step.
            self._finder.expect_training()
        self._records.append(_Record(call, self._clock.mark(), now, self._finder.count, self._finder.units))

    def _names(self) -> list[str]:
        calls = [each.call for each in self._records]
        return phase_names(calls, began_with_inference=self._finder.began_with_inference)

    def _without_turns(self, names: Sequence[str]) -> Turns:
        """A single phase is taken up to the start of its last step, since that step's end has no record."""
        steps = [each.steps for each in self._records]
        if len(set(names)) == 1 and steps[0] != steps[-1]:
            return Turns(0, steps.index(steps[-1]), 0)
        return Turns(0, len(steps) - 1, 0)

    def _summary(self, total_steps: float) -> dict[str, Any]:
        records, names = self._records, self._names()
        turns = whole_turns(names, is_warm=True) or whole_turns(names, is_warm=False)
        start, end, count = turns or self._without_turns(names)
        if end <= start:
            return {}
        first, last = records[start], records[end]
        seconds = [self._clock.seconds(records[at].mark, records[at + 1].mark) for at in range(start, end)]
        calls, names, total = [each.call for each in records[start:end]], names[start:end], sum(seconds) or 1e-9
        titles = {str(key): title for key, title in model_names(self._calls.models.values()).items()}
        phases: list[dict[str, Any]] = []
        for name in dict.fromkeys(names):
            own = [at for at, each in enumerate(names) if each == name]
            steps, spent = step_count([calls[at] for at in own]), sum(seconds[at] for at in own)
            title = titles.get(name, name or "compiled code")
            phases.append({"name": title, "share": spent / total, "count": steps, "time_us": spent / steps * 1e6})
        turn_steps = max(round((last.steps - first.steps) / count), 1) if count else 1
        is_short = bool(count) and total / count <= _SHORT_TURN_SECONDS and total_steps >= _LEAST_TURNS * turn_steps
        is_one_step = bool(count) and last.steps - first.steps <= count
        stepping = next((each for each in phases if each["name"] == TRAINING), max(phases, key=lambda p: p["share"]))
        forward = (each for call, each in zip(calls, seconds) if call.kind is CallKind.MODEL and call.learns)
        trains = any(call.kind.trains for call in calls)
        updates = [call.caller for call in calls if call.kind is CallKind.OPTIMIZER]
        backward_passes = sum(call.kind is CallKind.BACKWARD for call in calls)
        return {
            "phases": phases,
            "host_lines": self._sampler.lines(first.host_time, last.host_time),
            "turn_steps": turn_steps if is_short else 1,
            "traced_share": 1.0 if is_short or is_one_step else stepping["share"],
            "turn_us": total * 1e6 / max(count, 1),
            "unit_us": total * 1e6 / units if (units := last.units - first.units) else None,
            "forward_share": sum(forward) / total if trains else 0.0,
            "accumulates": len(set(updates)) == 1 and backward_passes > len(updates) + 1,
            "keeps_gradients": self._calls.keeps_gradients() and not (trains or self._finder.may_train),
        }
