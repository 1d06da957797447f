"""Runs orders on a step that is a function of this process."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import TypeVar

import torch

from cudnnaudit import api
from cudnnaudit.live.capture.tracing import Tracer, has_other_profiler
from cudnnaudit.live.hook.surroundings import drained_time
from cudnnaudit.live.trial.inside.capture import capturing, stepping_optimizers
from cudnnaudit.live.trial.inside.messages import Order, Timed
from cudnnaudit.live.trial.inside.places import why_failed
from cudnnaudit.live.trial.inside.surveying import survey
from cudnnaudit.live.trial.inside.testbed import Testbed
from cudnnaudit.live.trial.search import OVERTIME_SECONDS, OutOfTimeError
from cudnnaudit.model.audit import Audit

T = TypeVar("T")
_TRACED_STEPS = 3


class FunctionRunner:
    def __init__(self, step: Callable[[], object], models: Sequence[torch.nn.Module], deadline: float) -> None:
        self._step, self._deadline = step, deadline
        parts = {id(part): part for model in models for part in model.modules() if any(True for _ in part.parameters())}
        with capturing(parts.values()) as calls, stepping_optimizers() as found:
            step()
        self.seen = survey(calls, found, None, 0.0)
        self._testbed = Testbed(calls, found)

    def run(self, order: Order, *, autotunes: bool = False) -> Timed:
        with closing(self._testbed.run(order)) as steps:
            try:
                return self._driven(steps)
            except OutOfTimeError:
                raise
            except Exception as error:
                return Timed(failure=why_failed(error))

    def audit(self) -> Audit | None:
        """None without kernels to judge."""
        if self.seen.device != "cuda" or has_other_profiler():
            return None
        rounds_us = sorted(self.run(Order()).rounds_us)
        with tempfile.TemporaryDirectory(prefix="cudnnaudit-") as folder:
            path = os.path.join(folder, "trace.json")
            with Tracer(path, []) as tracer:
                tracer.start(cudnnaudit={"untraced_us": rounds_us[len(rounds_us) // 2] if rounds_us else None})
                for number in range(1, _TRACED_STEPS + 1):
                    with torch.profiler.record_function(f"ProfilerStep#{number}"):
                        self._step()
                drained_time()
            return api.check(path) if os.path.exists(path) else None

    def _driven(self, steps: Generator[None, None, T]) -> T:
        while time.monotonic() < self._deadline + OVERTIME_SECONDS:
            try:
                next(steps)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            self._step()
        raise OutOfTimeError
