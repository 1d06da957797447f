"""`cudnnaudit.profile`: a report with times on a program as it stands."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from cudnnaudit import api, rules
from cudnnaudit.baseline import load
from cudnnaudit.errors import AuditError, InputError, UsageError
from cudnnaudit.evidence.hardware import gpus
from cudnnaudit.live import nvml
from cudnnaudit.live.injected.core.channel import Topic
from cudnnaudit.live.injected.core.request import Request
from cudnnaudit.live.launch.confinement import Confinement, Effects, StrPath
from cudnnaudit.live.launch.log_folder import LogFolder
from cudnnaudit.live.launch.profiled import ProfiledProgram, profiled
from cudnnaudit.live.launch.short_runs import STARTED_AGAIN, second_request
from cudnnaudit.live.launch.standard_input import RepeatedInput
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.report import Report

_MAX_LOG_BYTES = 1 << 30
_NOT_KEPT = "The recording was deleted; --keep DIR leaves it, for `cudnnaudit reproduce DIR` and `cudnnaudit diff`."
_MIXED = "{} holds other files too, and `cudnnaudit check` would read them with this run's."


class ProgramError(AuditError):
    """The program failed, or gave nothing to audit."""

    def __init__(self, message: str, status: int, report: Report | None = None) -> None:
        super().__init__(message)
        self.status = status
        """The program's exit status."""
        self.report = report
        """On what it ran before it failed, where that is enough for one."""


def profile(
    command: Sequence[StrPath],
    *,
    steps: int | None = None,
    skip: int | None = None,
    keep: StrPath | None = None,
    keep_running: bool = False,
    timeout: float | None = None,
    cpu: bool = False,
    allow_write: StrPath | Iterable[StrPath] | None = None,
    allow_network: bool = False,
    unprotected: bool = False,
    gpu: str | Gpu | None = None,
    select: rules.Names = None,
    ignore: rules.Names = None,
    baseline: StrPath | None = None,
) -> Report:
    """Starts a program, such as `["python", "train.py"]`, profiles a few warm steps, ends it, and audits them.

    The options are those of the command. The program is confined, and leaves no trace. With `keep_running` it is not,
    and this returns when it has ended by itself.

    Raises `ProgramError` if the program fails or gives nothing to audit, and `MissingError` if it cannot be confined.
    """
    if isinstance(command, (str, os.PathLike)) or not command:
        raise UsageError('the command is a list of words, such as ["python", "train.py"]')
    if (steps is not None and steps < 1) or (skip is not None and skip < 0) or (timeout is not None and timeout <= 0):
        raise UsageError("steps and timeout must be above 0, and skip must not be below it")
    ignored = set(rules.RULES) - {rule.name for rule in rules.choose(select, ignore)}
    device = prepared_gpu(gpu, baseline)
    options = Request(steps=steps, skip=skip, keep_running=keep_running, timeout=timeout, needs_gpu=not cpu)
    effects = None if keep_running else Effects(Confinement.of(allow_write, allow_network, unprotected).required())
    with recording([os.fspath(word) for word in command], keep, options, effects) as program:
        report = report_on(program, lambda files: api.check(files, gpu=device, ignore=ignored, baseline=baseline), keep)
        program.run_on()
    if program.status:
        words = (f"the program ended with exit status {program.status}.", *(effects.refused() if effects else ()))
        raise ProgramError(" ".join(words), program.status, report)
    return report


def prepared_gpu(gpu: str | Gpu | None, baseline: StrPath | None) -> Gpu | None:
    """The GPU that stands in where the recording names none. A typo in either argument must not cost a whole run."""
    if baseline:
        load(baseline)
    return api.resolve_gpu(gpu) or gpus.identify(nvml.visible_device())


@contextmanager
def recording(
    command: Sequence[str],
    keep: StrPath | None,
    options: Request,
    effects: Effects | None,
    *,
    say: Callable[[str], None] = lambda _: None,
    stdin: RepeatedInput | None = None,
) -> Iterator[ProfiledProgram]:
    """Only the user's real run, which has no `effects`, writes straight to `keep`: that may hold other files."""
    kept = LogFolder(os.fspath(keep), _MAX_LOG_BYTES) if keep else None
    has_other_files = kept is not None and any(not name.startswith(".") for name in os.listdir(kept.path))
    with ExitStack() as stack:
        repeated, begun_at = stdin or RepeatedInput(records=False), time.monotonic()

        def start(request: Request) -> ProfiledProgram:
            folder = kept
            if folder is None or effects:
                temporary = stack.enter_context(tempfile.TemporaryDirectory(prefix="cudnnaudit-"))
                folder = LogFolder(temporary, _MAX_LOG_BYTES)
            fed = stack.enter_context(repeated.from_start())
            return stack.enter_context(profiled(command, folder, request, effects, say, fed))

        program = start(options)
        if (request := second_request(program, effects, time.monotonic() - begun_at)) and repeated.can_repeat:
            say("the program ended before it was traced; starting it again")
            second = start(request)
            if second.running.having(Topic.LOOP) or second.running.program.was_signalled:
                program, second.notes = second, [STARTED_AGAIN, *second.notes]
        if kept and effects:
            program.files = [shutil.move(path, kept.path) for path in program.files]
        if effects:
            program.notes += effects.notes(has_failed=bool(program.status) or not program.running.is_done)
        if has_other_files:
            program.notes.append(_MIXED.format(keep))
        yield program


def report_on(program: ProfiledProgram, audit: Callable[[list[str]], Report], keep: StrPath | None) -> Report:
    """Raises `ProgramError` if there is nothing to audit."""
    cause = program.why_nothing
    try:
        report = audit(program.files) if program.files else None
    except InputError as error:
        report, cause = None, str(error)
    if report is None or report.is_empty:
        program.run_on()
        raise ProgramError(" ".join((f"nothing to audit: {cause}.", *program.notes)), program.status)
    closing = (_NOT_KEPT,) if report.findings and not keep else ()
    return replace(report, title=program.name, notes=(*program.notes, *report.notes, *closing))
