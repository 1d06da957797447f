"""Runs requests in the user's program, and starts it again whenever a trial takes it down."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, cast

from cudnnaudit.errors import UsageError
from cudnnaudit.live.injected.core.channel import Topic
from cudnnaudit.live.injected.core.request import Request
from cudnnaudit.live.injected.tune.messages import TrialRequest, TrialResult, request_name
from cudnnaudit.live.launch.confinement import Effects
from cudnnaudit.live.launch.hooked import HookedProgram, hooked
from cudnnaudit.live.launch.profiled import last_loop
from cudnnaudit.live.launch.standard_input import RepeatedInput
from cudnnaudit.live.tune.search import OVERTIME_SECONDS, OutOfTimeError
from cudnnaudit.model.decoding import decoded
from cudnnaudit.model.survey import Survey
from cudnnaudit.model.whole_loop import WholeLoop

_PATIENCE_SECONDS = 20.0
_PATIENCE_FACTOR = 10
"""A trial that does not compile hangs if it takes that much longer than the plain step's measurement did."""
_COMPILE_PATIENCE_SECONDS = 150.0
"""Or half of what is left of the budget, if that is more."""
_LONGEST_VALIDATION_SECONDS = 60.0
"""After that, training may be over for good, and a new start is the quicker way to more steps."""
_ONE_MACHINE = "tune switches only the ranks that it starts; run it round the whole job, on one machine"
_BRIEF = "The program ends after few steps, so the trials were timed on fewer than usual, with more noise."
_TRAINS_LATER = (
    "The program goes on to train, but only the inference before that was tuned; skip it to tune the training."
)


class ProgramEndedError(Exception):
    """The message says how, in words that follow a trial's name."""


