"""What `tune` does with a program's steps: it describes one, then carries out the search's orders one by one."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from types import TracebackType

import torch

from ...hook.calls import CallFollower
from ...hook.channel import Channel
from ...hook.request import Request
from .capture import capturing, stepping_optimizers
from .loaders import LoaderFollower
from .messages import CRASH, SURVEY, Order, order_name, result_name
from .places import why_failed
from .surveying import survey
from .testbed import Testbed

_POLL_SECONDS = 0.005


class TrialPhases:
    def __init__(self, channel: Channel, request: Request, calls: CallFollower) -> None:
        self._channel, self._request, self._calls = channel, request, calls
        self._loaders = LoaderFollower()
        self._loaders.install()
        self._number = 0
        self._on_gpu_since = time.perf_counter()
        self.notes: list[str] = []
        torch.cuda._lazy_call(self._note_gpu)  # type: ignore[no-untyped-call]
        if request.autotunes:  # PyTorch keeps a shape's plan, so this must come before the first call.
            torch.backends.cudnn.benchmark = True

    def run(self) -> Generator[None, None, None]:
        self._loaders.begin_count()
        with capturing(self._outermost()) as calls, stepping_optimizers() as optimizers:
            yield
        seen = survey(calls, optimizers, self._loaders.end_count(), time.perf_counter() - self._on_gpu_since)
        self._channel.post(SURVEY, seen)
        testbed = Testbed(calls, optimizers, self._loaders, self._unfollowed)
        sys.excepthook = self._tell_of_crash
        while True:
            timed = yield from testbed.run(self._next_order())
            self._channel.post(result_name(self._number), timed)
            self._number += 1

    def _note_gpu(self) -> None:
        self._on_gpu_since = time.perf_counter()

    def _outermost(self) -> list[torch.nn.Module]:
        owners = list(self._calls.models.values())
        return list(
            {id(part): part for each in owners for part in each.modules() if id(part) in self._calls.models}.values()
        )

    def _next_order(self) -> Order:
        """The program stands still meanwhile. That saves its steps, and it is ended here, between two of them."""
        while (order := self._channel.notice(order_name(self._number))) is None:
            if not (self._channel.is_open and self._request.has_requester()):
                os._exit(0)  # Its weights went through trials, so it must not run on.
            time.sleep(_POLL_SECONDS)
        return Order(*order)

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
            self._channel.post(CRASH, why_failed(error))
