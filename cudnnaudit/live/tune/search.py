"""The order of trials: each cheap change alone, the winners together, and then the costly ones on top."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Protocol

from cudnnaudit.live.injected.tune.messages import TrialRequest, TrialResult
from cudnnaudit.live.tune import code, judging
from cudnnaudit.live.tune.judging import Attempt
from cudnnaudit.model.survey import Survey
from cudnnaudit.model.tuning import Effect, PlainStep, Trial, Untried
from cudnnaudit.model.wording import duration
from cudnnaudit.remedies.channels_last import CHANNELS_LAST
from cudnnaudit.remedies.compile import COMPILE
from cudnnaudit.remedies.cuda_graphs import CUDA_GRAPHS
from cudnnaudit.remedies.trial import Change, Stage

Combination = frozenset[Change]

OVERTIME_SECONDS = 15.0
"""How far a trial that has begun may run past the budget."""
_COMPILE_SECONDS = 25.0
"""The least that compiling a whole network was seen to take. With less left, it is not begun."""
_RESTART_SECONDS = 15.0
_SPARE_FACTOR = 4
"""A second compilation, which seldom improves on the first, is made only with this much time to spare."""
_LAUNCH_US = 30
"""What an operator takes the host, and so how short a step can get before graphs are worth a try."""
_UNCHECKED = "No call of a module was seen, so its numbers were not checked."


class OutOfTimeError(Exception):
    """The budget ended during a trial that was still making progress."""


class PlainStepError(Exception):
    """The program's own step cannot be timed."""


class Runner(Protocol):
    def run(self, request: TrialRequest, *, autotunes: bool = False) -> TrialResult:
        """Raises `OutOfTimeError` or `KeyboardInterrupt`."""


