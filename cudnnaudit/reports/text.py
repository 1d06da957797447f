"""The terminal report: what was read, the verdicts, then the findings."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator

from cudnnaudit.model.audit import Audit, Finding, Input, Operation, Run
from cudnnaudit.model.names import Severity, Verdict
from cudnnaudit.model.wording import counted, kind_name, percent, shapes
from cudnnaudit.reports.terminal import Terminal

_PLAIN = Terminal()
_LISTED = 5
_BAR = 30
_MEANINGS = {
    Verdict.YES: "ran on Tensor Cores",
    Verdict.LIKELY: "permitted, and nothing speaks against it",
    Verdict.NO: "ran without",
    Verdict.UNKNOWN: "the input cannot tell",
}


def render(audit: Audit, terminal: Terminal = _PLAIN, *, folded: bool = True) -> str:
    sections = [
        [terminal.paint(_describe(source), bold=True) for source in audit.inputs] + list(_totals(audit)),
        list(_verdicts(audit, terminal)),
        *_findings(audit, terminal, folded),
        [terminal.paragraph("", note) for note in audit.notes],
        [_closing(audit)],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if any(lines)) + "\n"


def place(run: Run, index: int | None, line: int | None) -> str:
    """`file:line`, with the folder only where another input has the same name."""
    if index is None:
        return ""
    path = run.inputs[index].path
    name = os.path.basename(path)
    is_unique = sum(os.path.basename(source.path) == name for source in run.inputs) == 1
    return (name if is_unique else path) + (f":{line}" if line else "")


def _describe(source: Input) -> str:
    facts = [
        source.cudnn_version and f"cuDNN {source.cudnn_version}",
        source.gpu.name if source.gpu else "GPU not named",
        counted(source.records, "record"),
        source.damaged and f"{source.damaged:,} damaged",
        source.warnings and counted(source.warnings, "routine warning"),
    ]
    return f"{source.path}: {', '.join(fact for fact in facts if fact)}"


def _totals(audit: Audit) -> Iterator[str]:
    parts = []
    if convolutions := audit.convolutions:
        distinct = len({op.problem for op in convolutions})
        parts.append(f"{counted(sum(op.calls for op in convolutions), 'convolution call')} ({distinct:,} distinct)")
    others: Counter[str] = Counter()
    for op in audit.operations:
        if op.trial:
            others["autotuning trial"] += op.calls
        elif not op.kind.is_convolution:
            others[kind_name(op.kind).split()[0] + " call"] += op.calls
    parts += [counted(calls, noun) for noun, calls in others.items()]
    if failed := sum(op.failed_calls for op in audit.operations if not op.trial):
        parts.append(f"{failed:,} failed")
    yield ", ".join(parts) or "no convolution was executed"


def _verdicts(audit: Audit, terminal: Terminal) -> Iterator[str]:
    if not audit.convolutions:
        return
    yield f"Tensor Cores, by the convolutions' {'FLOPs' if audit.basis == 'flops' else 'GPU time'}"
    for verdict, share in audit.shares.items():
        meaning = _MEANINGS[verdict] if share else ""
        thin = audit.share(op for op in audit.convolutions if op.tensor_cores is verdict and op.problem.is_thin)
        if verdict is Verdict.NO and thin:
            meaning += f" ({percent(thin)} depthwise or under 8 channels, as expected)"
        bar = terminal.paint(("█" * round(share * _BAR)).ljust(_BAR), verdict)
        yield f"  {terminal.paint(verdict.ljust(7), verdict)} {percent(share):>6}  {bar}  {meaning}".rstrip()


def _findings(audit: Audit, terminal: Terminal, folded: bool) -> Iterator[list[str]]:
    shown: Counter[str] = Counter()
    for finding in audit.findings:
        shown[finding.rule] += 1
        if not folded or shown[finding.rule] <= _LISTED:
            yield list(_finding(audit, finding, terminal, folded))
    if folded:
        yield [
            f"… and {counted(count - _LISTED, f'more {rule} finding')} (--verbose lists all)"
            for rule, count in shown.items()
            if count > _LISTED
        ]


def _finding(audit: Audit, finding: Finding, terminal: Terminal, folded: bool) -> Iterator[str]:
    label = terminal.paint(f"{finding.severity}[{finding.rule}]", finding.severity, bold=True)
    cost = "" if finding.share is None else f" ({percent(finding.share)} of {_basis(audit)})"
    yield f"{label}  {terminal.paint(finding.message, bold=True)}{cost}"
    operations = audit.operations_of(finding)
    listed = operations[:_LISTED] if folded and len(operations) > _LISTED + 1 else operations
    mixed = len({op.tensor_cores for op in operations}) > 1
    yield from (
        "  " + line for line in terminal.columns([_row(audit, op, mixed) for op in listed], right={4}, painted={5})
    )
    if len(listed) < len(operations):
        yield f"  … and {len(operations) - len(listed):,} more (--verbose lists all)"
    if finding.input is not None:
        yield "  " + terminal.paint(place(audit, finding.input, finding.line))
    yield terminal.paragraph("  why  ", finding.why)
    yield terminal.paragraph("  fix  ", finding.fix)


def _basis(audit: Audit) -> str:
    return "FLOPs" if audit.basis == "flops" else "convolution time"


def _row(audit: Audit, op: Operation, with_verdict: bool) -> tuple[str, ...]:
    where = place(audit, op.input, op.first_line)
    verdict = str(op.tensor_cores) if with_verdict else ""
    return where, op.name or "", kind_name(op.kind), shapes(op.problem), counted(op.calls, "call"), verdict


def _closing(audit: Audit) -> str:
    counts = Counter(finding.severity for finding in audit.findings)
    if not counts:
        return "" if audit.is_empty else "No findings."
    totals = ", ".join(counted(counts[severity], severity) for severity in Severity if counts[severity])
    return f"{totals}. `cudnnaudit explain RULE` says more."
