"""Starts a program with the hook in each of its Pythons, hears what they say, and leaves no process behind."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import psutil

from cudnnaudit.live.capture.launcher import LaunchedProgram, is_alive, launched
from cudnnaudit.live.hook.channel import CHANNEL_VARIABLE, Channel, Topic
from cudnnaudit.live.hook.injection import injected
from cudnnaudit.live.hook.request import HALT, REQUEST

_PARKING_SECONDS = 3.0
"""A rank that waits in a collective for a parked one never parks."""


class HookedProgram:
    """The sets hold process ids."""

    def __init__(self, program: LaunchedProgram, channel: Channel, say: Callable[[str], None]) -> None:
        self.program, self.channel, self._say = program, channel, say
        self._said: set[str] = set()
        self._expected = 1
        self._processes: dict[Topic, set[int]] = {topic: set() for topic in Topic}
        self._unparked: set[int] = set()
        self.notes: dict[str, None] = {}
        self.withheld: dict[str, None] = {}

    def having(self, topic: Topic) -> set[int]:
        return self._processes[topic]

    @property
    def is_done(self) -> bool:
        """Whether every process that is to record has done so, or has ended."""
        done = self.having(Topic.DONE)
        joined = self.having(Topic.JOINED) | done
        return bool(done) and len(joined) >= self._expected and not any(map(_is_running, joined - done))

    def runs_on(self) -> bool:
        is_running = self.program.runs_on()
        for process, topic, value in self.channel.receive():
            self.having(topic).add(process)
            if topic is Topic.JOINED:
                self._expected = max(self._expected, value)
            elif topic is Topic.LEFT:
                self.having(Topic.JOINED).discard(process)
            elif topic is Topic.DONE and value:
                self._unparked.add(process)
            elif topic is Topic.PARKED:
                self._unparked.discard(process)
            elif topic is Topic.WITHHELD:
                self.withheld[value] = None
            elif topic is Topic.NOTE:
                self.notes[value] = None
            elif topic is Topic.PROGRESS and process == min(self.having(Topic.JOINED), default=process):
                self.say(value)
            elif topic is Topic.ASIDE and not value:
                self.having(topic).discard(process)
        return is_running

    def say(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._say(text)

    def halt(self) -> None:
        """Lets the processes that make steps finish the one that they are in."""
        self.channel.post(HALT, True)
        deadline = time.monotonic() + _PARKING_SECONDS
        while self._unparked and time.monotonic() < deadline and self.runs_on():
            pass

    def stop(self, meanwhile: Callable[[], object]) -> None:
        """On SIGTERM a trainer may save this short run over its user's checkpoint, so it gets no chance to."""
        self.program.stop(self.strays, meanwhile, outright=self.having(Topic.DONE) | self.having(Topic.LAUNCHER))

    def strays(self) -> Iterator[psutil.Process]:
        """The processes that descend from the program, whoever their parent is by now."""
        since = psutil.Process().create_time()
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.create_time() >= since and process.environ().get(CHANNEL_VARIABLE) == self.channel.folder:
                    yield process


@contextmanager
def hooked(
    command: Sequence[str], environment: Mapping[str, str], request: object, say: Callable[[str], None]
) -> Iterator[HookedProgram]:
    """`request` is JSON for the hook. `say` is given progress, each line once."""
    with tempfile.TemporaryDirectory(prefix="cudnnaudit-") as folder:
        channel = Channel(folder)
        channel.post(REQUEST, request)
        with launched(command, injected(environment, channel)) as program:
            running = HookedProgram(program, channel, say)
            try:
                yield running
            finally:
                running.stop(meanwhile=running.runs_on)


def _is_running(pid: int) -> bool:
    with suppress(psutil.Error):
        return is_alive(psutil.Process(pid))
    return False