class Search:
    """What it has found stands in its attributes at any moment, so that it can be cut short."""

    def __init__(
        self,
        runner: Runner,
        seen: Survey,
        candidates: Sequence[Change],
        *,
        deadline: float,
        max_error: float | None = None,
        launches: float | None = None,
        waits_for_data: bool = False,
        say: Callable[[str], None] = lambda _: None,
    ) -> None:
        """`deadline` is on the monotonic clock. `launches` are those of a plain step; None asks for CUDA graphs.

        Where the step `waits_for_data`, other changes can gain only together with one of the loader.
        """
        self._runner, self._seen, self._candidates = runner, seen, candidates
        self._deadline, self._max_error, self._launches, self._say = deadline, max_error, launches, say
        self._waits_for_data = waits_for_data
        self._plain: list[TrialResult] = []
        self._needless: set[Change] = set()
        self._attempts: dict[Combination, Attempt] = {}
        self.results: dict[Combination, Trial] = {}

    def play(self) -> None:
        self._time_plain()
        cheap = [each for each in self._candidates if not _is_costly(each)]
        for change in cheap:
            if change.stage is Stage.LOADER or not self._waits_for_data:
                self._try({change})
        for change in () if self._waits_for_data else cheap:
            self._pair(change, cheap)
        self._combine(cheap)
        self._combine([each for each in cheap if not each.remedy.changes_numerics])
        self._confirm()
        self._compile_best(cheap)
        self._autotune()
        if any(each.compiles for each in self._leader()) and self._has_time_to_compile(_SPARE_FACTOR):
            self._compile(self._leader(lambda each: not each.remedy.changes_numerics and not _is_costly(each)))

    @property
    def baseline(self) -> PlainStep | None:
        rounds = [each for timed in self._plain for each in timed.rounds_us]
        return PlainStep(judging.spread(rounds), self._plain[0].peak_memory) if rounds else None

    def untried(self, reason: str) -> Iterator[Untried]:
        tried = {each for combination in self.results for each in combination} | self._needless
        names = {each.remedy.name for each in tried}
        for name in dict.fromkeys(candidate.remedy.name for candidate in self._candidates):
            if name not in names:
                yield Untried(name, reason)

    def _pair(self, change: Change, others: Sequence[Change]) -> None:
        pair = {change, *(each for each in others if each.remedy.name in change.pairs_with)}
        if all(map(self._is_sound, pair)):
            self._try(pair)

    def _combine(self, changes: Sequence[Change]) -> None:
        """Adds each in turn to the leader. One that gains nothing alone may gain there, as padding does in BF16."""
        hopeful = sorted(filter(self._is_sound, changes), key=self._time_alone)
        for change in hopeful:
            leader = self._leader(hopeful.__contains__)
            if leader and not any(each.slot == change.slot for each in leader):
                self._try(leader | {change})
            elif not leader:
                self._try({change})
        leader = self._leader(hopeful.__contains__)
        # Which type is faster depends on the layout.
        if any(each.remedy is CHANNELS_LAST for each in leader) and any(each.dtype for each in leader):
            for other in (each for each in hopeful if each.dtype):
                self._try({each for each in leader if each.slot != other.slot} | {other})
        if not all(map(self._is_sound, hopeful)):  # One of them has turned out wrong, and may have been the leader.
            self._combine(changes)

    def _confirm(self) -> None:
        """On a machine that drifts, a trial may have met a quiet moment. The leader must win a second time."""
        confirmed: set[Combination] = set()
        while judging.has_drifted(self._plain) and (leader := self._leader()) and leader not in confirmed:
            confirmed.add(leader)
            self._say(f"timing {self.results[leader].label} again, since the machine drifts")
            self._measure(leader, self._attempts[leader].unjudged)

    def _with_hidden_gain(self, leader: Combination) -> Combination:
        """Adds what a slow host may have hidden the gain of. CUDA graphs take the host out, and bring that back."""
        if not any(each.remedy is CUDA_GRAPHS for each in self._candidates):
            return leader
        sound = list(filter(self._is_sound, self._candidates))
        waited_all_along = self._launches is None
        if waited_all_along:
            leader |= {each for each in sound if each.remedy is CHANNELS_LAST}
        if any(each.dtype for each in leader):
            return leader
        rest = {each for each in leader if not each.remedy.changes_numerics}
        halved = (self._with_needs({*rest, each}) for each in sound if each.dtype)
        return next((each for each in halved if waited_all_along or self._is_paced_by_host(each)), leader)

    def _compile_best(self, cheap: Sequence[Change]) -> None:
        base = self._with_hidden_gain(self._leader())
        self._compile(base)
        if not all(map(self._is_sound, base)):  # Its type has gone wrong on later weights.
            self._combine(cheap)
            self._compile(self._with_hidden_gain(self._leader()))

    def _compile(self, base: Combination) -> None:
        trials = self._compile_on(base)
        plain_layout = frozenset(each for each in base if each.remedy is not CHANNELS_LAST)
        # Inductor can mistake the strides of channels-last tensors that have a side of 1.
        if trials and plain_layout != base and all(trial.effect is Effect.FAILED for trial in trials):
            self._compile_on(plain_layout)

    def _compile_on(self, base: Combination) -> list[Trial]:
        """Each way in turn, until one wins."""
        ways, trials = [each for each in self._candidates if each.compiles], list[Trial]()
        for way in sorted(
            ways, key=lambda each: (each.is_fallback, each.remedy is COMPILE, each.remedy is CUDA_GRAPHS)
        ):
            if self._is_pointless(way, base, trials):
                self._needless.add(way)
            elif all(map(self._is_sound, {*base, way})) and self._has_time_to_compile():
                combination = self._with_needs(base | {way})
                trials.append(self._try(combination))
                if trials[-1].effect is Effect.FASTER and way in self._leader():
                    self._needless.update(ways)
                    if self._attempts[combination].timed.is_checked_uncompiled and self._has_time_to_compile():
                        self._check_again(combination)
                    break
        return trials

    def _is_pointless(self, way: Change, base: Combination, earlier: Sequence[Trial]) -> bool:
        """Graphs are, unless the host could be the limit."""
        if way.is_fallback:
            return any(trial.effect is not Effect.FAILED for trial in earlier)
        has_many_launches = self._launches is None or self._launches * _LAUNCH_US > self._step_us(base)
        return way.remedy is CUDA_GRAPHS and not (has_many_launches or self._is_paced_by_host(base))

    def _check_again(self, combination: Combination) -> None:
        self._say(f"checking {self.results[combination].label}")
        check = self._runner.run(self._request(combination)._replace(only_checks=True))
        if not check.failure:
            self._record(combination, self._attempts[combination].checked_again(check))

    def _doubt_precision(self, wrong: Combination) -> None:
        """The weights move from trial to trial, so a type that passed earlier may overflow or underflow by now."""
        precision = {each for each in wrong if each.remedy.changes_numerics}
        for combination, trial in list(self.results.items()):
            if combination & precision and trial.effect is Effect.FASTER and not any(map(_is_costly, combination)):
                self._check_again(combination)

    def _autotune(self) -> None:
        """It takes a process of its own."""
        candidate = next((each for each in self._candidates if each.stage is Stage.START), None)
        if candidate is None or self._seconds_left() < _RESTART_SECONDS:
            return
        if any(each.compiles for each in self._leader()) and not self._has_time_to_compile(_SPARE_FACTOR):
            return  # It could improve on the best only with a second compilation.
        uncompiled = self._leader(lambda each: not each.compiles)
        self._try(uncompiled | {candidate})
        compiled = {each for each in self._leader(lambda each: each is not candidate) if each.compiles}
        has_won = candidate in self._leader(lambda each: not each.compiles)
        if has_won and compiled and self._has_time_to_compile():
            self._try(uncompiled | compiled | {candidate})

    def _with_needs(self, changes: Collection[Change]) -> Combination:
        needs = {name for each in changes for name in each.needs}
        return frozenset({*changes, *(each for each in self._candidates if each.remedy.name in needs)})

    def _try(self, changes: Collection[Change]) -> Trial:
        combination = self._with_needs(changes)
        if combination in self.results:
            return self.results[combination]
        ordered = code.in_order(combination)
        unchecked = _UNCHECKED if self._request(combination).code and not self._seen.models else ""
        trial = Trial(
            remedies=tuple(each.remedy.name for each in ordered),
            effect=Effect.FAILED,
            code=code.to_paste(ordered, self._seen),
            dtype=next((each.dtype for each in ordered if each.dtype), None),
            keeps_precision=not any(each.remedy.changes_numerics for each in ordered),
            remark=" ".join(filter(None, (*(each.remark for each in ordered), unchecked))) or None,
        )
        self._measure(combination, trial)
        return self.results[combination]

    def _measure(self, combination: Combination, trial: Trial) -> None:
        if self._seconds_left() <= 0:
            raise OutOfTimeError
        if any(map(_is_costly, combination)):
            self._say(f"trying {trial.label}; this takes a while")
        request, autotunes = self._request(combination), any(each.stage is Stage.START for each in combination)
        timed = self._runner.run(request, autotunes=autotunes)
        attempt = Attempt(trial, timed, (self._plain[-1],), waits_each_step=request.scales_loss and self._seen.trains)
        self._record(combination, attempt)
        # After autotuning, that process has no plain step any more.
        if timed.rounds_us and not autotunes and not judging.is_beyond_drift(timed, self._plain):
            self._time_plain()
            self._record(combination, replace(attempt, plain=tuple(self._plain[-2:])))
        self._say(_in_words(self.results[combination]))
        if timed.wrong:
            self._doubt_precision(combination)

    def _record(self, combination: Combination, attempt: Attempt) -> None:
        self._attempts[combination], self.results[combination] = attempt, judging.judged(attempt)

    def _request(self, combination: Combination) -> TrialRequest:
        request = code.request_for(combination, self._seen, self._max_error)
        return request._replace(plain_us=self._step_us(frozenset()))

    def _time_plain(self) -> None:
        timed = self._runner.run(TrialRequest())
        if not timed.rounds_us:
            raise PlainStepError(timed.failure)
        if not self._plain:
            self._say(f"the plain step takes {duration(judging.spread(timed.rounds_us).median)}")
        self._plain.append(timed)

    def _leader(self, is_allowed: Callable[[Change], bool] = lambda _: True) -> Combination:
        """The best so far of such changes. Empty if none gains."""
        allowed = {key: trial for key, trial in self.results.items() if all(map(is_allowed, key))}
        best = judging.best(allowed.values())
        return next((key for key, trial in allowed.items() if trial is best), frozenset())

    def _is_sound(self, change: Change) -> bool:
        alone = self.results.get(self._with_needs({change}))
        return alone is None or alone.effect not in (Effect.FAILED, Effect.WRONG)

    def _is_paced_by_host(self, combination: Combination) -> bool:
        attempt = self._attempts.get(combination)
        return attempt is not None and attempt.is_paced_by_host and not attempt.timed.wrong

    def _time_alone(self, change: Change) -> float:
        return self._step_us(self._with_needs({change}))

    def _step_us(self, combination: Combination) -> float:
        trial = self.results.get(combination)
        return (trial and trial.step_us) or judging.spread(self._plain[-1].rounds_us).median

    def _seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def _has_time_to_compile(self, factor: float = 1) -> bool:
        earlier = (trial.setup_s for key, trial in self.results.items() if any(each.compiles for each in key))
        return self._seconds_left() > factor * max(filter(None, earlier), default=_COMPILE_SECONDS)


def _is_costly(change: Change) -> bool:
    return change.compiles or change.stage is Stage.START


def _in_words(trial: Trial) -> str:
    if trial.step_us and trial.effect is Effect.SAME:
        return f"{trial.label}: {duration(trial.step_us)}, the same within noise"
    if trial.step_us and trial.speedup:
        return f"{trial.label}: {duration(trial.step_us)}, {trial.speedup:.2f} times the speed"
    return f"{trial.label}: {trial.failure}"
