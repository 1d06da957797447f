"""Starts a program with the hook in each of its Pythons, hears what they say, and leaves no process behind."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from cudnnaudit.errors import UsageError
from cudnnaudit.live.injected.core.channel import CHANNEL_VARIABLE, Channel, Dispatch, Topic
from cudnnaudit.live.injected.core.injection import injected
from cudnnaudit.live.injected.core.request import HALT, REQUEST, Request
from cudnnaudit.live.launch import writable
from cudnnaudit.live.launch.confinement import PLAN, STOP, Confinement, Effects, GuardPlan, Refusal, load_gpu_driver
from cudnnaudit.live.launch.launcher import LaunchedProgram, is_alive, launched
from cudnnaudit.live.launch.trackers import without_trackers
from cudnnaudit.model.wording import listed

_PARKING_SECONDS = 3.0
"""A rank that waits in a collective for a parked one never parks."""
_HOOK_CHECK_SECONDS = 0.2
"""Importing PyTorch takes several times as long."""
_GUARD = "import sys; sys.path[:] = sys.argv[2:]; import cudnnaudit.live.launch.guard.process as p; p.main(sys.argv[1])"
_NO_HOOK = (
    "the program was stopped, since its PyTorch runs without cudnnaudit's hook. That needs Python 3.9 or later, "
    "without -S and not frozen; under --unprotected, also a PYTHONPATH that no launcher replaces, and no -I or -E. "
    "`cudnnaudit run` logs any program"
)


class HookedProgram:
    """The sets hold process ids."""

    def __init__(
        self, program: LaunchedProgram, channel: Channel, effects: Effects | None, say: Callable[[str], None]
    ) -> None:
        """A program that is cut short has `effects`."""
        self.program, self.channel, self._effects, self._say = program, channel, effects, say
        self._said: set[str] = set()
        self._expected = 1
        self._processes: dict[Topic, set[int]] = {topic: set() for topic in Topic}
        self._dispatches: dict[Topic, list[Dispatch]] = {topic: [] for topic in Topic}
        self._unparked: set[int] = set()
        self._checked_at = time.monotonic()
        self.notes: dict[str, None] = {}

    def having(self, topic: Topic) -> set[int]:
        return self._processes[topic]

    def said(self, topic: Topic) -> list[Any]:
        """The values of such dispatches: by rank, and each rank's in their order."""
        return [each.value for each in sorted(self._dispatches[topic], key=lambda each: each.rank)]

    @property
    def is_done(self) -> bool:
        """Whether every process that is to record has done so, or has ended."""
        done = self.having(Topic.DONE)
        joined = self.having(Topic.JOINED) | done
        return bool(done) and len(joined) >= self._expected and not any(map(_is_running, joined - done))

    def runs_on(self) -> bool:
        """Raises `UsageError` if it could not be started, or runs without the hook."""
        is_running = self.program.runs_on()
        self._listen()
        if is_running and self._effects and self._lacks_hook():
            raise UsageError(_NO_HOOK)
        return is_running

    def _listen(self) -> None:
        for dispatch in self.channel.receive():
            process, rank, topic, value = dispatch
            self._dispatches[topic].append(dispatch)
            self.having(topic).add(process)
            if topic is Topic.JOINED:
                self._expected = max(self._expected, value)
            elif topic is Topic.LEFT:
                self.having(Topic.JOINED).discard(process)
            elif topic is Topic.DONE and value:
                self._unparked.add(process)
            elif topic is Topic.PARKED:
                self._unparked.discard(process)
            elif topic is Topic.NOTE:
                self.notes[value] = None
            elif topic is Topic.PROGRESS and rank <= min(
                (each.rank for each in self._dispatches[Topic.JOINED]), default=rank
            ):
                self.say(value)
            elif topic is Topic.ASIDE and not value:
                self.having(topic).discard(process)
            elif topic is Topic.LEFT_RUNNING:
                self._note_left(value)
            elif topic is Topic.UNSTARTED:
                raise UsageError(value)
            elif topic is Topic.DISCARDED and self._effects:
                self._effects.discarded.update(dict.fromkeys(value))
            elif topic is Topic.REFUSED and self._effects:
                self._effects.refusals[Refusal(*value)] = None

    def _lacks_hook(self) -> bool:
        if self.having(Topic.HAS_TORCH) or time.monotonic() - self._checked_at < _HOOK_CHECK_SECONDS:
            return False
        self._checked_at = time.monotonic()
        has_torch = any(map(_has_loaded_torch, self.program.family()))
        self._listen()  # The hook speaks before PyTorch is loaded.
        return has_torch and not self.having(Topic.HAS_TORCH)

    def say(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._say(text)

    def halt(self) -> None:
        """Lets the processes that make steps finish the one that they are in, and with it any write that is real."""
        self.channel.post(HALT, True)
        deadline = time.monotonic() + _PARKING_SECONDS
        while self._unparked and time.monotonic() < deadline and self.runs_on():
            pass

    def stop(self) -> None:
        """One that is cut short is killed outright. A trainer that is asked to end saves a checkpoint."""
        has_ended = not self.program.family()
        if self._effects and psutil.LINUX:
            self.channel.post(STOP, True)
            self.program.wait()
        elif has_ended:
            self._note_left([process.pid for process in self._strays()])
        self.program.stop(self._strays, self._listen, asks=not self._effects)
        self._listen()

    def _note_left(self, pids: Sequence[int]) -> None:
        if pids:
            self.notes[f"The program left process {listed(pids)} running, which was ended."] = None

    def _strays(self) -> Iterator[psutil.Process]:
        """The processes that descend from the program, whoever their parent is by now."""
        since = psutil.Process().create_time()
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.create_time() >= since and process.environ().get(CHANNEL_VARIABLE) == self.channel.folder:
                    yield process


@contextmanager
def hooked(
    command: Sequence[str],
    environment: Mapping[str, str],
    request: Request,
    effects: Effects | None,
    *,
    say: Callable[[str], None] = lambda _: None,
    stdin: int | None = None,
    replaced_files: Mapping[str, str] | None = None,
) -> Iterator[HookedProgram]:
    """With `effects` the program is to be cut short, and is confined as they say. `say` is given progress.

    A confined program finds the texts of `replaced_files` at their paths.
    """
    with tempfile.TemporaryDirectory(prefix="cudnnaudit-") as folder:
        channel = Channel(os.path.realpath(folder))
        if effects:
            environment = without_trackers(environment, channel.folder)
        if effects and psutil.LINUX:
            environment = {**environment, writable.INDUCTOR_VARIABLE: writable.inductor_cache(environment)}
            plan = _plan(command, environment, request, effects.confinement, channel)
            channel.post(PLAN, plan._replace(replaced_files=replaced_files or {})._asdict())
            command = [sys.executable, "-I", "-c", _GUARD, channel.folder, *sys.path]
        closes_network = effects is not None and effects.confinement.closes_network
        channel.post(REQUEST, request._replace(requester=os.getpid(), closes_network=closes_network)._asdict())
        with launched(command, injected(environment, channel), stdin) as program:
            running = HookedProgram(program, channel, effects, say)
            try:
                yield running
            finally:
                running.stop()
                shutil.rmtree(writable.shared_twins(channel.folder), ignore_errors=True)  # If the guard was killed.


def _plan(
    command: Sequence[str], environment: Mapping[str, str], request: Request, allowed: Confinement, channel: Channel
) -> GuardPlan:
    confines = not allowed.unprotected
    if confines:
        load_gpu_driver()
    return GuardPlan(
        command=command,
        requester=os.getpid(),
        own_folders=[channel.folder, *request.folders()],
        writable=[*writable.made(writable.caches(environment)), *allowed.allow_write] if confines else [],
        confines=confines,
        allows_network=allowed.allow_network,
    )


def _has_loaded_torch(process: psutil.Process) -> bool:
    with suppress(OSError), open(f"/proc/{process.pid}/maps", "rb") as maps:
        return b"/libtorch_python.so" in maps.read()
    return False


def _is_running(pid: int) -> bool:
    with suppress(psutil.Error):
        return is_alive(psutil.Process(pid))
    return False
