"""Kernels for the terminal: one name's classification, and a profile's table."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from cudnnaudit.model.audit import Run
from cudnnaudit.model.wording import counted, duration, percent
from cudnnaudit.render.terminal import Terminal, clipped

if TYPE_CHECKING:
    from cudnnaudit.model.kernels import Classification, Kernel

_NAME_WIDTH = 90


def facts(name: str, named: Classification) -> dict[str, str | None]:
    return {
        "name": name,
        "tensor_cores": str(named.tensor_cores),
        "role": str(named.role),
        "purpose": str(named.purpose),
        "instruction": named.instruction,
        "input_type": named.input_type,
        "family": named.family,
        "source": named.source,
        "reason": named.reason,
    }


def render_name(name: str, named: Classification, terminal: Terminal) -> str:
    rows = {
        "Tensor Cores": str(named.tensor_cores),
        "role": f"{named.role} ({named.purpose})",
        "instruction": named.instruction,
        "input type": named.input_type,
        "family": named.family and f"{named.family}, known from {named.source}",
        "why": named.reason,
    }
    lines = terminal.columns([(label, value) for label, value in rows.items() if value], painted={1})
    return "\n".join([terminal.paint(name, bold=True), *(f"  {line}" for line in lines)]) + "\n"


def table(run: Run, kernels: Iterable[Kernel], terminal: Terminal, *, whole_names: bool = False) -> list[str]:
    rows = [
        (
            "" if kernel.gpu_time_us is None else duration(kernel.gpu_time_us),
            "" if kernel.gpu_time_us is None else percent(kernel.gpu_time_us / (run.gpu_time_us or 1)),
            counted(kernel.calls, "call"),
            str(kernel.role),
            str(kernel.tensor_cores),
            kernel.name if whole_names else short_name(kernel.name),
        )
        for kernel in kernels
    ]
    return terminal.columns(rows, right={0, 1, 2}, painted={4})


def short_name(name: str) -> str:
    return clipped(name.removeprefix("void "), _NAME_WIDTH)
