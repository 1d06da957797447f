"""Edits to the user's source that added lines cannot make. A site is a file's whole path and a line."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from cudnnaudit.model.survey import SeenCall, SeenCheckpoint


class SetArguments(NamedTuple):
    call: SeenCall | None
    """None where the user's code does not make that call."""
    arguments: str
    """Keywords, as they stand in a call."""


class BeginTurn(NamedTuple):
    """A line at the top of the loop round the site."""

    site: str
    line: str


class ReduceOnLastPart(NamedTuple):
    wrapper: str
    """An expression for the `DistributedDataParallel`."""
    backward_site: str
    optimizer_site: str


class CallDirectly(NamedTuple):
    checkpoint: SeenCheckpoint


class ScaleLoss(NamedTuple):
    backward_sites: tuple[str, ...]
    optimizer_sites: tuple[str, ...]
    scaler: str = "torch.amp.GradScaler()"


Edit = SetArguments | BeginTurn | ReduceOnLastPart | CallDirectly | ScaleLoss
