"""Turns gradient checkpointing off where the memory allows, which saves a second forward pass."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from cudnnaudit.evidence.estimates.gains import GainEstimator
from cudnnaudit.model.names import PYTORCH
from cudnnaudit.model.wording import listed
from cudnnaudit.remedies.edits import CallDirectly
from cudnnaudit.remedies.remedy import Remedy, any_gpu
from cudnnaudit.remedies.trial import TRAINER, Candidate, Change, Program, Stage

if TYPE_CHECKING:
    from cudnnaudit.model.survey import SeenModel

_RECOMPUTED = 0.8
"""Of the forward pass. Embeddings, the head and the loss lie outside the checkpoints."""


def _step_after(estimator: GainEstimator) -> float:
    return estimator.pace.step_us * (1 - _RECOMPUTED * min(estimator.run.loop.forward_share, 1 / 3))


def _for_model(model: SeenModel, name: str) -> list[str]:
    lines = [f"for submodule in {name}.modules():"] if model.recomputing_switches else []
    for switch in model.recomputing_switches:
        lines += [f'    if getattr(submodule, "{switch}", False):', f"        submodule.{switch} = False"]
    return lines


def _candidates(program: Program) -> Iterator[Candidate]:
    """Where the activations do not fit, the trial says so."""
    seen, remark = program.seen, "It needs more memory: check the peak with your longest batch."
    if any(model.recomputing_switches for model in seen.models):
        arguments = {TRAINER: f"{seen.recomputing_argument}=False"} if seen.recomputing_argument else {}
        change = Change(KEEP_ACTIVATIONS, Stage.LAYERS, for_model=_for_model, arguments=arguments, remark=remark)
        yield Candidate(change, is_promising=True)
    elif seen.checkpoints:
        places = listed(os.path.basename(each.site) for each in seen.checkpoints)
        change = Change(
            KEEP_ACTIVATIONS,
            Stage.LAYERS,
            by_hand=f"Call the layers without `checkpoint` at {places}.",
            edits=tuple(map(CallDirectly, seen.checkpoints)),
            from_outside={"skips_checkpoints": True},
            remark=remark,
        )
        yield Candidate(change, is_promising=True)


KEEP_ACTIVATIONS = Remedy(
    "keep-activations",
    "turn gradient checkpointing off",
    code=lambda _: {PYTORCH: "gradient_checkpointing=False, or call the layers without torch.utils.checkpoint"},
    is_supported=any_gpu,
    step_after=_step_after,
    candidates=_candidates,
    why_untried=lambda _: "a library calls `checkpoint`, and has no switch that tune knows",
)
