"""Compiles only those parts of a model whose shapes do not depend on its data, such as a detector's backbone."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from cudnnaudit.model.names import PYTORCH
from cudnnaudit.remedies.compile import can_gain, has_uncompiled_model, remark_on_export
from cudnnaudit.remedies.remedy import Remedy
from cudnnaudit.remedies.trial import Candidate, Change, Program, Stage

if TYPE_CHECKING:
    from cudnnaudit.model.survey import SeenModel


def _for_model(model: SeenModel, name: str) -> list[str]:
    parts = ", ".join(each.replace("{}", name, 1) for each in model.static_parts)
    compiling = "    each_part.forward = MethodType(torch.compile(each_part.forward.__func__), each_part)"
    return [f"for each_part in [{parts}]:", compiling] if parts else []


def _candidates(program: Program) -> Iterator[Candidate]:
    """Code that selects by value compiles again for each new count, so there the parts come first."""
    models = program.seen.models
    if has_uncompiled_model(program) and any(model.static_parts for model in models):
        comes_first = any(model.selects_beside_parts for model in models)
        change = Change(
            COMPILE_PARTS,
            Stage.COMPILER,
            for_model=_for_model,
            is_fallback=not comes_first,
            remark=remark_on_export(program.seen),
        )
        yield Candidate(change, can_gain(program))


COMPILE_PARTS = Remedy(
    "compile-parts",
    "compile the parts whose shapes do not depend on the data",
    code=lambda _: {PYTORCH: "model.backbone = torch.compile(model.backbone)"},
    since_pytorch=(2, 0),
    candidates=_candidates,
)
