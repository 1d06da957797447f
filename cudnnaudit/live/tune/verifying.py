"""Runs the patched program, and times its whole loop against the original's. Only that gain is claimed."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Protocol

from cudnnaudit.live.injected.core.phases import TRAINING
from cudnnaudit.live.tune import judging
from cudnnaudit.live.tune.patching import Patch, patch_for
from cudnnaudit.live.tune.processes import ProgramEndedError
from cudnnaudit.live.tune.search import Combination, OutOfTimeError
from cudnnaudit.live.tune.source import PatchError
from cudnnaudit.model.survey import Survey
from cudnnaudit.model.tuning import Effect, Trial
from cudnnaudit.model.whole_loop import WholeLoop

_MOST_RUNS = 3
_SURE_GAIN = 1.2
"""Two starts of one program differ by up to half as much. The original is run again beside a patch that gains
less, or that gains this much more than its trial did: the machine may have been busy at the first start."""
_LEAST_GAIN = 1.05
_MUCH_MORE = 1.15
"""How much more than the best patch another trial must promise."""
_TIMING_SECONDS, _COMPILED_AGAIN = 5.0, 0.4
"""Beyond its start, a run took about this long and this share of its trial's set-up, most of which is in a cache."""
_NOT_TURNED = "The outer loop did not turn, so the program's speed-up covers only the phases that were seen."
_NO_TIME = "The budget ended before its patch was timed; raise --budget."


class LoopTimer(Protocol):
    start_seconds: float

    def seconds_left(self) -> float: ...

    def whole_loop(self, files: Mapping[str, str]) -> WholeLoop:
        """With these files in place of the user's. Raises `ProgramEndedError` or `OutOfTimeError`."""


class Verifier:
    """It changes the trials in `results` to what their patches showed."""

    def __init__(
        self,
        timer: LoopTimer,
        seen: Survey,
        original: WholeLoop,
        results: dict[Combination, Trial],
        say: Callable[[str], None],
    ) -> None:
        self._timer, self._seen, self._results, self._say = timer, seen, results, say
        self._originals = [original] if original.unit_us else []
        self._looked_at: set[Combination] = set()
        self._without_patch: set[Combination] = set()

    def verify(self) -> None:
        """The best trial first, and then the next best for as long as one promises more than the patches gave."""
        runs = 0
        while runs < _MOST_RUNS and (combination := self._next()) is not None:
            self._looked_at.add(combination)
            try:
                patch = patch_for(combination, self._seen)
                # A first run that no other could replace is begun in any case.
                if not self._fits(combination) and (runs or any(map(self._fits, self._rest()))):
                    raise OutOfTimeError
                runs += 1
                self._run(combination, patch)
            except PatchError as error:
                self._without_patch.add(combination)
                self._remark(combination, f"No patch could be made, since {error}.")
            except ProgramEndedError as error:
                self._note(combination, effect=Effect.FAILED, failure=f"with its patch, {error}")
            except OutOfTimeError:
                self._remark(combination, _NO_TIME)
                if not any(map(self._fits, self._rest())):
                    return

    def recommended(self) -> Trial | None:
        """The best patch, unless lines for which none could be made promise much more."""
        patches = (each for each in self._results.values() if each.patch)
        patched = max(patches, key=lambda each: each.program_speedup or 0, default=None)
        if patched is None:
            return judging.best(self._results.values())
        lines = judging.best(self._results[each] for each in self._without_patch)
        gain = max(patched.speedup or 0, patched.program_speedup or 0)
        return lines if lines and (lines.speedup or 0) > _MUCH_MORE * gain else patched

    def _rest(self) -> dict[Combination, Trial]:
        faster = ((key, trial) for key, trial in self._results.items() if trial.effect is Effect.FASTER)
        return {key: trial for key, trial in faster if key not in self._looked_at}

    def _next(self) -> Combination | None:
        rest = self._rest()
        best = judging.best(rest.values())
        gains = [trial.program_speedup or 0 for trial in self._results.values() if trial.effect is Effect.FASTER]
        if best is None or (best.speedup or 0) < _MUCH_MORE * max(gains, default=0):
            return None
        return next(key for key, trial in rest.items() if trial is best)

    def _fits(self, combination: Combination) -> bool:
        setup_seconds = _COMPILED_AGAIN * (self._results[combination].setup_s or 0)
        return self._timer.start_seconds + setup_seconds + _TIMING_SECONDS < self._timer.seconds_left()

    def _run(self, combination: Combination, patch: Patch) -> None:
        self._say(f"running the program with the patch for {self._results[combination].label}")
        patched = self._timer.whole_loop(patch.files)
        speedup = min((_speedup(each, patched) for each in self._originals), default=0)
        is_too_good = speedup > _SURE_GAIN * (self._results[combination].speedup or 0)
        if (not speedup or 1 < speedup < _SURE_GAIN or is_too_good) and len(self._originals) < 2:
            self._say("running the program as it stands, to compare")
            try:
                self._originals.append(self._timer.whole_loop({}))
            except ProgramEndedError as error:
                self._remark(
                    combination, f"Its patch ran, but there is nothing to compare it with: without it, {error}."
                )
                return
        speedup = min(_speedup(each, patched) for each in self._originals)
        self._say(f"the patched program runs at {speedup:.2f} times the speed")
        if speedup < _LEAST_GAIN:
            effect = Effect.SLOWER if speedup < 1 / _LEAST_GAIN else Effect.SAME
            self._note(combination, effect=effect, program_speedup=speedup)
            self._remark(combination, f"With its patch, the whole program ran at {speedup:.2f} times the speed.")
            return
        self._note(combination, patch=patch.diff, program_speedup=speedup)
        if not all(each.has_turned for each in (patched, *self._originals)):
            self._remark(combination, _NOT_TURNED)
        if patch.folder == os.sep:
            self._remark(combination, "Its files lie outside the working folder: apply it with `patch -p1 -d /`.")

    def _note(self, combination: Combination, **found: object) -> None:
        self._results[combination] = replace(self._results[combination], **found)  # type: ignore[arg-type]

    def _remark(self, combination: Combination, text: str) -> None:
        self._note(combination, remark=" ".join(filter(None, (self._results[combination].remark, text))))


def _speedup(original: WholeLoop, patched: WholeLoop) -> float:
    """Of the training alone where an outer loop did not turn: only the faster run may have come to its validation."""
    assert original.unit_us and patched.unit_us
    shares = [phase.share for loop in (original, patched) for phase in loop.phases if phase.name == TRAINING]
    if (original.has_turned and patched.has_turned) or len(shares) < 2:
        return original.unit_us / patched.unit_us
    return original.unit_us * shares[0] / (patched.unit_us * shares[1])
