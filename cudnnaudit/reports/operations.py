"""The list of operations, as a table or as CSV."""

from __future__ import annotations

import csv
import io
from typing import Any

from cudnnaudit.model.audit import Operation, Run
from cudnnaudit.model.wording import kind_name, plan_name, shapes, type_name
from cudnnaudit.reports import json, kernels
from cudnnaudit.reports.terminal import Terminal, printable
from cudnnaudit.reports.text import place, timing

_HEADINGS = ("place", "", "kind", "type", "x * w", "layout", "plan", "calls", "", "", "Tensor Cores", "evidence", "")


def render_text(run: Run, terminal: Terminal) -> str:
    rows = [_HEADINGS, *(_row(run, op) for op in run.operations)]
    sections = [
        terminal.columns(rows, right={7, 8, 9}, painted={10}) if run.operations else [],
        kernels.table(run, run.kernels, terminal, whole_names=terminal.width is None),
        [terminal.paragraph("", note) for note in run.notes],
    ]
    return "\n".join("".join(f"{line}\n" for line in lines) for lines in sections if lines)


def render_csv(run: Run) -> str:
    """The operations; or the kernels, for a profile that shows no operations."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    if run.kernels and not run.operations:
        keys, rows = [*json.KERNEL_KEYS], [(json.kernel(kernel), kernel.input) for kernel in run.kernels]
    else:
        keys, rows = [*json.OPERATION_KEYS], [(json.operation(op), op.input) for op in run.operations]
    writer.writerow([*keys, "path"])
    writer.writerows(map(_cell, [*row.values(), run.inputs[index].path]) for row, index in rows)
    return buffer.getvalue()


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


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict):
        value = " ".join(f"{key}={item}" for key, item in value.items())
    elif isinstance(value, list):
        value = ("x" if all(isinstance(item, int) for item in value) else "; ").join(map(str, value))
    if isinstance(value, str):
        # A spreadsheet would run a cell that starts like a formula.
        return ("'" if value.lstrip().startswith(("=", "+", "-", "@")) else "") + printable(value)
    return value