class ProgramRunner:
    """No process outlives its block."""

    def __init__(
        self, command: Sequence[str], effects: Effects, stdin: RepeatedInput, deadline: float, *, needs_gpu: bool = True
    ) -> None:
        self._command, self._effects, self._stdin, self.deadline = command, effects, stdin, deadline
        self._bytecode = tempfile.TemporaryDirectory(prefix="cudnnaudit-", ignore_cleanup_errors=True)
        self.settings = Request(needs_gpu=needs_gpu, samples_kernels=False, bytecode_folder=self._bytecode.name)
        """What all starts of the program share."""
        self._loop, self._ranks = WholeLoop(), 1
        self._begun_at = self.start_seconds = 0.0
        """What the program took to reach its steps."""
        self._stack = ExitStack()
        self._running: HookedProgram | None = None
        self._surveys: dict[bool, Survey] = {}
        self._autotunes, self._number = False, 0
        self._training_survey: Survey | None = None
        self._trains: bool | None = None
        self._is_brief = False
        self._plain_seconds: float | None = None

    @contextmanager
    def until(self, deadline: float) -> Iterator[None]:
        """Within the block, this earlier deadline holds."""
        later, self.deadline = self.deadline, deadline
        try:
            yield
        finally:
            self.deadline = later

    def __enter__(self) -> ProgramRunner:
        return self

    def __exit__(self, *_: object) -> None:
        with self._bytecode:
            self._end()

    def begin(self, loop: WholeLoop) -> None:
        """The program gets ready while the caller does other work."""
        self._loop, self._begun_at = loop, time.monotonic()
        self._start(autotunes=False)

    def survey(self) -> Survey:
        """After `begin`. Raises `ProgramEndedError`."""
        self._await_survey()
        self.start_seconds, self._ranks = time.monotonic() - self._begun_at, self._surveys[False].ranks
        if self._surveys[False].local_ranks not in (None, self._ranks):
            raise UsageError(_ONE_MACHINE)
        if not self._surveys[False].trains:
            self.run(TrialRequest())  # A program may evaluate its model before it trains it.
        seen = self._training_survey or self._surveys[False]
        self._trains = seen.trains
        return seen

    def seconds_left(self) -> float:
        """For what has begun."""
        return self.deadline + OVERTIME_SECONDS - time.monotonic()

    @property
    def notes(self) -> list[str]:
        notes = [_BRIEF] if self._is_brief else []
        return [*notes, _TRAINS_LATER] if self._training_survey and self._trains is False else notes

    def run(self, request: TrialRequest, *, autotunes: bool = False) -> TrialResult:
        is_fresh = self._running is None or autotunes != self._autotunes or not self._number
        try:
            if self._running is None or autotunes != self._autotunes:
                self._start(autotunes=autotunes)
                self._await_survey()
            if autotunes and not self._surveys[True].autotunes:
                return TrialResult(failure="the program sets torch.backends.cudnn.benchmark back to False")
            timed = self._carry_out(request)
        except ProgramEndedError as error:
            had_crashed = self._running is not None and bool(self._running.having(Topic.CRASH))
            has_run_out = self._running is not None and not (had_crashed or self._running.program.failure)
            self._end()
            if is_fresh and has_run_out and not self._is_brief:
                self._is_brief = True
                return self.run(request, autotunes=autotunes)
            # Its steps may simply have run out, or an earlier trial may have spoilt it.
            if not is_fresh and (request.is_plain or not had_crashed):
                return self.run(request, autotunes=autotunes)
            return TrialResult(failure=str(error))
        if timed.failure and request.is_plain and not is_fresh:
            self._end()
            return self.run(request, autotunes=autotunes)
        if autotunes and timed.rounds_us:
            tuning_s = max(self._surveys[True].lead_s - self._surveys[False].lead_s, 0)
            return timed._replace(setup_s=(timed.setup_s or 0) + tuning_s)
        return timed

    def whole_loop(self, files: Mapping[str, str]) -> WholeLoop:
        """Of a new start, which finds these files in place of the user's. Raises `ProgramEndedError`."""
        settings = self.settings._replace(times_loop=True, traces=False, timeout=max(self.seconds_left(), 1))
        running = self._launch(settings, files)
        try:
            self._awaited(lambda _: [True] if running.is_done else [], ends_when_done=False)
        except (ProgramEndedError, OutOfTimeError):
            if running.program.failure or last_loop(running).unit_us is None:
                raise
        finally:
            self._end()
        if (loop := last_loop(running)).unit_us is None:
            raise ProgramEndedError(" ".join(running.notes) or "its loop could not be timed")
        return loop

    def _launch(self, settings: Request, files: Mapping[str, str]) -> HookedProgram:
        self._end()
        stdin = self._stack.enter_context(self._stdin.from_start())
        program = hooked(self._command, os.environ, settings, self._effects, stdin=stdin, replaced_files=files)
        self._running = self._stack.enter_context(program)
        return self._running

    def _start(self, *, autotunes: bool) -> None:
        found = {"turn_steps": self._loop.turn_steps, "settled_at": self._loop.settled_at}
        self._launch(self.settings._replace(runs_trials=True, autotunes=autotunes, **found), {})  # type: ignore[arg-type]
        self._autotunes, self._number = autotunes, 0

    def _await_survey(self) -> None:
        self._surveys[self._autotunes] = decoded(self._awaited(lambda running: running.said(Topic.SURVEY)), Survey)

    def _carry_out(self, request: TrialRequest) -> TrialResult:
        assert self._running
        start = time.monotonic()
        self._running.channel.post(
            request_name(self._number),
            request._replace(trains=self._trains, is_brief=self._is_brief, is_uneven=self._loop.has_many_shapes),
        )
        patience = None
        if request.compiling:
            patience = max(_COMPILE_PATIENCE_SECONDS, (self.deadline - start) / 2)
        elif self._plain_seconds:
            patience = _PATIENCE_SECONDS + _PATIENCE_FACTOR * self._plain_seconds
        result = self._awaited(self._results, patience)
        if result is None:
            self._end()
            return TrialResult(failure=f"hung, or was far too slow, and was ended after {patience:.0f} s")
        if request.is_plain:
            self._plain_seconds = time.monotonic() - start
        self._number += 1
        if result.failure and self._ranks > 1:  # The others wait for that rank in a collective.
            self._end()
        return cast(TrialResult, result)

    def _results(self, running: HookedProgram) -> list[TrialResult]:
        """The worst, once every rank has given its own or one has failed."""
        own = [TrialResult(*result) for number, result in running.said(Topic.RESULT) if number == self._number]
        if len(own) < self._ranks:
            return [each for each in own if each.failure]
        return sorted(own, key=lambda each: (not each.failure, -(each.output_error or 0), -(each.peak_memory or 0)))

    def _awaited(
        self,
        answers: Callable[[HookedProgram], list[Any]],
        patience: float | None = None,
        *,
        ends_when_done: bool = True,
    ) -> Any:
        """The first of the answers; None once patience is lost."""
        running = self._running
        start = last_at_work = time.monotonic()
        assert running
        while True:
            is_running = running.runs_on() and not (
                running.having(Topic.CRASH) or (ends_when_done and running.having(Topic.DONE))
            )
            if running.program.was_signalled:
                raise KeyboardInterrupt
            trainings = (decoded(each, Survey) for each in running.said(Topic.SURVEY) if each["trains"])
            self._training_survey = self._training_survey or next(trainings, None)
            if found := answers(running):
                return found[0]
            if not is_running:
                raise ProgramEndedError(_how_it_ended(running))
            if self.seconds_left() < 0:
                raise OutOfTimeError
            if not running.having(Topic.ASIDE):
                last_at_work = time.monotonic()
            elif time.monotonic() - last_at_work > _LONGEST_VALIDATION_SECONDS:
                raise ProgramEndedError(f"the program made no training step for {_LONGEST_VALIDATION_SECONDS:.0f} s")
            else:
                start = time.monotonic()
            if patience and time.monotonic() - start > patience:
                return None

    def _end(self) -> None:
        self._running = None
        self._stack.close()


def _how_it_ended(running: HookedProgram) -> str:
    if crashes := running.said(Topic.CRASH):
        return str(crashes[0])
    if running.having(Topic.DONE):
        return " ".join(running.notes)
    if running.program.failure:
        return f"the program {running.program.failure}"
    return "the program ended before the trial did; let it make at least 30 steps"
