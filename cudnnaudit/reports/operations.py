"""The list of operations, as a table or as CSV."""

from __future__ import annotations

import csv
import io
from typing import Any

from cudnnaudit.model.audit import Operation, Run
from cudnnaudit.model.wording import kind_name, plan_name, shapes, type_name
from cudnnaudit.reports import json
from cudnnaudit.reports.terminal import Terminal, printable
from cudnnaudit.reports.text import place

_HEADINGS = ("place", "kind", "type", "x * w", "layout", "plan", "calls", "Tensor Cores", "evidence", "")


def render_text(run: Run, terminal: Terminal) -> str:
    lines = terminal.columns([_HEADINGS, *(_row(run, op) for op in run.operations)], right={6}, painted={7})
    notes = [terminal.paragraph("", note) for note in run.notes]
    return "\n".join([*lines, *([""] if notes else []), *notes]) + "\n"


def render_csv(run: Run) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow([*json.OPERATION_KEYS, "path"])
    for op in run.operations:
        writer.writerow(map(_cell, [*json.operation(op).values(), run.inputs[op.input].path]))
    return buffer.getvalue()


def _row(run: Run, op: Operation) -> tuple[str, ...]:
    remarks = (op.trial and "trial", op.tuned and "autotuned", op.failed_calls and f"{op.failed_calls} failed")
    return (
        place(run, op.input, op.first_line),
        kind_name(op.kind),
        type_name(op.dtype),
        shapes(op.problem),
        op.problem.layout or "",
        plan_name(op.plan),
        f"{op.calls:,}",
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
