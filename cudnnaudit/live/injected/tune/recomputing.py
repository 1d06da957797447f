"""Finds where the user's own code calls `torch.utils.checkpoint`, and has it call the layers directly for a while."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any, NamedTuple

from ..core import checkpoints
from ..core.places import site_of, user_frames
from .capture import replaced


class CheckpointCall(NamedTuple):
    callee: str
    site: str
    module: str
    """The name of the user's."""
    is_sequential: bool

    def as_seen(self) -> dict[str, object]:
        """As `SeenCheckpoint` has it."""
        return {"callee": self.callee, "site": self.site, "is_sequential": self.is_sequential}


@contextmanager
def own_checkpoints() -> Iterator[list[CheckpointCall]]:
    found: list[CheckpointCall] = []

    def note() -> None:
        frame: FrameType = sys._getframe(2)
        functions = set()
        while frame.f_back and str(frame.f_globals.get("__name__")).startswith("torch."):
            functions.add(frame.f_code.co_name)
            frame = frame.f_back
        if next(user_frames(frame), None) is frame and "checkpoint" in functions:
            name = "checkpoint_sequential" if "checkpoint_sequential" in functions else "checkpoint"
            aliases = _names_of(getattr(sys.modules[checkpoints.MODULE], name), frame.f_globals)
            call = CheckpointCall(
                next(aliases, name), site_of(frame), frame.f_globals["__name__"], name != "checkpoint"
            )
            if call not in found:
                found.append(call)

    with checkpoints.following(note):
        yield found


@contextmanager
def checkpoints_skipped(calls: Iterable[CheckpointCall]) -> Iterator[None]:
    checkpoint = sys.modules[checkpoints.MODULE].checkpoint
    own_options = {*inspect.signature(checkpoint).parameters, "preserve_rng_state"}

    def call_directly(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        return function(*arguments, **{name: value for name, value in options.items() if name not in own_options})

    with ExitStack() as undo:
        for module in filter(None, map(sys.modules.get, {checkpoints.MODULE, *(each.module for each in calls)})):
            for name in _names_of(checkpoint, vars(module)):
                undo.enter_context(replaced(module, name, call_directly))
        yield


def _names_of(function: object, variables: dict[str, Any]) -> Iterator[str]:
    return (name for name, value in list(variables.items()) if value is function)
