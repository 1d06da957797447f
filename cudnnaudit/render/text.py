"""The terminal report: what was read, the verdicts, then the findings."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator

from cudnnaudit.model.audit import Audit, Finding, Input, Operation, Run
from cudnnaudit.model.names import Api, Severity, Verdict
from cudnnaudit.model.wording import counted, duration, kind_name, percent, shapes
from cudnnaudit.render import kernels
from cudnnaudit.render.terminal import PLAIN, Terminal, joined, omitted

_LISTED = 5
_NAME_WIDTH = 50
_BAR = 30
_EXPLAIN = " `cudnnaudit explain RULE` says more."
_SHOWS_KERNELS = ("non-tensor-kernel", "slow-convolution", "precision-fallback")
_MEANINGS = {
    Verdict.YES: "ran on Tensor Cores",
    Verdict.LIKELY: "permitted, and nothing speaks against it",
    Verdict.NO: "ran without",
    Verdict.UNKNOWN: "the input cannot tell",
}


def render(audit: Audit, terminal: Terminal = PLAIN, *, folded: bool = True) -> str:
    sections = [
        [*(terminal.paint(line, bold=True) for line in _inputs(audit, folded)), *totals(audit)],
        list(_verdicts(audit, terminal)),
        list(_profile(audit, terminal)),
        *_findings(audit, terminal, folded),
        [terminal.paragraph("", note) for note in audit.notes],
        [closing(audit) + _EXPLAIN * audit.has_findings(Severity.NOTE)],
    ]
    return joined(sections)


def place(run: Run, index: int | None, line: int | None) -> str:
    """`file:line`, with the folder only where another input has the same name."""
    if index is None:
        return ""
    path = run.inputs[index].path
    name = os.path.basename(path)
    is_unique = sum(os.path.basename(source.path) == name for source in run.inputs) == 1
    return (name if is_unique else path) + (f":{line}" if line else "")


def _inputs(audit: Audit, folded: bool) -> Iterator[str]:
    shown = audit.inputs[: 2 * _LISTED - 1] if folded and len(audit.inputs) > 2 * _LISTED else audit.inputs
    yield from map(describe, shown)
    if len(shown) < len(audit.inputs):
        yield omitted(f"{len(audit.inputs) - len(shown):,} more inputs")


def describe(source: Input) -> str:
    if source.error:
        return f"{source.path}: unreadable"
    facts = [
        source.cudnn_version and f"cuDNN {source.cudnn_version}",
        source.gpu.name if source.gpu else source.format != "environment" and "GPU not named",
        source.format != "cudnn-log" and source.format,
        (source.records or source.format == "cudnn-log") and counted(source.records, "record"),
        source.kernels and f"{source.kernels:,} kernel launches",
        source.damaged and f"{source.damaged:,} damaged",
        source.warnings and counted(source.warnings, "routine warning"),
    ]
    return f"{source.path}: {', '.join(fact for fact in facts if fact)}"


def totals(audit: Audit) -> Iterator[str]:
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
    parts += [f"{duration(each.latency.median_us)} an inference" for each in audit.engines if each.latency]
    if parts or not (audit.kernels or audit.engines):
        yield ", ".join(parts) or "no convolution was executed"


def basis(audit: Audit) -> str:
    return "FLOPs" if audit.basis == "flops" else "GPU time"


def _verdicts(audit: Audit, terminal: Terminal) -> Iterator[str]:
    if not any(audit.shares.values()):
        return
    yield f"Tensor Cores, by the convolutions' {basis(audit)}"
    for verdict, share in audit.shares.items():
        meaning = _MEANINGS[verdict] if share else ""
        thin = audit.share(op for op in audit.convolutions if op.tensor_cores is verdict and op.problem.is_thin)
        if verdict is Verdict.NO and thin:
            meaning += f" ({percent(thin)} depthwise or under 8 channels)"
        bar = terminal.paint(("█" * round(share * _BAR)).ljust(_BAR), verdict)
        yield f"  {terminal.paint(verdict.ljust(7), verdict)} {percent(share):>6}  {bar}  {meaning}".rstrip()


def _profile(audit: Audit, terminal: Terminal) -> Iterator[str]:
    if not audit.kernels:
        return
    if audit.gpu_time_us:
        roles = ", ".join(f"{role} {percent(share)}" for role, share in audit.role_shares.items())
        yield f"Kernel time {duration(audit.gpu_time_us)}: {roles}"
        if any((math := audit.math_shares).values()):
            unknown = f", {percent(math[Verdict.UNKNOWN])} unknown" if math[Verdict.UNKNOWN] else ""
            yield f"{percent(math[Verdict.YES])} of the math kernels' time is on Tensor Cores{unknown}"
    timed = sorted((op for op in audit.convolutions if op.gpu_time_us and op.w), key=lambda op: -audit.costs[op.id])
    if timed:
        yield "Costliest convolutions (`cudnnaudit ops` lists all)"
        yield from _rows(audit, timed[:_LISTED], terminal, with_verdict=True)
    else:
        yield "Costliest kernels (`cudnnaudit ops` lists all)"
        yield from ("  " + line for line in kernels.table(audit, audit.kernels[:_LISTED], terminal))


def _findings(audit: Audit, terminal: Terminal, folded: bool) -> Iterator[list[str]]:
    shown: Counter[str] = Counter()
    for finding in (finding for finding in audit.findings if not (finding.is_known and folded)):
        shown[finding.rule] += 1
        if not folded or shown[finding.rule] <= _LISTED:
            yield list(_finding(audit, finding, terminal, folded))
    if folded:
        yield [
            omitted(counted(count - _LISTED, f"more {rule} finding"))
            for rule, count in shown.items()
            if count > _LISTED
        ]


def title(finding: Finding, terminal: Terminal) -> str:
    label = terminal.paint(f"{finding.severity}[{finding.rule}]", finding.severity, bold=True)
    return f"{label}  {terminal.paint(finding.message, bold=True)}"


def _finding(audit: Audit, finding: Finding, terminal: Terminal, folded: bool) -> Iterator[str]:
    yield title(finding, terminal) + cost(audit, finding)
    operations = [op for op in audit.operations_of(finding) if op.x and op.x.dims]
    listed = operations[:_LISTED] if folded and len(operations) > _LISTED + 1 else operations
    mixed = len({op.tensor_cores for op in operations}) > 1
    yield from _rows(audit, listed, terminal, with_verdict=mixed)
    if len(listed) < len(operations):
        yield "  " + omitted(f"{len(operations) - len(listed):,} more")
    if finding.kernels and not any(op.w for op in operations):
        names = set(finding.kernels)
        named = [kernel for kernel in audit.kernels if kernel.name in names]
        yield from ("  " + line for line in kernels.table(audit, named[:_LISTED] if folded else named, terminal))
        if folded and len(named) > _LISTED:
            yield "  " + omitted(counted(len(named) - _LISTED, "more kernel"))
    elif finding.kernels and finding.rule in _SHOWS_KERNELS:
        yield from (
            f"  ran  {terminal.paint(kernels.short_name(name))}" for name in finding.kernels[: 3 if folded else None]
        )
    if finding.input is not None:
        yield "  " + terminal.paint(place(audit, finding.input, finding.line))
    yield terminal.paragraph("  why  ", finding.why)
    yield terminal.paragraph("  fix  ", finding.fix)


def cost(audit: Audit, finding: Finding) -> str:
    is_timed = (finding.kernels and audit.gpu_time_us) or any(op.gpu_time_us for op in audit.operations_of(finding))
    whole = "convolution time" if is_timed else "FLOPs"
    return "" if finding.share is None else f" ({percent(finding.share)} of {whole})"


def _rows(audit: Audit, operations: list[Operation], terminal: Terminal, *, with_verdict: bool) -> list[str]:
    rows = [
        (
            *(place(audit, op.input, op.first_line) if op.first_line else "", layer(op)),
            *(kind_name(op.kind), shapes(op.problem), counted(op.calls, "call"), *timing(op)),
            str(op.tensor_cores) if with_verdict else "",
        )
        for op in operations
    ]
    return ["  " + line for line in terminal.columns(rows, right={4, 5, 6}, painted={7})]


def layer(op: Operation) -> str:
    """Its name; shortened where many modules pose the same problem."""
    name = op.name or ""
    first, *more = name.split(", ")
    name = f"{first} +{len(more)}" if len(more) > 2 and op.plan.api is not Api.TENSORRT else name
    return name if len(name) <= _NAME_WIDTH else f"…{name[1 - _NAME_WIDTH :]}"


def timing(op: Operation) -> tuple[str, str]:
    """The GPU time of one call, and its speed."""
    speed = f"{op.tflops:.{0 if op.tflops >= 10 else 2}f} TFLOP/s" if op.tflops else ""
    return f"{duration(op.call_time_us)} each" if op.call_time_us else "", speed


def closing(audit: Audit) -> str:
    lost = f"{counted(len(audit.unreadable), 'input')} could not be read. " if audit.unreadable else ""
    return (lost + _tally(audit)).rstrip()


def _tally(audit: Audit) -> str:
    counts = Counter(finding.severity for finding in audit.findings if not finding.is_known)
    known = len(audit.findings) - counts.total()
    baseline = f" The baseline holds {counted(known, 'more finding' if counts else 'finding')}." if known else ""
    if not counts:
        return f"No new findings.{baseline}" if known else "" if audit.is_empty else "No findings."
    found = ", ".join(counted(counts[severity], severity) for severity in Severity if counts[severity])
    return f"{found}.{baseline}"
