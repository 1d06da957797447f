"""Drives the recorder or the trials from a PyTorch process's steps, and stops it where it is safe to end."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
from collections.abc import Generator, Hashable
from contextlib import suppress
from typing import TYPE_CHECKING

from .core import network, surroundings
from .core.calls import CallFollower
from .core.channel import Channel, Topic
from .core.request import HALT, Request
from .core.steps import Boundary, CallKind, StepFinder
from .core.timing import in_turns
from .profile.labels import range_labels
from .profile.recorder import Recorder
from .tune.trials import Trials

if TYPE_CHECKING:
    from .predict.predictor import Predictor

_POLL_SECONDS = 0.1


class StepSession:
    def __init__(self, channel: Channel, request: Request) -> None:
        self._channel, self._request = channel, request
        self._finder = StepFinder()
        self._calls = CallFollower(self._on_call, self._finder.expect_training)
        self._around = surroundings.Surroundings()
        self._procedure: Recorder | Trials | Predictor
        if request.predicts_for:
            from .predict import predictor

            self._procedure = predictor.Predictor(channel, request, self._finder, self._calls, range_labels)
        elif request.runs_trials:
            self._procedure = Trials(channel, request, self._finder, self._calls)
        else:
            self._procedure = Recorder(channel, request, self._finder, self._calls, self._around)
        self._running: Generator[None, None, None] | None = None
        self._lock = threading.Lock()
        self._member: int | None = None
        """The id of the process that joined. A forked child has this object too."""
        self._is_on_cpu = self._is_done = False
        self._must_close_network = request.closes_network

    def begin(self) -> None:
        self._around.install()
        self._calls.install()

    def expects_steps(self) -> bool:
        return self._calls.has_weights or self._finder.count > 0

    def _on_call(self, call_kind: CallKind, caller: Hashable) -> None:
        if self._must_close_network and not network.is_building_model():
            self._must_close_network = False
            network.close_network(self._channel)
        if self._member not in (None, os.getpid()):
            self._calls.is_on, self._calls.labels = False, {}
        elif self._is_done:
            if self._channel.notice(HALT):
                self._park()
        else:
            with self._lock:
                try:
                    self._advance(call_kind, caller)
                except Exception as error:  # Nothing of ours may end the program.
                    self._procedure.notes.append(f"Profiling failed within the program: {error!r}.")
                    self._finish()

    def _advance(self, call_kind: CallKind, caller: Hashable) -> None:
        if surroundings.is_capturing():
            return
        if self._calls.failure:
            raise self._calls.failure
        boundary = self._finder.add(call_kind, caller, time.perf_counter())
        if boundary is None or self._finder.calls < self._request.settled_at or not (self._member or self._join()):
            return
        if boundary is Boundary.FIRST or self._running is None:
            self._abandon()
            self._channel.send(Topic.PROGRESS, f"found {'training' if self._finder.trains else 'inference'} steps")
            self._running = in_turns(self._procedure.run(), self._request.turn_steps)
        try:
            next(self._running)
        except StopIteration:
            self._finish()

    def _join(self) -> bool:
        if surroundings.is_loader_worker():
            self._calls.is_on = False
            return False
        if self._request.needs_gpu and not surroundings.uses_gpu():
            if not self._is_on_cpu:
                self._channel.send(Topic.ON_CPU)
            self._is_on_cpu = True
            return False
        # The child of a process that makes steps is its helper, unless both are ranks, as under Lightning.
        if self._channel.is_from_parent(Topic.JOINED) and not surroundings.is_rank():
            self._calls.is_on = False
            return False
        self._member = os.getpid()
        self._channel.send(Topic.JOINED, surroundings.local_ranks())
        atexit.register(self._at_exit)
        return True

    def _abandon(self) -> None:
        running, self._running = self._running, None
        if running is not None:
            running.close()

    def _finish(self) -> None:
        """The process runs on: another rank may still need it."""
        self._is_done = True
        self._calls.is_on = not self._request.keep_running
        self._send_notes()
        self._channel.send(Topic.DONE, True)

    def _send_notes(self) -> None:
        for note in self._procedure.notes:
            self._channel.send(Topic.NOTE, note)

    def _at_exit(self) -> None:
        if self._member != os.getpid() or self._is_done:
            return
        with suppress(Exception):
            self._abandon()
            if isinstance(self._procedure, Recorder):
                self._procedure.tell_of_end()
        self._send_notes()

    def _park(self) -> None:
        for stream in (sys.stdout, sys.stderr):
            with suppress(AttributeError, OSError, ValueError):
                stream.flush()
        self._channel.send(Topic.PARKED)
        while self._channel.is_open and self._request.has_requester():
            time.sleep(_POLL_SECONDS)
        os._exit(0)  # Whoever was to end us is gone.
