"""Checks and times one request on whole steps. Each `yield` lets the program run one step."""

from __future__ import annotations

import gc
import math
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any, cast

import torch

from ..core import surroundings
from ..core.places import why_failed
from ..core.ranks import AgreedClock, Agreement
from ..core.timing import Prefetch, Stopwatch
from .applying import applied, steps_autocast
from .checking import Errors, Reference
from .loaders import LoaderFollower
from .messages import TrialRequest, TrialResult
from .step import Step

_WARM_STEPS = 3
"""A CUDA graph is warmed in one, and recorded in the next."""
_ROUND_SECONDS, _UNEVEN_ROUND_SECONDS = 0.08, 0.25
_MOST_ROUND_STEPS = 40
_BRIEF_ROUND_STEPS = 3
"""With these, a program of 30 steps lasts through one trial."""
_ROUNDS, _FEW_ROUNDS = 7, 3
_SLOW_ROUND_SECONDS = 0.5
_HOPELESS = 1.5
"""A trial whose warm step takes this many times as long as the plain one gets few rounds."""
_LEAST_BACKLOG = 0.25
"""Of a step. A GPU that keeps up with the host still has its last kernels to run."""
_WRONG_ELSEWHERE = "its numbers are wrong on another rank"


class Testbed:
    def __init__(
        self,
        step: Step,
        loaders: LoaderFollower | None = None,
        unfollowed: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        """Within `unfollowed`, a model's call is no step of the program."""
        self._step, self._loaders, self._unfollowed = step, loaders, unfollowed
        self._lightning_modules = {call.lightning.lightning_module for call in step.calls if call.lightning}
        self._agreement = Agreement()
        self._clock = AgreedClock(self._agreement)
        self._changed_generation: int | None = None
        """The number of a `generate` call that began under other settings than those that hold now."""

    def run(self, request: TrialRequest) -> Generator[None, None, TrialResult]:
        try:
            with ExitStack() as undo:
                return (yield from (self._timed(request) if request.is_plain else self._tried(request, undo)))
        except Exception as error:
            return TrialResult(failure=why_failed(error))
        finally:
            if request.is_for_generation:
                self._changed_generation = self._step.generations.begun
            elif request.compiling:
                gc.collect()
                torch.cuda.empty_cache()

    def _tried(self, request: TrialRequest, undo: ExitStack) -> Generator[None, None, TrialResult]:
        """The check comes first, so that a wrong trial never touches the weights."""
        step, reference, errors = self._step, None, Errors()
        calls = [*(step.calls if request.code or request.compiling or request.skips_checkpoints else ())]
        if checked := [*calls, *(step.launches if request.allows_triton_tf32 else ())]:
            with self._unfollowed():
                reference = Reference(checked, request)
        checks_uncompiled = bool(reference and reference.is_random and request.compiles and not request.only_checks)
        if checks_uncompiled:
            with applied(request._replace(compiling=""), step):
                errors = self._errors(reference)
        start = self._clock.now()
        undo.enter_context(applied(request, step))
        for module in self._lightning_modules if request.autocasts_lightning else ():
            undo.enter_context(steps_autocast(module, getattr(torch, str(request.dtype))))
        if not checks_uncompiled:
            errors = self._errors(reference)
        if self._agreement.largest(bool(errors.wrong)):
            errors = errors._replace(wrong=errors.wrong or _WRONG_ELSEWHERE)
        timed = TrialResult()
        if not (errors.wrong or request.only_checks):
            if request.workers is not None and self._loaders:
                undo.enter_context(self._loaders.with_workers(request.workers))
            if request.is_for_generation:
                self._changed_generation = step.generations.begun
            steps = self._timed(request, start)
            timed = yield from (_marked(steps) if request.marks_steps else steps)
        return timed._replace(**errors._asdict(), is_checked_uncompiled=checks_uncompiled)

    def _errors(self, reference: Reference | None) -> Errors:
        with self._unfollowed():
            return reference.errors() if reference else Errors()

    def _timed(self, request: TrialRequest, start: float | None = None) -> Generator[None, None, TrialResult]:
        generations = self._step.generations
        while generations.current and self._changed_generation == generations.begun:
            yield
        prefetch = self._loaders.prefetch if self._loaders else Prefetch()
        gpu, stopwatch = surroundings.gpu_in_use(), Stopwatch(self._clock, prefetch)
        warm = yield from stopwatch.warm_up(_WARM_STEPS)
        if gpu:
            torch.cuda.reset_peak_memory_stats(gpu)
        seconds = _UNEVEN_ROUND_SECONDS if request.is_uneven else _ROUND_SECONDS
        most_steps = _BRIEF_ROUND_STEPS if request.is_brief else _MOST_ROUND_STEPS
        steps = prefetch.whole_bursts(min(math.ceil(seconds / warm.step_seconds), most_steps), warm.step_seconds)
        is_hopeless = request.plain_us is not None and warm.step_seconds * 1e6 > _HOPELESS * request.plain_us
        count = _FEW_ROUNDS if is_hopeless or steps * warm.step_seconds > _SLOW_ROUND_SECONDS else _ROUNDS
        yield  # The host gets ahead of the GPU again.
        rounds, backlog = yield from stopwatch.rounds(count, steps)
        return TrialResult(
            rounds_us=tuple(each * 1e6 for each in rounds),
            peak_memory=torch.cuda.max_memory_allocated(gpu) if gpu else None,
            setup_s=None if start is None else max(warm.ended_at - start - warm.steps * min(rounds), 0),
            has_backlog=gpu is not None and backlog > _LEAST_BACKLOG * min(rounds),
        )


def _marked(steps: Generator[None, None, TrialResult]) -> Generator[None, None, TrialResult]:
    is_public = hasattr(torch.compiler, "cudagraph_mark_step_begin")  # From PyTorch 2.2 on.
    marker: Any = torch.compiler if is_public else torch._inductor
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return cast(TrialResult, end.value)
        marker.cudagraph_mark_step_begin()
        yield
