"""`cudnnaudit.reproduce`: replays each finding's convolutions, and measures their fixes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

from cudnnaudit.errors import MissingError, UsageError
from cudnnaudit.live import cases, fixes, gains, outcomes
from cudnnaudit.live.cases import NotReplayableError
from cudnnaudit.live.child import Child, ReplayError
from cudnnaudit.live.nvml import Monitor
from cudnnaudit.live.standalone.case import Case
from cudnnaudit.model.audit import Audit, Finding, Operation
from cudnnaudit.model.reproduction import Fix, Fixes, Machine, Measurement, Outcome, Replay, ReplayedFinding
from cudnnaudit.report import Reproduction

TIMEOUT_SECONDS = 120.0
_UNSEEN = (
    "A replay times one convolution alone, with warm caches and no launch gaps. It cannot see what a new layout or "
    "type gains in neighbouring layers (batch norm, for one), what converting costs, or the model's accuracy."
)


def reproduce(
    report: Audit,
    *,
    limit: int | None = None,
    timeout: float = TIMEOUT_SECONDS,
    progress: Callable[[str, int, int | None], None] | None = None,
) -> Reproduction:
    """Replays the report's findings on this machine's GPU, in child processes.

    `limit` takes only each finding's costliest convolutions; one that needs over `timeout` seconds is given up.
    Raises `MissingError` without PyTorch, a driver or a GPU.
    """
    if not isinstance(report := getattr(report, "report", report), Audit):
        raise UsageError("reproduce takes the report that cudnnaudit.check returns")
    if limit is not None and limit < 1:
        raise UsageError("the limit must be at least 1")
    with ExitStack() as stack:
        children = [stack.enter_context(closing(Child(timeout, legacy_api=legacy))) for legacy in (False, True)]
        try:
            machine: Machine = children[0].ask("machine")
        except ReplayError as error:
            raise MissingError(f"PyTorch cannot start on this GPU: {error}") from None
        monitor = stack.enter_context(closing(Monitor(machine.uuid)))
        machine = replace(
            machine, gpu=replace(machine.gpu, name=monitor.name or machine.gpu.name), driver=monitor.driver
        )
        bench = _Bench(report, machine, children, monitor, progress)
        findings = tuple(bench.finding(finding, limit) for finding in report.findings)
    is_timed = any(finding.gains for finding in findings)
    return Reproduction(report, machine, findings, *((tuple(monitor.warnings()), (_UNSEEN,)) if is_timed else ()))


class _Bench:
    def __init__(
        self,
        audit: Audit,
        machine: Machine,
        children: Sequence[Child],
        monitor: Monitor,
        progress: Callable[[str, int, int | None], None] | None,
    ) -> None:
        self._audit, self._machine, self._children, self._monitor = audit, machine, children, monitor
        self._progress = progress or (lambda *_: None)
        self._answers: dict[tuple[str, object], object] = {}

    def finding(self, finding: Finding, limit: int | None) -> ReplayedFinding:
        try:
            flagged = cases.convolutions_of(self._audit, finding)
        except NotReplayableError as error:
            return ReplayedFinding(finding, Outcome.NOT_REPLAYABLE, str(error))
        exact: dict[int, Case] = {}
        replays: dict[int, Replay] = {}
        for op in (chosen := flagged[:limit]):
            try:
                exact[op.id] = cases.exact_case(op, self._audit, self._machine.gpu)
            except NotReplayableError as error:
                replays[op.id] = Replay(op, Outcome.NOT_REPLAYABLE, str(error))
        combinations = fixes.combinations(list(exact.values()), self._machine.gpu)
        for done, op in enumerate(chosen):
            self._progress(finding.rule, done, len(chosen))
            if op.id in exact:
                replays[op.id] = self._replay(finding.rule, op, exact[op.id], combinations)
        ordered = tuple(replays[op.id] for op in chosen)
        differences = tuple(outcomes.differences(ordered, self._machine))
        result = ReplayedFinding(finding, *outcomes.overall(ordered, len(flagged)), differences, ordered)
        found = tuple(gains.gain(each, result.timed) for each in combinations if result.timed)
        return replace(
            result, gains=found, recommended=gains.recommend(found) if result.outcome is Outcome.REPRODUCED else None
        )

    def _replay(self, rule: str, op: Operation, case: Case, combinations: Sequence[Fixes]) -> Replay:
        try:
            seen = self._observe(case)
        except ReplayError as error:
            return Replay(op, Outcome.NOT_REPLAYABLE, str(error))
        measurements = self._measure(case, combinations) if outcomes.is_same_problem(op, seen) else {}
        replay = Replay(op, Outcome.NOT_REPLAYABLE, "", seen, measurements)
        padded = (Fix.PADDING,) in measurements and measurements[()].timing and gains.gain((Fix.PADDING,), [replay])
        outcome, reason = outcomes.judge(rule, op, seen, padding_wins=bool(padded and padded.effect == "faster"))
        if own := cases.pytorchs_case(case, op, self._audit):
            with suppress(ReplayError):  # The exact replay stands by itself.
                outcome, reason = outcomes.with_pytorchs_choice(
                    rule, op, self._audit, (outcome, reason), self._observe(own)
                )
        return replace(replay, outcome=outcome, reason=reason)

    def _observe(self, case: Case) -> Operation:
        seen = self._ask(self._children[case.legacy_api], "observe", case)
        assert isinstance(seen, Operation)
        return seen

    def _measure(self, case: Case, combinations: Sequence[Fixes]) -> dict[Fixes, Measurement]:
        variants = {each: fixes.applied(case, each) for each in combinations}
        distinct = tuple(dict.fromkeys(variants.values()))
        try:
            results = self._ask(self._children[0], "measure", distinct)
        except ReplayError as error:
            results = [Measurement(failure=str(error))] * len(distinct)
        assert isinstance(results, list)
        return {each: results[distinct.index(variant)] for each, variant in variants.items()}

    def _ask(self, child: Child, name: str, argument: object) -> object:
        """Several findings can name one convolution. What failed is not tried again either."""
        if (name, argument) not in self._answers:
            try:
                self._answers[name, argument] = child.ask(name, argument, meanwhile=self._sample)
            except ReplayError as error:
                self._answers[name, argument] = error
            self._sample()
        if isinstance(answer := self._answers[name, argument], ReplayError):
            raise answer
        return answer

    def _sample(self) -> None:
        self._monitor.sample(ours=sum(child.is_running for child in self._children))
