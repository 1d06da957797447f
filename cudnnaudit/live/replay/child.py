"""Keeps a worker process, and starts another when a replay crashes or hangs it."""

from __future__ import annotations

import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import IO, Any, NamedTuple

from cudnnaudit.errors import MissingError

WORKER = "from cudnnaudit.live.replay.worker import main; main()"
_START_SECONDS = 300.0
_POLL_SECONDS = 0.1
_ENDED = object()
# These would change what is replayed, or write over the user's log.
_DROPPED = ("CUDNN_LOG", "TORCH_CUDNN_V8_API_", "NVIDIA_TF32_OVERRIDE", "CUDA_LAUNCH_BLOCKING")


class ReplayError(RuntimeError):
    """One request failed. Its text says how."""

    def __init__(self, cause: str, stage: object = None) -> None:
        super().__init__(cause)
        self.stage = stage


class Stage(NamedTuple):
    """What the worker sends when it turns to another part of a request. Each part has the whole timeout."""

    part: object


class Child:
    def __init__(self, timeout: float, *, legacy_api: bool = False) -> None:
        self._timeout = timeout
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith(_DROPPED)}
        if legacy_api:
            self._environment["TORCH_CUDNN_V8_API_DISABLED"] = "1"
        self._process: subprocess.Popen[bytes] | None = None
        self._resources = ExitStack()

    @property
    def is_running(self) -> bool:
        return self._process is not None

    def ask(self, name: str, *arguments: object, meanwhile: Callable[[], None] | None = None) -> Any:
        """Raises `ReplayError`, or `MissingError` if the worker finds no GPU."""
        if self._process is None:
            self._start()
        assert self._process and self._process.stdin
        with suppress(OSError):  # If it has died, the answer says so.
            self._process.stdin.write(pickle.dumps((name, arguments)))
            self._process.stdin.flush()
        return self._answer(self._timeout, meanwhile)

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process = None
        with suppress(OSError):
            self._resources.close()

    def _start(self) -> None:
        code = f"import sys; sys.path[:] = {[os.path.abspath(path) for path in sys.path]!r}; {WORKER}"
        self._errors = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        streams: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
        process = subprocess.Popen([sys.executable, "-c", code], env=self._environment, **streams)
        self._process = self._resources.enter_context(process)
        self._answers: queue.SimpleQueue[object] = queue.SimpleQueue()
        threading.Thread(target=_listen, args=(process.stdout, self._answers), daemon=True).start()
        self._answer(_START_SECONDS)

    def _answer(self, seconds: float, meanwhile: Callable[[], None] | None = None) -> Any:
        deadline, stage = time.monotonic() + seconds, None
        while time.monotonic() < deadline:
            try:
                answer = self._answers.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                if meanwhile:
                    meanwhile()
                continue
            if isinstance(answer, Stage):
                deadline, stage = time.monotonic() + seconds, answer.part
                continue
            if answer is _ENDED:
                answer = RuntimeError(self._last_words())
            elif not isinstance(answer, Exception):
                return answer
            # After any error but these two the CUDA context may be beyond use.
            if not any(words in str(answer) for words in ("NOT_SUPPORTED", "does not fit")):
                self.close()
            raise answer if isinstance(answer, MissingError) else ReplayError(str(answer), stage)
        self.close()
        raise ReplayError(f"it did not finish in {seconds:g} s", stage)

    def _last_words(self) -> str:
        assert self._process
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        code = self._process.returncode or 0
        self._errors.seek(max(self._errors.seek(0, os.SEEK_END) - 2000, 0))
        lines = self._errors.read().decode(errors="replace").strip().splitlines()
        how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        return f"it crashed the replaying process ({how}{f': {lines[-1][:200]}' if lines and code > 0 else ''})"


def _listen(stream: IO[bytes], answers: queue.SimpleQueue[object]) -> None:
    with suppress(EOFError, OSError, ValueError, pickle.UnpicklingError):
        while True:
            answers.put(pickle.load(stream))
    answers.put(_ENDED)
