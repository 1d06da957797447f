"""Every operation and every kernel. The terminal leaves these to `ops`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cudnnaudit.model.assessment.audit import by_cost
from cudnnaudit.model.audit import Audit, Operation
from cudnnaudit.model.wording import percent
from cudnnaudit.render.layouts import columns, records
from cudnnaudit.render.page import Cell, Column, Table

if TYPE_CHECKING:
    from cudnnaudit.model.kernels import Kernel


def operations(audit: Audit) -> Table[Operation]:
    def name(op: Operation) -> str:
        return f"{columns.full_name(op)} (trial)" if op.trial else columns.full_name(op)

    def share(op: Operation) -> Cell:
        part = audit.work.share([op])
        return Cell(percent(part) if op.id in audit.work.costs else "", part)

    def details(op: Operation) -> dict[str, str]:
        return {
            "Verdict": f"{op.tensor_cores}: {op.reason} (evidence: {op.evidence})",
            "Findings": ", ".join(finding.rule for finding in audit.findings_by_operation[op.id]),
            "Kernels": "\n".join(op.kernels),
            "Log record": records.render(op.record) if op.record else "",
        }

    shown = [
        columns.VERDICT,
        Column("operation", name),
        columns.TYPE,
        columns.LAYOUT,
        columns.PLAN,
        columns.CALLS,
        Column("share", share, is_number=True),
        columns.EACH,
        columns.SPEED,
        columns.PEAK,
        columns.place_column(audit),
    ]
    return Table(by_cost(audit, audit.operations), shown, "Operations", details=details, is_index=True)


def kernels(audit: Audit) -> Table[Kernel]:
    shown: list[Column[Kernel]] = [
        columns.KERNEL_VERDICT,
        Column("time", lambda kernel: columns.time_cell(kernel.gpu_time_us), is_number=True),
        columns.KERNEL_CALLS,
        Column("work", lambda kernel: str(kernel.purpose)),
        Column("name", lambda kernel: kernel.name),
    ]
    return Table(audit.kernels, shown, "Kernels", is_index=True)
