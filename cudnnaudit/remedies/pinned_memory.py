"""Keeps batches in page-locked memory, from which the GPU fetches them without the host."""

from __future__ import annotations

from collections.abc import Iterator

from cudnnaudit.evidence.estimates.pace import Pace
from cudnnaudit.model.names import PYTORCH
from cudnnaudit.model.steps import Idle
from cudnnaudit.model.survey import SeenLoader
from cudnnaudit.remedies.edits import SetArguments
from cudnnaudit.remedies.remedy import ELSEWHERE, Remedy, any_gpu
from cudnnaudit.remedies.trial import TRAINER, WORTH_A_TRIAL, Candidate, Change, Program, Stage

_SAVED = 0.8
"""On an H100 a batch's copy took 2.6 ms from pageable memory, and 0.5 ms from pinned."""
_OWN_COPIES = "Each worker keeps its own copy of the data set, which a change between epochs does not reach."


def pinning_saving_us(pace: Pace) -> float:
    return _SAVED * pace.idle_us.get(Idle.COPIES, 0)


def loader_change(remedy: Remedy, loader: SeenLoader, workers: int) -> Change:
    settings = {"num_workers": workers, "persistent_workers": True} if workers != loader.workers else {}
    arguments = [f"{name}={value}" for name, value in {**settings, "pin_memory": True}.items()]
    where = f" that is read at {loader.place}" if loader.place else ""
    by_hand = f"Build the loader{where} with DataLoader(..., {', '.join(arguments)})."
    if settings:
        by_hand += "\nBuild it once, and not for each epoch, so that its workers stay."
    for_trainer = {TRAINER: ", ".join(f"dataloader_{each}" for each in arguments)}
    return Change(
        remedy,
        Stage.LOADER,
        by_hand=by_hand,
        edits=(SetArguments(loader.built, ", ".join(arguments)),),
        from_outside={"workers": workers},
        arguments=for_trainer,
        remark=_OWN_COPIES if settings else "",
    )


def _candidates(program: Program) -> Iterator[Candidate]:
    loader = program.seen.loader
    if loader and not loader.pins and program.seen.device == "cuda":
        change = loader_change(PINNED_MEMORY, loader, loader.workers)
        yield Candidate(change, program.idle_share(Idle.COPIES) > WORTH_A_TRIAL)


PINNED_MEMORY = Remedy(
    "pinned-memory",
    "copy the batches from pinned memory",
    code=lambda _: {
        PYTORCH: 'DataLoader(..., pin_memory=True), and batch.to("cuda", non_blocking=True)',
        ELSEWHERE: "allocate the host's buffers with cudaMallocHost",
    },
    is_supported=any_gpu,
    step_after=lambda estimator: estimator.pace.step_us - pinning_saving_us(estimator.pace),
    candidates=_candidates,
)
