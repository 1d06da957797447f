"""Starts a program on our terminal, passes signals on to it, and ends it together with all that it started."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from cudnnaudit.errors import UsageError, cause_of

_POLL_SECONDS = 0.05
_GRACE_SECONDS = 5.0
_RELAY_SECONDS = 1.0
"""How long a program may take to end by a typed signal before we send it that signal ourselves."""
_SHELL_SIGNAL_BASE = 128
_TYPED = [each for each in signal.Signals if each.name in ("SIGINT", "SIGQUIT")]
_RELAYED = [*_TYPED, *(each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"))]
_CATCHING: dict[int, list[int]] = {}
"""The lists of the open `caught_signals` blocks."""
_HANDLERS: dict[int, Any] = {}
"""Those from before the first block."""


class LaunchedProgram:
    def __init__(self, process: subprocess.Popen[bytes], received: list[int]) -> None:
        self._process, self._received = process, received
        self._has_relayed = self._was_stopped = False

    @property
    def was_signalled(self) -> bool:
        """Whether we were sent a signal meanwhile, such as Ctrl-C's."""
        return self._has_relayed or bool(self._received)

    @property
    def status(self) -> int:
        """As a shell gives it: 128 plus the number of a fatal signal. 0 while it runs."""
        code = self._process.returncode or 0
        return code if code >= 0 else _SHELL_SIGNAL_BASE - code

    @property
    def failure(self) -> str | None:
        """How it ended, unless that was well. The words follow "The program"."""
        code = self._process.returncode or 0
        if code < 0:
            return f"was ended by signal {-code} ({signal.strsignal(-code)})"
        return f"failed with exit status {code}" if code else None

    @property
    def has_failed_by_itself(self) -> bool:
        return bool(self.failure) and not self._was_stopped

    def runs_on(self) -> bool:
        """Passes on a signal that we were sent, and waits a moment for the program's end."""
        if self._received and self._process.returncode is None:
            self._has_relayed = True
            _relay(self._received.pop(0), self._process)
        return not _has_ended(self._process, _POLL_SECONDS)

    def family(self) -> list[psutil.Process]:
        """It and its descendants. Empty once it has ended."""
        with suppress(psutil.Error):
            if self._process.returncode is None:
                own = psutil.Process(self._process.pid)
                return [own, *own.children(recursive=True)]
        return []

    def wait(self) -> None:
        self._process.wait()

    def stop(
        self, strays: Callable[[], Iterable[psutil.Process]], meanwhile: Callable[[], object], *, asks: bool = True
    ) -> None:
        """Ends the program, its `strays` and all that these started. If it `asks`, they first get a while to do so."""
        self._was_stopped |= self._process.poll() is None
        family: dict[psutil.Process, None] = {}
        for is_asked in (True, False) if asks else (False,):
            family.update(dict.fromkeys(self.family()))
            for stray in strays():
                with suppress(psutil.Error):
                    family.update(dict.fromkeys((stray, *stray.children(recursive=True))))
            for process in family:  # Parents first, so that none sees its child die.
                with suppress(psutil.Error):
                    if is_asked:
                        process.terminate()
                    else:
                        process.kill()
            deadline = time.monotonic() + _GRACE_SECONDS
            while any(map(is_alive, family)) and time.monotonic() < deadline:
                meanwhile()
                time.sleep(_POLL_SECONDS)
        self._process.wait()


def program_name(command: Sequence[str]) -> str:
    """Its script, module or executable. Reports get shared, so they leave out its arguments, which may hold secrets."""
    script = next((word for word in command if word.endswith(".py") and not word.startswith("-")), None)
    is_module = len(command) > 2 and command[1] == "-m"
    return os.path.basename(script or command[2 if is_module else 0])


@contextmanager
def launched(
    command: Sequence[str], environment: Mapping[str, str], stdin: int | None = None
) -> Iterator[LaunchedProgram]:
    """The program shares our terminal and standard streams. Within the block, our signals are its."""
    with caught_signals() as received:
        try:
            process = subprocess.Popen(command, stdin=stdin, env=environment, close_fds=False)
        except OSError as error:
            raise UsageError(f"{command[0]}: cannot be started: {cause_of(error)}") from None
        yield LaunchedProgram(process, received)


@contextmanager
def caught_signals() -> Iterator[list[int]]:
    """Lists the signals that would have ended us. One that is ignored, as under nohup, stays so.

    Blocks may overlap in any order. The latest gets the signals, and the last to end puts the handlers back.
    """
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return
    _CATCHING[id(received)] = received
    for number in _RELAYED:
        if number not in _HANDLERS and signal.getsignal(number) is not signal.SIG_IGN:
            _HANDLERS[number] = signal.signal(number, _catch)
    try:
        yield received
    finally:
        while len(_CATCHING) == 1 and _HANDLERS:
            signal.signal(*_HANDLERS.popitem())
        del _CATCHING[id(received)]


def _catch(number: int, _: object) -> None:
    next(reversed(_CATCHING.values())).append(number)


def _relay(number: int, program: subprocess.Popen[bytes]) -> None:
    # A terminal sends Ctrl-C to the program too, and a second one could cut its clean-up short.
    if number in _TYPED and (_is_in_foreground() or _has_ended(program, _RELAY_SECONDS)):
        return
    program.send_signal(number)


def _is_in_foreground() -> bool:
    if sys.platform == "win32":
        return True
    with suppress(OSError), open(os.ctermid(), "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _has_ended(program: subprocess.Popen[bytes], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        program.wait(seconds)
    return program.returncode is not None
