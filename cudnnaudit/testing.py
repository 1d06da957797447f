"""Assertions for test suites. They need no GPU and no pytest."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from cudnnaudit import api, baseline, rules
from cudnnaudit.errors import UsageError
from cudnnaudit.families import FAMILIES
from cudnnaudit.model.audit import Audit, Finding
from cudnnaudit.model.names import ATTENTION, CONVOLUTION, MATMUL, RNN, Severity, Verdict
from cudnnaudit.model.wording import listed, percent, suggestion
from cudnnaudit.model.workload import Workload
from cudnnaudit.report import Report
from cudnnaudit.rules.rule import Gate
from cudnnaudit.settings import Settings, find_settings

if TYPE_CHECKING:
    from cudnnaudit.readers.cudnn_log.log import Log
    from cudnnaudit.readers.source import Location


class JudgedFamilies(NamedTuple):
    """The families by which a test is judged."""

    shared: tuple[str, ...]
    """Those whose work makes up its share."""
    gated: tuple[str, ...]
    """Those whose findings can fail it."""
    absence: str
    """What to say if none was observed."""

    @property
    def plural(self) -> str:
        return listed(f"{FAMILIES[name].problem.noun}s" for name in self.shared)


_CONVOLUTIONS = JudgedFamilies((CONVOLUTION,), (CONVOLUTION, RNN), "no convolution was observed")
_PRODUCTS_AND_ATTENTION = JudgedFamilies(
    (MATMUL, ATTENTION), (MATMUL, ATTENTION), "no convolution was observed, nor a matrix product or attention"
)


def assert_tensor_op_math(
    log_or_report: Location | Log | Report | Iterable[Location | Log],
    *,
    ignore: rules.Names = None,
    min_share: float | None = None,
    gpu: str | None = None,
    families: rules.Names = None,
) -> Report:
    """Fails if operations left tensor-op math, or if none shows whether it did. Returns the report.

    `ignore` names rules to let pass. `min_share` also asks that `yes` and `likely` have that part of the FLOPs.
    `families` names those to judge; by default the convolutions or, without any, matrix products and attention.
    The project's settings apply too.
    """
    __tracebackhide__ = True
    validate(ignore=ignore, min_share=min_share)
    named = resolve_families(families)
    given: Any = getattr(log_or_report, "report", log_or_report)
    settings = find_settings()
    report = given if isinstance(given, Report) else api.check(given, gpu=gpu or settings.gpu)
    for source in report.inputs:
        source.raise_if_unreadable()
    scope = scope_of([report], named)
    objection = shortfall([report], min_share, scope) + findings_text(report, ignore, settings, scope)
    if objection:
        raise AssertionError(objection.rstrip())
    return report


def validate(*, ignore: rules.Names = None, min_share: float | None = None) -> None:
    rules.resolve(ignore)
    if min_share is not None and not (isinstance(min_share, (int, float)) and 0 <= min_share <= 1):
        raise UsageError(f"min_share is a fraction from 0 to 1, not {min_share!r}")


def resolve_families(families: rules.Names) -> tuple[str, ...]:
    """A string may hold several names, separated by commas."""
    given = families if isinstance(families, Iterable) and not isinstance(families, str) else [families]
    names = [name for text in given if text is not None for name in str(text).replace(",", " ").split()]
    for name in names:
        if name not in FAMILIES:
            hint = suggestion(name, FAMILIES) or f"the families are {listed(FAMILIES)}"
            raise UsageError(f"unknown family {name!r}: {hint}")
    return tuple(dict.fromkeys(names))


def scope_of(reports: Sequence[Audit], named: tuple[str, ...] = ()) -> JudgedFamilies:
    if named:
        nouns = " or ".join(FAMILIES[name].problem.noun for name in named)
        return JudgedFamilies(named, named, f"no {nouns} was observed")
    has_convolutions = any(CONVOLUTION in report.work.by_family for report in reports)
    return _CONVOLUTIONS if has_convolutions else _PRODUCTS_AND_ATTENTION


def tensor_core_share(reports: Sequence[Audit], families: Collection[str] = (CONVOLUTION,)) -> float | None:
    """By FLOPs, which repeat from run to run; by time where there are no shapes. None if nothing was observed."""
    workloads = [_workload(report, families) for report in reports]
    work = [(op.problem.flops * op.calls, op.on_tensor_cores) for each in workloads for op in each.operations]
    total = sum(flops for flops, _ in work)
    if total:
        return sum(flops for flops, is_on in work if is_on) / total
    shares = [each.yes + each.likely for each in workloads if any(each.shares.values())]
    return sum(shares) / len(shares) if shares else None


def shortfall(reports: Sequence[Audit], min_share: float | None, scope: JudgedFamilies) -> str:
    share = tensor_core_share(reports, scope.shared)
    if not share and not any(_workload(report, scope.shared).no for report in reports):
        nouns = listed(f"{FAMILIES[name].problem.noun}'s" for name in scope.shared)
        cause = scope.absence if share is None else f"every {nouns} verdict is unknown"
        notes = "".join(f"{note}\n" for report in reports for note in report.notes)
        return f"{cause}, so nothing shows tensor-op math\n{notes}"
    if min_share and share is not None and share < min_share - 1e-9:
        return f"{percent(share)} of the {scope.plural}' work is on Tensor Cores; min_share is {percent(min_share)}\n"
    return ""


def findings_text(report: Report, ignore: rules.Names, settings: Settings, scope: JudgedFamilies) -> str:
    """Empty unless a finding says that operations in the scope left tensor-op math."""
    if settings.fail_on == "never":
        return ""
    kept = {rule.name for rule in rules.choose(settings.select, (*settings.ignore, *rules.resolve(ignore)))}
    findings = report.findings
    if settings.baseline:
        findings = baseline.mark(findings, report, baseline.load(settings.baseline))
    least = Severity(settings.fail_on or "warning")
    failing = tuple(
        each
        for each in findings
        if each.rule in kept and not each.is_known and _fails_gate(report, each, least, scope.gated)
    )
    if not failing:
        return ""
    return f"{scope.plural} ran without tensor-op math\n\n{replace(report, findings=failing)}"


def _workload(report: Audit, families: Collection[str]) -> Workload:
    work = report.work
    return replace(
        work,
        operations=tuple(op for op in work.operations if op.family in families),
        kernels=tuple(kernel for kernel in work.kernels if kernel.purpose.family in families),
    )


def _fails_gate(report: Audit, finding: Finding, least: Severity, families: Collection[str]) -> bool:
    gate = rules.traits_of(finding).gate
    judged = [op for op in report.operations_of(finding) if op.family in families]
    if finding.operations and not judged:
        return False
    if gate is Gate.ALWAYS:
        return True
    if gate is Gate.NEVER or finding.severity.rank < least.rank:
        return False
    if judged:
        return any(op.tensor_cores is Verdict.NO for op in judged)
    return any(kernel.name in finding.kernels and kernel.purpose.family in families for kernel in report.kernels)
