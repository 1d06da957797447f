"""The page of `check`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cudnnaudit.model.audit import Audit, Finding, Operation
from cudnnaudit.model.names import KernelRole, Severity, Verdict
from cudnnaudit.model.wording import duration, kind_name, percent, plan_name, shapes, type_name
from cudnnaudit.render import records, text
from cudnnaudit.render.pages.blocks import Bar, Block, Card, Cell, Chart, Page, Remarks, Row, Table

_CHARTED = 12
_MOSTLY = 0.5
_HEADINGS = ("Tensor Cores", "operation", "type", "layout", "plan", "calls", "share", "each", "TFLOP/s", "place")


def page(audit: Audit) -> Page:
    findings = [finding for finding in audit.findings if not finding.is_known]
    worst = max((finding.severity for finding in findings), key=lambda each: each.rank, default=Severity.NOTE)
    is_told = any(audit.shares.values()) and audit.shares[Verdict.UNKNOWN] < _MOSTLY
    tone = "yes" if is_told and not audit.unreadable else "unknown"
    shares = ", ".join(f"{verdict} {percent(share)}" for verdict, share in audit.shares.items())
    summary = [
        text.closing(audit),
        *([f"Tensor Cores by {text.basis(audit)}: {shares}."] * any(audit.shares.values())),
    ]
    blocks: list[Block] = [
        *_charts(audit),
        *(card(audit, finding) for finding in findings),
        Remarks("Notes", audit.notes),
        Table("Operations", _HEADINGS, [_row(audit, op) for op in _by_cost(audit, audit.operations)], is_index=True),
        _kernels(audit),
        Remarks("Inputs", [*text.totals(audit), *map(text.describe, audit.inputs)]),
    ]
    return Page("check", _verdict(audit), tone if worst is Severity.NOTE else worst, summary, blocks)


def card(audit: Audit, finding: Finding) -> Card:
    facts = [("why", finding.why), ("fix", finding.fix)]
    facts += [("at", text.place(audit, finding.input, finding.line))] * (finding.input is not None)
    operations = [op for op in audit.operations_of(finding) if op.x and op.x.dims]
    rows = [Row((name(op), _calls(op), _each(op), text.place(audit, op.input, op.first_line))) for op in operations]
    table = Table("", ("operation", "calls", "each", "place"), rows)
    if not operations:
        table = Table("", ("kernel",), [Row((kernel,)) for kernel in finding.kernels])
    return Card(
        f"{finding.severity} {finding.rule}",
        finding.severity,
        finding.message + text.cost(audit, finding),
        facts,
        [table],
    )


def name(op: Operation) -> str:
    return " ".join(f"{op.name + ':' if op.name else ''} {kind_name(op.kind)} {shapes(op.problem)}".split())


def _verdict(audit: Audit) -> str:
    shares = audit.shares
    if not any(shares.values()):
        if not audit.is_empty:
            return "The input shows no convolution's cost"
        return "The input shows no convolution" if audit.findings else "There is nothing to audit"
    yes, likely, no, unknown = (shares[each] for each in (Verdict.YES, Verdict.LIKELY, Verdict.NO, Verdict.UNKNOWN))
    cost = f"of the convolutions' {text.basis(audit)}"
    if yes:
        known = f"{percent(yes)} {cost} ran on Tensor Cores" + f", and {percent(likely)} likely did" * bool(likely)
    elif likely:
        known = f"{percent(likely)} {cost} likely ran on Tensor Cores"
    elif no:
        known = f"{percent(no)} {cost} ran without Tensor Cores"
    else:
        return "The input cannot tell whether the convolutions ran on Tensor Cores"
    return known + f"; for {percent(unknown)} the input cannot tell" * bool(unknown)


def _charts(audit: Audit) -> Iterator[Chart]:
    if any(audit.shares.values()):
        yield _split(
            f"Convolutions, by {text.basis(audit)}",
            [(share, verdict, f"{verdict}") for verdict, share in audit.shares.items()],
        )
    if audit.gpu_time_us:
        roles, math = audit.role_shares, audit.math_shares
        parts = [
            (roles[KernelRole.MATH] * math[Verdict.YES], "yes", "Tensor Cores"),
            (roles[KernelRole.MATH] * math[Verdict.NO], "no", "other math"),
            (roles[KernelRole.MATH] * math[Verdict.UNKNOWN], "unknown", "math, unknown"),
            (roles[KernelRole.LAYOUT], "layout", "layout conversion"),
            (roles[KernelRole.OTHER], "other", "other kernels"),
        ]
        yield _split(f"All kernel time, {duration(audit.gpu_time_us)}", parts)
    costliest = [op for op in _by_cost(audit, audit.convolutions)[:_CHARTED] if audit.costs[op.id]]
    bars = [
        Bar(
            name(op),
            [(audit.costs[op.id] - op.layout_us, op.tensor_cores), (op.layout_us, "layout")],
            percent(audit.share([op])),
        )
        for op in costliest
    ]
    tones = dict.fromkeys(tone for bar in bars for length, tone in bar.segments if length)
    legend = [(tone, "layout conversion" if tone == "layout" else f"Tensor Cores: {tone}") for tone in tones]
    yield Chart(f"Costliest convolutions, by {text.basis(audit)}", bars, legend)


def _split(title: str, parts: Sequence[tuple[float, str, str]]) -> Chart:
    shown = [part for part in parts if part[0]]
    return Chart(
        title,
        [Bar("", [part[:2] for part in shown])],
        [(tone, f"{words} {percent(share)}") for share, tone, words in shown],
    )


def _by_cost(audit: Audit, operations: Sequence[Operation]) -> list[Operation]:
    return sorted(operations, key=lambda op: -audit.costs.get(op.id, -op.trial))


def _row(audit: Audit, op: Operation) -> Row:
    share = audit.share([op])
    cells = (
        Cell(op.tensor_cores, tone=op.tensor_cores),
        name(op) + " (trial)" * op.trial,
        *(type_name(op.dtype), op.problem.layout or "", plan_name(op.plan), _calls(op)),
        Cell(percent(share) if op.id in audit.costs else "", share),
        _each(op),
        Cell(text.timing(op)[1].partition(" ")[0], op.tflops or 0),
        text.place(audit, op.input, op.first_line),
    )
    details = {
        "Verdict": f"{op.tensor_cores}: {op.reason} (evidence: {op.evidence})",
        "Findings": ", ".join(finding.rule for finding in audit.findings_by_operation[op.id]),
        "Kernels": "\n".join(op.kernels),
        "Log record": records.render(op.record) if op.record else "",
    }
    return Row(cells, [(title, body) for title, body in details.items() if body])


def _calls(op: Operation) -> Cell:
    return Cell(f"{op.calls:,}", op.calls)


def _each(op: Operation) -> Cell:
    return Cell(duration(op.call_time_us) if op.call_time_us else "", op.call_time_us)


def _kernels(audit: Audit) -> Table:
    rows = [
        Row(
            (
                Cell(k.tensor_cores, tone=k.tensor_cores),
                Cell(duration(time) if time else "", time),
                Cell(f"{k.calls:,}", k.calls),
                k.purpose,
                k.name,
            )
        )
        for k in audit.kernels
        for time in [k.gpu_time_us or 0]
    ]
    return Table("Kernels", ("Tensor Cores", "time", "calls", "work", "name"), rows, is_index=True)
