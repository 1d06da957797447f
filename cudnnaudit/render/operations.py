"""The list of operations, for the terminal."""

from __future__ import annotations

from cudnnaudit.model.audit import Operation, Run
from cudnnaudit.model.wording import kind_name, plan_name, shapes, type_name
from cudnnaudit.render import kernels
from cudnnaudit.render.terminal import Terminal
from cudnnaudit.render.text import place, timing

_HEADINGS = ("place", "", "kind", "type", "x * w", "layout", "plan", "calls", "", "", "Tensor Cores", "evidence", "")


def render_text(run: Run, terminal: Terminal) -> str:
    rows = [_HEADINGS, *(_row(run, op) for op in run.operations)]
    sections = [
        terminal.columns(rows, right={7, 8, 9}, painted={10}) if run.operations else [],
        kernels.table(run, run.kernels, terminal, whole_names=terminal.width is None),
        [terminal.paragraph("", note) for note in run.notes],
    ]
    return "\n".join("".join(f"{line}\n" for line in lines) for lines in sections if lines)


def _row(run: Run, op: Operation) -> tuple[str, ...]:
    remarks = (op.trial and "trial", op.tuned and "autotuned", op.failed_calls and f"{op.failed_calls} failed")
    return (
        place(run, op.input, op.first_line),
        op.name or "",
        kind_name(op.kind),
        type_name(op.dtype),
        shapes(op.problem),
        op.problem.layout or "",
        plan_name(op.plan),
        f"{op.calls:,}",
        *timing(op),
        str(op.tensor_cores),
        str(op.evidence),
        ", ".join(remark for remark in remarks if remark),
    )
