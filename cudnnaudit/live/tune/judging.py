"""Judges a trial, says what limits a trial's figures, and picks the best trial."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median, quantiles

from cudnnaudit.live.injected.tune.messages import TrialResult
from cudnnaudit.live.noise import Noise
from cudnnaudit.model.reproduction import Timing
from cudnnaudit.model.tuning import Effect, Trial
from cudnnaudit.model.wording import duration
from cudnnaudit.remedies.compile import COMPILE
from cudnnaudit.remedies.compile_parts import COMPILE_PARTS
from cudnnaudit.remedies.cuda_graphs import CUDA_GRAPHS
from cudnnaudit.remedies.half_weights import HALF_WEIGHTS
from cudnnaudit.remedies.static_cache import STATIC_CACHE

NOISE = Noise(least_gain=1.03)
"""Clocks and temperature move a step by about this much, however even its rounds are."""
_MOST_DRIFT = 1.15
_CHECKED_UNCOMPILED = "Its numbers were checked before compiling: with dropout off, that takes a second compilation."
_HOST_SETS_PACE = "The host now sets the pace, so the kernels may gain more than the step does."


@dataclass(frozen=True)
class Attempt:
    """A trial's raw measurements."""

    unjudged: Trial
    timed: TrialResult
    plain: tuple[TrialResult, ...]
    """The plain step before it and, where that could be timed, after it."""
    waits_each_step: bool = False
    """The change itself makes the host wait for the GPU, as a `GradScaler` does."""

    @property
    def is_paced_by_host(self) -> bool:
        """The plain step left the GPU a backlog, and this one leaves none."""
        had_backlog = all(each.has_backlog for each in self.plain)
        return bool(self.timed.rounds_us) and had_backlog and not (self.timed.has_backlog or self.waits_each_step)

    def checked_again(self, check: TrialResult) -> Attempt:
        timed = self.timed
        figures = {name: getattr(timed, name) for name in ("rounds_us", "peak_memory", "setup_s", "has_backlog")}
        return replace(self, timed=check._replace(**figures))


def judged(attempt: Attempt) -> Trial:
    timed = attempt.timed
    trial = replace(
        attempt.unjudged,
        effect=Effect.WRONG if timed.wrong else Effect.FAILED,
        output_error=timed.output_error,
        gradient_error=timed.gradient_error,
        failure=timed.failure or timed.wrong,
        remark=" ".join(filter(None, _remarks(attempt))) or None,
    )
    if not timed.rounds_us:
        return trial
    step, plain = spread(timed.rounds_us), [spread(each.rounds_us) for each in attempt.plain]
    return replace(
        trial,
        effect=Effect.WRONG if timed.wrong else NOISE.effect(step, plain),
        spread_us=step,
        # The nearer one, so that a drifting machine never passes for a gain or a loss.
        plain_us=min((each.median for each in plain), key=lambda plain_us: abs(plain_us - step.median)),
        peak_memory=timed.peak_memory,
        setup_s=timed.setup_s,
    )


def _remarks(attempt: Attempt) -> Iterator[str | None]:
    yield attempt.unjudged.remark
    yield attempt.timed.remark
    if attempt.timed.is_checked_uncompiled:
        yield _CHECKED_UNCOMPILED
    if attempt.is_paced_by_host:
        yield _HOST_SETS_PACE
    if has_drifted(attempt.plain):
        before, after = (duration(median(each.rounds_us)) for each in attempt.plain)
        yield f"The machine drifted: the plain step took {before} before, and {after} after."


def has_drifted(plain: Iterable[TrialResult]) -> bool:
    return _span(plain) > _MOST_DRIFT


def _span(results: Iterable[TrialResult]) -> float:
    """The longest step over the shortest."""
    steps_us = [median(each.rounds_us) for each in results]
    return max(steps_us) / min(steps_us)


def is_beyond_drift(timed: TrialResult, plain: Sequence[TrialResult]) -> bool:
    """The plain step need not be timed again: the GPU has paced it evenly so far, and the trial is far from it."""
    is_even = len(plain) > 1 and all(each.has_backlog for each in plain) and _span(plain) < NOISE.least_gain
    return is_even and _span((timed, plain[-1])) > _MOST_DRIFT


def spread(rounds_us: Sequence[float]) -> Timing:
    low, _, high = quantiles(rounds_us, method="inclusive")
    return Timing(low, median(rounds_us), high)


def best(trials: Iterable[Trial]) -> Trial | None:
    """The simplest of the faster trials that no other one beats."""
    unbeaten = NOISE.unbeaten((each for each in trials if each.effect is Effect.FASTER), lambda each: each.spread_us)
    return min(unbeaten, key=_complexity, default=None)


def _complexity(trial: Trial) -> tuple[float, ...]:
    """Compiling costs every start. Cast weights change the checkpoints. FP16 can overflow, and needs loss scaling."""
    compiles = not {COMPILE.name, COMPILE_PARTS.name, CUDA_GRAPHS.name, STATIC_CACHE.name}.isdisjoint(trial.remedies)
    precision = (not trial.keeps_precision, trial.dtype is not None, trial.dtype == "float16")
    return compiles, HALF_WEIGHTS.name in trial.remedies, len(trial.remedies), *precision, trial.step_us or 0
