"""Assertions for test suites. They need no GPU and no pytest."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cudnnaudit import api, baseline, rules
from cudnnaudit.errors import UsageError
from cudnnaudit.model.audit import Audit, Finding
from cudnnaudit.model.names import Severity, Verdict
from cudnnaudit.model.wording import percent
from cudnnaudit.report import Report
from cudnnaudit.rules.rule import Gate
from cudnnaudit.settings import Settings, find_settings

if TYPE_CHECKING:
    from cudnnaudit.readers.cudnn_log.log import Log
    from cudnnaudit.readers.source import Location


def assert_tensor_op_math(
    log_or_report: Location | Log | Report | Iterable[Location | Log],
    *,
    ignore: rules.Names = None,
    min_share: float | None = None,
    gpu: str | None = None,
) -> Report:
    """Fails if convolutions left tensor-op math, or if none shows whether it did. Returns the report.

    `ignore` names rules to let pass. `min_share` also asks that `yes` and `likely` have that part of the FLOPs.
    The project's settings apply too.
    """
    __tracebackhide__ = True
    validate(ignore=ignore, min_share=min_share)
    given: Any = getattr(log_or_report, "report", log_or_report)
    settings = find_settings()
    report = given if isinstance(given, Report) else api.check(given, gpu=gpu or settings.gpu)
    for source in report.inputs:
        source.raise_if_unreadable()
    objection = shortfall([report], min_share) + findings_text(report, ignore, settings)
    if objection:
        raise AssertionError(objection.rstrip())
    return report


def validate(*, ignore: rules.Names = None, min_share: float | None = None) -> None:
    rules.resolve(ignore)
    if min_share is not None and not (isinstance(min_share, (int, float)) and 0 <= min_share <= 1):
        raise UsageError(f"min_share is a fraction from 0 to 1, not {min_share!r}")


def tensor_core_share(reports: Sequence[Audit]) -> float | None:
    """By FLOPs, which repeat from run to run; by time where there are no shapes. None if nothing was observed."""
    work = [(op.problem.flops * op.calls, op.on_tensor_cores) for report in reports for op in report.convolutions]
    total = sum(flops for flops, _ in work)
    if total:
        return sum(flops for flops, is_on in work if is_on) / total
    shares = [report.shares for report in reports if any(report.shares.values())]
    return sum(each[Verdict.YES] + each[Verdict.LIKELY] for each in shares) / len(shares) if shares else None


def shortfall(reports: Sequence[Audit], min_share: float | None) -> str:
    share = tensor_core_share(reports)
    if not share and not any(report.shares[Verdict.NO] for report in reports):
        cause = "no convolution was observed" if share is None else "every convolution's verdict is unknown"
        notes = "".join(f"{note}\n" for report in reports for note in report.notes)
        return f"{cause}, so nothing shows tensor-op math\n{notes}"
    if min_share and share is not None and share < min_share - 1e-9:
        return f"{percent(share)} of the convolutions' work is on Tensor Cores; min_share is {percent(min_share)}\n"
    return ""


def findings_text(report: Report, ignore: rules.Names, settings: Settings) -> str:
    """Empty unless a finding says that convolutions left tensor-op math."""
    if settings.fail_on == "never":
        return ""
    kept = {rule.name for rule in rules.choose(settings.select, (*settings.ignore, *rules.resolve(ignore)))}
    findings = report.findings
    if settings.baseline:
        findings = baseline.mark(findings, report, baseline.load(settings.baseline))
    least = Severity(settings.fail_on or "warning")
    failing = tuple(
        each for each in findings if each.rule in kept and not each.is_known and _fails_gate(report, each, least)
    )
    if not failing:
        return ""
    return f"convolutions ran without tensor-op math\n\n{replace(report, findings=failing)}"


def _fails_gate(report: Audit, finding: Finding, least: Severity) -> bool:
    gate = rules.traits_of(finding).gate
    if gate is Gate.ALWAYS:
        return True
    if gate is Gate.NEVER or finding.severity.rank < least.rank:
        return False
    if finding.operations:
        return any(op.tensor_cores is Verdict.NO for op in report.operations_of(finding))
    return any(kernel.name in finding.kernels and kernel.purpose.is_convolution for kernel in report.kernels)
