"""Reduces accumulated gradients over the ranks once, and not after each part of the batch."""

from __future__ import annotations

from collections.abc import Iterator

from cudnnaudit.evidence.estimates.communication import exposed_part, gradient_calls, step_without
from cudnnaudit.evidence.estimates.gains import GainEstimator
from cudnnaudit.model.names import PYTORCH
from cudnnaudit.remedies.edits import ReduceOnLastPart
from cudnnaudit.remedies.remedy import Remedy, any_gpu
from cudnnaudit.remedies.trial import Candidate, Change, Program, Stage


def _step_after(estimator: GainEstimator) -> float | None:
    rank = estimator.run.slowest
    if rank is None:
        return None
    exposed_us = estimator.pace.communication_us * exposed_part(rank, gradient_calls(rank))
    return step_without(estimator, exposed_us * (1 - 1 / rank.reductions))


def _candidates(program: Program) -> Iterator[Candidate]:
    seen = program.seen
    if seen.parts > 1 and seen.reduces_each_part and not seen.harness:
        change = Change(
            SYNC_ONCE,
            Stage.LOOP,
            by_hand=f"Put `with {seen.wrapper or 'model'}.no_sync():` round every part of the batch but the last.",
            edits=(ReduceOnLastPart(seen.wrapper, seen.backward_sites[-1], seen.optimizer_sites[-1]),),
            from_outside={"reduces_every": seen.parts},
        )
        yield Candidate(change, is_promising=True)


SYNC_ONCE = Remedy(
    "sync-once",
    "reduce the gradients once for each step of the optimizer",
    code=lambda _: {PYTORCH: "with model.no_sync(): round the forward and backward pass of every part but the last"},
    is_supported=any_gpu,
    step_after=_step_after,
    candidates=_candidates,
)
