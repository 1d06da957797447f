"""Runs a program until it has been profiled, or until it is clear that it will not be."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from cudnnaudit.live.injected.core.channel import Topic
from cudnnaudit.live.injected.core.request import STEPS_BEGUN, Request, ShortRun
from cudnnaudit.live.launch.confinement import Effects
from cudnnaudit.live.launch.hooked import HookedProgram, hooked
from cudnnaudit.live.launch.launcher import program_name
from cudnnaudit.live.launch.log_folder import LogFolder
from cudnnaudit.model.decoding import decoded
from cudnnaudit.model.whole_loop import WholeLoop
from cudnnaudit.readers.cudnn_log.skimming import WANTED

DEFAULT_TIMEOUT = 300.0
_LOG_SECONDS = 5.0
"""How long a program that records nothing else is logged, from its first operation on."""
_CPU_SECONDS = 20.0
"""How long a program may make steps on the CPU alone, unless the user gives a timeout."""
_WORK = re.compile(rb"function cudnn(?:BackendExecute|Convolution(?:Forward|Backward|Bias)|RNNForward)|\]\[Trace\]\[")
_OWN_LOG_SWITCHES = {"CUDNN_": ("CUDNN_LOGDEST_DBG",), "CUBLASLT_": ("CUBLASLT_LOG_LEVEL", "CUBLASLT_LOG_MASK")}
"""By the start of a library's variables, those that show that the user logs it."""
_ONLY_LOGS = "Only the logs of cuDNN and cuBLAS were taken. Not seen: kernels, times, steps and the names of layers."
_ASIDE = "The program's own profiler is active, so its steps are not traced until that ends."


class ProfiledProgram:
    """What was recorded, once `wait` has returned."""

    def __init__(self, running: HookedProgram, folder: LogFolder, options: Request, name: str) -> None:
        self.name = name
        self.running, self._folder, self.options = running, folder, options
        self._since: dict[str, float] = {}
        self._searched: dict[str, int] = {}
        self._has_logged_work = False
        self.files: list[str] = []
        self.notes: list[str] = []
        self.status = 0
        """The program's exit status. 0 while it runs, and where we stopped it."""

    @property
    def why_nothing(self) -> str:
        """Why there may be nothing to audit."""
        if self.running.having(Topic.JOINED):
            return "the program's steps left no trace and no log"
        if self.running.having(Topic.ON_GPU):
            return "the program reached the GPU, but no steps were found (`cudnnaudit run` logs even a single call)"
        if self.running.having(Topic.ON_CPU):
            return "the program never reached the GPU: its steps ran on the CPU (--cpu profiles them)"
        return "the program never reached the GPU, or called neither cuDNN nor cuBLAS there"

    def wait(self) -> None:
        """Until there is enough to report. The program is then ended, unless it is to keep running."""
        running, reason = self.running, None
        while reason is None and running.runs_on():
            reason = self._reason_to_report()
        if reason is None:
            self._end()
        elif not self.options.keep_running:
            if running.is_done:
                running.halt()
            self._end()
        self._folder.enforce_cap()
        self.files = sorted([*self._folder.traces(), *self._folder.code(), *self._folder.logs()])  # As `check` would.
        self.notes += [*filter(None, [reason]), *running.notes, *self._blind_spots()]

    def run_on(self) -> None:
        """Sees a program that was to keep running to its end."""
        if self.options.keep_running:
            while self.running.runs_on():
                self._folder.enforce_cap()
            self.status = self.running.program.status

    def _end(self) -> None:
        running = self.running
        running.stop()
        if running.program.has_failed_by_itself:
            self.status = running.program.status
            self.notes.insert(0, f"The program {running.program.failure}.")
        self._folder.remove_empty_logs()

    def _reason_to_report(self) -> str | None:
        """A note, or an empty one where all went as planned. None while there is reason to wait."""
        running, timeout = self.running, self.options.timeout
        has_joined = bool(running.having(Topic.JOINED))
        if not self._folder.enforce_cap():
            return "This disk cannot hold the program's log to its cap."
        if running.is_done or self._has_lasted("logs", not has_joined and self._logs_show_work(), _LOG_SECONDS):
            return ""
        if running.having(Topic.ASIDE):
            running.say(_ASIDE)
        if timeout is None and (self.options.keep_running or running.having(Topic.ASIDE)):
            return None
        is_on_cpu = bool(running.having(Topic.ON_CPU)) and not (has_joined or running.having(Topic.ON_GPU))
        if is_on_cpu:
            running.say("the steps run on the CPU; waiting for some on a GPU")
        if timeout is None and self._has_lasted("cpu", is_on_cpu, _CPU_SECONDS):
            return f"Gave up after {_CPU_SECONDS:g} s of steps on the CPU; --timeout SECONDS waits longer."
        if self._has_lasted("all", True, timeout or DEFAULT_TIMEOUT):
            return f"Gave up after {timeout or DEFAULT_TIMEOUT:g} s; --timeout SECONDS waits longer."
        return None

    def _has_lasted(self, name: str, holds: bool, seconds: float) -> bool:
        if not holds:
            self._since.pop(name, None)
            return False
        return time.monotonic() - self._since.setdefault(name, time.monotonic()) >= seconds

    def _logs_show_work(self) -> bool:
        for path in [] if self._has_logged_work else self._folder.logs():
            with suppress(OSError), open(path, "rb") as log:
                log.seek(self._searched.get(path, 0))
                self._has_logged_work |= any(map(_WORK.search, log))
                self._searched[path] = log.tell()
        if self._has_logged_work:
            self.running.channel.post(STEPS_BEGUN, [])
        return self._has_logged_work or self._folder.is_full

    def _blind_spots(self) -> Iterator[str]:
        if self.running.having(Topic.ASIDE):
            yield _ASIDE
        if self.files and not self._folder.traces():
            yield _ONLY_LOGS
        if self._folder.is_full:
            yield f"The logs reached their cap of {self._folder.cap / 2**20:,g} MiB; later calls are not audited."


def last_loop(running: HookedProgram) -> WholeLoop:
    """As the last rank that spoke of it last saw it; in a program that ended first, as far as it was watched."""
    loops = running.said(Topic.LOOP) or [each.loop for each in short_runs(running)]
    return decoded(loops[-1], WholeLoop) if loops else WholeLoop()


def short_runs(running: HookedProgram) -> list[ShortRun]:
    return [ShortRun(*each) for each in running.said(Topic.RAN_OUT)]


@contextmanager
def profiled(
    command: Sequence[str],
    folder: LogFolder,
    options: Request,
    effects: Effects | None,
    say: Callable[[str], None],
    stdin: int | None,
) -> Iterator[ProfiledProgram]:
    """Enters once there is enough to report. No process of the program outlives the block."""
    variables = {name: value for name, value in folder.variables.items() if not _is_logged_by_user(name)}
    before = {name: os.environ.get(name) for name in variables}
    request = options._replace(paths=folder.paths, log_variables=before, wanted=WANTED.pattern.decode(), cap=folder.cap)
    with hooked(command, {**os.environ, **variables}, request, effects, say=say, stdin=stdin) as running:
        program = ProfiledProgram(running, folder, options, program_name(command))
        program.wait()
        if len(variables) < len(folder.variables) and not folder.traces():
            program.notes.append("Your own logging variables were left as they are; `cudnnaudit check` reads that log.")
        yield program


def _is_logged_by_user(variable: str) -> bool:
    switches = (name for start, names in _OWN_LOG_SWITCHES.items() if variable.startswith(start) for name in names)
    return any(os.environ.get(name, "") not in ("", "0") for name in switches)
