"""Runs a program with cuDNN's and cuBLASLt's logging on, and sees it to its end however that comes."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

from cudnnaudit.errors import UsageError, cause_of
from cudnnaudit.live.capture.log_folder import LogFolder
from cudnnaudit.model.wording import listed

_POLL_SECONDS = 0.05
_GRACE_SECONDS = 5.0
_RELAY_SECONDS = 1.0
"""How long a program may take to end by a typed signal before we send it that signal ourselves."""
_SHELL_SIGNAL_BASE = 128
_TYPED = [each for each in signal.Signals if each.name in ("SIGINT", "SIGQUIT")]
_RELAYED = [*_TYPED, *(each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"))]
_PARTIAL = "the audit covers what it ran until then"


@dataclass(frozen=True, slots=True)
class Ending:
    status: int
    """As a shell gives it: 128 plus the number of a fatal signal. 0 where we stopped the program."""
    notes: tuple[str, ...]


def run_program(command: Sequence[str], folder: LogFolder, stop_after: float | None = None) -> Ending:
    """Runs the program to its end, or for `stop_after` seconds. It shares our terminal and standard streams."""
    with _caught() as received:
        try:
            program = subprocess.Popen(command, env=folder.environment, close_fds=False)
        except OSError as error:
            raise UsageError(f"{command[0]}: cannot be started: {cause_of(error)}") from None
        started, stopped = time.monotonic(), None
        while not _has_ended(program, _POLL_SECONDS):
            if not folder.enforce_cap():
                stopped = "because this disk cannot hold its log to the cap"
            elif stop_after is not None and time.monotonic() - started >= stop_after:
                stopped = f"after {stop_after:g} s, as asked"
            if stopped:
                _stop(program, folder)
            elif received:
                _relay(received.pop(0), program)
        folder.enforce_cap()
    notes = [f"The program was stopped {stopped}."] if stopped else list(_failure(program.returncode))
    if folder.is_full:
        notes.append(f"The logs reached their cap of {folder.cap / 2**20:,g} MiB; later calls are not audited.")
    if left := listed(str(process.pid) for process in folder.writers()):
        notes.append(f"The program left process {left} running; what that logs from now on is not audited or capped.")
    status = program.returncode if program.returncode >= 0 else _SHELL_SIGNAL_BASE - program.returncode
    return Ending(0 if stopped else status, tuple(notes))


@contextmanager
def _caught() -> Iterator[list[int]]:
    """Lists the signals that would have ended us. One that is ignored, as under nohup, stays so."""
    received: list[int] = []
    before = {number: signal.getsignal(number) for number in _RELAYED if signal.getsignal(number) is not signal.SIG_IGN}
    for number in before:
        signal.signal(number, lambda caught, _: received.append(caught))
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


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


def _stop(program: subprocess.Popen[bytes], folder: LogFolder) -> None:
    """Asks the program and all that it started to end; then makes them."""
    family: set[psutil.Process] = set()
    for action in (psutil.Process.terminate, psutil.Process.kill):
        for pid in (program.pid, *(writer.pid for writer in folder.writers())):
            with suppress(psutil.Error):
                parent = psutil.Process(pid)
                family |= {parent, *parent.children(recursive=True)}
        for process in family:
            with suppress(psutil.Error):
                action(process)
        deadline = time.monotonic() + _GRACE_SECONDS
        while any(map(_is_alive, family)) and time.monotonic() < deadline:
            folder.enforce_cap()
            time.sleep(_POLL_SECONDS)
    program.wait()


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _has_ended(program: subprocess.Popen[bytes], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        program.wait(seconds)
    return program.returncode is not None


def _failure(code: int) -> Iterator[str]:
    if code > 0:
        yield f"The program failed with exit status {code}; {_PARTIAL}."
    elif code < 0:
        yield f"The program was ended by signal {-code} ({signal.strsignal(-code)}); {_PARTIAL}."
