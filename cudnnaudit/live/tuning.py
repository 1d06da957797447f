"""`cudnnaudit.tune`: tries changes on whole steps, and reports what each gains."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from cudnnaudit.errors import MissingError, UsageError
from cudnnaudit.live import requirements
from cudnnaudit.live.injected.core.channel import Topic
from cudnnaudit.live.injected.core.request import Request
from cudnnaudit.live.launch.confinement import Confinement, Effects, StrPath
from cudnnaudit.live.launch.profiled import last_loop
from cudnnaudit.live.launch.standard_input import RepeatedInput
from cudnnaudit.live.profiling import ProgramError, recording
from cudnnaudit.live.results import Tuning
from cudnnaudit.live.tune import judging
from cudnnaudit.live.tune.choosing import Selection, choose, timed_audit
from cudnnaudit.live.tune.processes import ProgramEndedError, ProgramRunner
from cudnnaudit.live.tune.search import OutOfTimeError, PlainStepError, Runner, Search
from cudnnaudit.model.tuning import Trial, Untried
from cudnnaudit.model.whole_loop import WholeLoop
from cudnnaudit.remedies.cuda_graphs import CUDA_GRAPHS
from cudnnaudit.remedies.trial import Change, Program, Stage

if TYPE_CHECKING:
    from torch.nn import Module

DEFAULT_BUDGET = 180.0
_ONE_PROCESS = "a function is tuned in one process; for several ranks use `cudnnaudit tune -- torchrun ...`"
_VERIFYING_SECONDS = 15.0
"""What the patched program takes beyond its start, with its compiled code in the cache."""
_UNPROTECTED = "No patch was made: only a confined program can be shown patched files that are not on the disk."
_NOT_TRAINED = (
    "The program has an optimizer, but made no training step. Its inference was tuned, without the changes that could "
    "harm a later training. To tune the training, skip the evaluation before it."
)
_NEEDS_OWN_PROCESS = "PyTorch keeps each shape's plan, so it takes a new process; `cudnnaudit tune -- COMMAND` tries it"
_AFTER_PROFILER = (
    "The audit profiled this process, which leaves its launches up to a third slower, in every trial alike."
)


class TuneOptions(NamedTuple):
    budget: float = DEFAULT_BUDGET
    selection: Selection = Selection()
    max_error: float | None = None
    say: Callable[[str], None] = lambda _: None
    needs_gpu: bool = True
    """Without this, steps on the CPU are tuned too."""
    confinement: Confinement = Confinement()


def tune(
    step: Callable[[], object] | Sequence[StrPath],
    model: Module | Iterable[Module] | None = None,
    *,
    budget: float = DEFAULT_BUDGET,
    only: str | Iterable[str] | None = None,
    without: str | Iterable[str] | None = None,
    max_error: float | None = None,
    progress: Callable[[str], None] | None = None,
    cpu: bool = False,
    allow_write: StrPath | Iterable[StrPath] | None = None,
    allow_network: bool = False,
    unprotected: bool = False,
) -> Tuning:
    """Tries changes on `step`, a function that makes one whole step with `model` (or with each of several).

    Weights, gradients, optimizer state, random state and PyTorch's switches are left as they were found. In place of
    both, a command such as `["python", "train.py"]` is tuned as `cudnnaudit tune` does it. `progress` is given a line
    for each trial. Ctrl-C gives the results so far.

    Raises `MissingError` without a GPU or PyTorch, or if a command cannot be confined; `UsageError` if `step` does
    what cannot be withheld in this process; and `ProgramError` if a command fails by itself.
    """
    if budget <= 0 or (max_error is not None and max_error <= 0):
        raise UsageError("budget and max_error must be above 0")
    options = TuneOptions(
        budget,
        Selection.of(only, without),
        max_error,
        say=progress or (lambda _: None),
        needs_gpu=not cpu,
        confinement=Confinement.of(allow_write, allow_network, unprotected),
    )
    if callable(step) and model is not None:
        return tune_function(step, model, options)
    if callable(step) or isinstance(step, (str, os.PathLike)) or not step or model is not None:
        raise UsageError('tune takes a function and its model, or else a list of words such as ["python", "train.py"]')
    return tune_program([os.fspath(word) for word in step], options)


def tune_function(step: Callable[[], object], model: Any, options: TuneOptions) -> Tuning:
    if options.needs_gpu:
        requirements.require_gpu()
    import torch

    from cudnnaudit.live.launch.in_process import StepGuard
    from cudnnaudit.live.tune.keeping import state_kept
    from cudnnaudit.live.tune.notebook import FunctionRunner

    models = [model] if isinstance(model, torch.nn.Module) or not isinstance(model, Iterable) else list(model)
    if not all(isinstance(each, torch.nn.Module) for each in models):
        raise UsageError("the model is a torch.nn.Module, or a list of them")
    deadline = time.monotonic() + options.budget
    with StepGuard(options.confinement) as guard, state_kept(models), ExitStack() as undo:
        runner = FunctionRunner(guard.guarded(step), models, deadline, undo)
        if runner.seen.ranks > 1:
            raise UsageError(_ONE_PROCESS)
        if options.needs_gpu and runner.seen.device != "cuda":
            raise MissingError("the step never reached the GPU")
        program = Program(runner.seen, runner.audit())
        candidates, untried = choose(program, options.selection)
        tunings = [each for each in candidates if each.stage is Stage.START]
        untried += (Untried(each.remedy.name, _NEEDS_OWN_PROCESS, each.once) for each in tunings)
        candidates = [each for each in candidates if each not in tunings]
        found = _searched(runner, program, candidates, deadline, options)
    notes = [_AFTER_PROFILER] if program.audit else []
    return _completed(found, untried, guard.effects, notes)


def tune_program(command: Sequence[str], options: TuneOptions) -> Tuning:
    if options.needs_gpu:
        requirements.require_hardware()
    deadline = time.monotonic() + options.budget
    effects, stdin = Effects(options.confinement.required()), RepeatedInput()
    with ProgramRunner(command, effects, stdin, deadline, needs_gpu=options.needs_gpu) as runner:
        untried: list[Untried] = []
        try:
            with _profiled(command, runner.settings, effects, stdin, options) as (files, loop):
                audit_seconds = options.budget - (deadline - time.monotonic())
                options.say("starting the program again, for the trials")
                runner.begin(loop)
                audit = timed_audit(files)
            program = Program(runner.survey(), audit, loop)
            candidates, untried = choose(program, options.selection)
            reserve = min(max(runner.start_seconds + _VERIFYING_SECONDS, audit_seconds), options.budget / 4)
            found = _searched(runner, program, candidates, deadline - reserve, options, runner)
        except ProgramEndedError as error:
            raise ProgramError(" ".join((f"no trial could begin: {error}.", *effects.refused())), 0) from None
        except OutOfTimeError:
            found = Tuning(None, notes=("The budget ended before the first trial; raise --budget.",))
        except KeyboardInterrupt:
            found = Tuning(None, is_interrupted=True)
    return _completed(found, untried, effects, runner.notes)


def _completed(found: Tuning, untried: Iterable[Untried], effects: Effects, notes: Iterable[str]) -> Tuning:
    notes = (*found.notes, *notes, *effects.notes())
    return replace(found, untried=(*untried, *found.untried), withheld=tuple(effects.discarded), notes=notes)


@contextmanager
def _profiled(
    command: Sequence[str], settings: Request, effects: Effects, stdin: RepeatedInput, options: TuneOptions
) -> Iterator[tuple[list[str], WholeLoop]]:
    """In a process of its own, since one that was profiled stays slower. That has ended when the block begins."""
    how = settings._replace(timeout=options.budget, times_loop=True)
    with recording(command, None, how, effects, say=options.say, stdin=stdin) as program:
        running = program.running
        if running.program.was_signalled:
            raise KeyboardInterrupt
        if program.status:
            raise ProgramError(" ".join(program.notes), program.status)
        if not running.having(Topic.JOINED):
            cause = f"tune needs a PyTorch program that makes steps on a GPU, but {program.why_nothing}"
            raise MissingError(". ".join((cause, *effects.refused(), *(note.rstrip(".") for note in running.notes))))
        loop = last_loop(running)
        is_short = bool(program.options.known_loop) or bool(running.having(Topic.RAN_OUT))
        yield program.files, loop._replace(turn_steps=1) if is_short else loop  # It has too few turns for a trial.


def _searched(
    runner: Runner,
    program: Program,
    candidates: Sequence[Change],
    deadline: float,
    options: TuneOptions,
    timer: ProgramRunner | None = None,
) -> Tuning:
    seen, steps = program.seen, program.audit and program.audit.steps
    wants_graphs = CUDA_GRAPHS.name in options.selection.only or program.waits_for_launches
    search = Search(
        runner,
        seen,
        candidates,
        deadline=deadline,
        max_error=options.max_error,
        launches=steps.launches if steps and not wants_graphs else None,
        waits_for_data=program.waits_for_data and not options.selection.only,
        say=options.say,
    )
    notes, reason, is_interrupted = [], "too little of the budget was left; raise --budget", False
    if seen.may_train_later:
        notes.append(_NOT_TRAINED)
    try:
        with timer.until(deadline) if timer else nullcontext():  # A long compilation must not cost the patch its run.
            search.play()
    except OutOfTimeError:
        notes.append(f"The budget of {options.budget:g} s ended the search early.")
    except PlainStepError as error:
        reason = "the plain step could not be timed"
        notes.append(f"The search ended, since {reason}: {error}.")
    except KeyboardInterrupt:
        reason, is_interrupted = "the search was interrupted", True
    recommended = judging.best(search.results.values())
    if timer and recommended and not is_interrupted:
        if options.confinement.unprotected:
            notes.append(_UNPROTECTED)
        else:
            recommended, is_interrupted = _verified(timer, program, search, options)
    trials = tuple(search.results.values())
    return Tuning(
        baseline=search.baseline,
        trials=trials,
        recommended=recommended,
        same_precision=judging.best(each for each in trials if each.keeps_precision),
        untried=tuple(search.untried(reason)),
        notes=tuple(notes),
        gpu=seen.gpu,
        torch_version=seen.torch_version,
        trains=seen.trains,
        is_interrupted=is_interrupted,
        is_of_program=timer is not None,
    )


def _verified(
    timer: ProgramRunner, program: Program, search: Search, options: TuneOptions
) -> tuple[Trial | None, bool]:
    """The trial to recommend, and whether Ctrl-C ended the runs."""
    from cudnnaudit.live.tune.verifying import Verifier  # LibCST takes long to import.

    verifier = Verifier(timer, program.seen, program.loop, search.results, options.say)
    try:
        verifier.verify()
    except KeyboardInterrupt:
        return verifier.recommended(), True
    return verifier.recommended(), False
