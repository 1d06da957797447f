"""What `tune` does with a program's steps: it describes one, then carries out the search's requests one by one."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Any

import torch

from ..core.calls import CallFollower
from ..core.channel import Channel, Topic
from ..core.places import why_failed
from ..core.request import Request
from ..core.steps import StepFinder
from . import sites
from .capture import stepping_optimizers
from .generation import GenerationFollower
from .loaders import LoaderFollower
from .messages import TrialRequest, request_name
from .step import Step
from .surveying import survey
from .testbed import Testbed

_POLL_SECONDS = 0.005


class Trials:
    def __init__(self, channel: Channel, settings: Request, finder: StepFinder, calls: CallFollower) -> None:
        self._channel, self._settings, self._finder, self._calls = channel, settings, finder, calls
        self._loaders = LoaderFollower()
        self._loaders.install()
        self._generations = GenerationFollower()
        self._generations.install()
        sites.install()
        self._number = 0
        self._optimizers: list[Any] = []
        self._training: Generator[None, None, None] | None = None
        self._on_gpu_since = time.perf_counter()
        self.notes: list[str] = []
        torch.cuda._lazy_call(self._note_gpu)  # type: ignore[no-untyped-call]
        if settings.autotunes:  # PyTorch keeps a shape's plan, so this must come before the first call.
            torch.backends.cudnn.benchmark = True

    def run(self) -> Generator[None, None, None]:
        """It is begun anew whenever the steps are of another kind. A trial on training outlasts a validation."""
        if self._training:
            with stepping_optimizers() as optimizers:
                yield
            if not optimizers:
                yield from self._stand_aside()
            if any(each not in self._optimizers for each in optimizers):  # A rarer one now ends the step.
                self._training.close()
                self._training = None
        if not self._training:
            self._loaders.begin_count()
            step = Step(self._generations)
            with step.learning(self._outermost()):
                yield
            self._optimizers = step.optimizers
            lead_s = time.perf_counter() - self._on_gpu_since
            with self._unfollowed():
                seen = survey(step, self._loaders.end_count(), lead_s, has_optimizer=self._finder.may_train)
            self._channel.send(Topic.SURVEY, seen)
            trials = self._trials(Testbed(step, self._loaders, self._unfollowed), step.trains)
            if not self._optimizers:
                yield from trials
            self._training = trials
        for _ in self._training:
            yield

    def _trials(self, testbed: Testbed, trains: bool) -> Generator[None, None, None]:
        sys.excepthook = self._tell_of_crash
        while True:
            request = self._next_request()
            if request.trains and not trains:
                yield from self._stand_aside()
            if request.trains is False and trains:
                os._exit(0)  # The steps that it is for are over, until the program is started again.
            timed = yield from testbed.run(request)
            self._channel.send(Topic.RESULT, [self._number, timed])
            self._number += 1

    def _stand_aside(self) -> Generator[None, None, None]:
        """Until the steps change their kind again."""
        self._channel.send(Topic.ASIDE, True)
        try:
            while True:
                yield
        finally:
            self._channel.send(Topic.ASIDE, False)

    def _note_gpu(self) -> None:
        self._on_gpu_since = time.perf_counter()

    def _outermost(self) -> list[torch.nn.Module]:
        owners = list(self._calls.models.values())
        return list(
            {id(part): part for each in owners for part in each.modules() if id(part) in self._calls.models}.values()
        )

    def _next_request(self) -> TrialRequest:
        """The program stands still meanwhile. That saves its steps, and it is ended here, between two of them."""
        while (request := self._channel.notice(request_name(self._number))) is None:
            if not (self._channel.is_open and self._settings.has_requester()):
                os._exit(0)  # Its weights went through trials, so it must not run on.
            time.sleep(_POLL_SECONDS)
        return TrialRequest(*request)

    @contextmanager
    def _unfollowed(self) -> Iterator[None]:
        self._calls.is_on = False
        try:
            yield
        finally:
            self._calls.is_on = True

    def _tell_of_crash(self, kind: type[BaseException], error: BaseException, _: TracebackType | None) -> None:
        """A trial's exception is its result, and no traceback for the user."""
        if not issubclass(kind, KeyboardInterrupt):
            self._channel.send(Topic.CRASH, why_failed(error))
