"""Keeps a worker process, and starts another when a replay crashes or hangs it."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing import Pipe
from typing import Any, NamedTuple

from cudnnaudit.errors import MissingError

WORKER = "from cudnnaudit.live.replay.worker import main; main()"
"""The code that the worker runs. Its one argument is the handle of its end of the connection."""
_START_SECONDS = 300.0
"""Importing torch from a network disk can take minutes."""
_POLL_SECONDS = 0.1
_EXIT_SECONDS = 5.0
_OUTPUT_TAIL_BYTES = 2000
_QUOTED_CHARACTERS = 200
_NOT_YET = object()
# After any error but these the CUDA context may be beyond use.
_HARMLESS = ("NOT_SUPPORTED", "does not fit")
# These would change what is replayed, or write over the user's log.
_DROPPED = (
    "CUDNN_LOG",
    "CUBLAS_LOG",
    "CUBLASLT_LOG",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    "TORCH_CUDNN_V8_API_",
    "NVIDIA_TF32_OVERRIDE",
    "CUDA_LAUNCH_BLOCKING",
)


class ReplayError(RuntimeError):
    """One request failed. Its text says how."""

    def __init__(self, cause: str, stage: object = None) -> None:
        super().__init__(cause)
        self.stage = stage


class Stage(NamedTuple):
    """What the worker sends when it turns to another part of a request. Each part has the whole timeout."""

    part: object


class Child:
    """The parent's side of one worker, which starts with the first request."""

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
        """Calls the worker's function `name`, and calls `meanwhile` now and then while that runs.

        Raises `ReplayError`, or `MissingError` if the worker finds no GPU.
        """
        if self._process is None:
            self._start()
        with suppress(OSError):  # If it has died, the answer says so.
            self._connection.send((name, arguments))
        return self._answer(self._timeout, meanwhile)

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process = None
        with suppress(OSError):
            self._resources.close()

    def _start(self) -> None:
        # Not `multiprocessing.Process`: it would import the user's main module again, and it takes no environment.
        code = f"import sys; sys.path[:] = {[os.path.abspath(path) for path in sys.path]!r}; {WORKER}"
        self._output = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        ours, theirs = Pipe()
        self._connection = self._resources.enter_context(ours)
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-c", code, str(theirs.fileno())],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                **_passing(theirs.fileno()),
            )
        self._process = self._resources.enter_context(process)
        self._answer(_START_SECONDS)

    def _answer(self, seconds: float, meanwhile: Callable[[], None] | None = None) -> Any:
        deadline, stage = time.monotonic() + seconds, None
        while time.monotonic() < deadline:
            answer = self._receive()
            if answer is _NOT_YET:
                if meanwhile:
                    meanwhile()
            elif isinstance(answer, Stage):
                deadline, stage = time.monotonic() + seconds, answer.part
            elif isinstance(answer, Exception):
                if not any(words in str(answer) for words in _HARMLESS):
                    self.close()
                raise answer if isinstance(answer, MissingError) else ReplayError(str(answer), stage)
            else:
                return answer
        self.close()
        raise ReplayError(f"it did not finish in {seconds:g} s", stage)

    def _receive(self) -> object:
        """The worker's next message, `_NOT_YET`, or an exception that says how it died."""
        try:
            return self._connection.recv() if self._connection.poll(_POLL_SECONDS) else _NOT_YET
        except (EOFError, OSError):
            return RuntimeError(f"it crashed the replaying process ({self._cause_of_death()})")

    def _cause_of_death(self) -> str:
        assert self._process
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        code = self._process.returncode or 0
        if code < 0:
            return signal.strsignal(-code) or f"signal {-code}"
        size = self._output.seek(0, os.SEEK_END)
        self._output.seek(max(size - _OUTPUT_TAIL_BYTES, 0))
        lines = self._output.read().decode(errors="replace").strip().splitlines()
        if code and lines:
            return f"exit status {code}: {lines[-1][:_QUOTED_CHARACTERS]}"
        return f"exit status {code}"


def _passing(handle: int) -> dict[str, Any]:
    """The arguments with which `Popen` lets the new process inherit one end of a connection."""
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, True)
        return {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})}
    return {"pass_fds": [handle]}
