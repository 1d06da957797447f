"""Notices the calls of `torch.utils.checkpoint`, which programs import by name."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

MODULE = "torch.utils.checkpoint"
_USED_BY_EACH_KIND = ("_CheckpointFrame", "check_backward_validity")


@contextmanager
def following(note: Callable[[], None]) -> Iterator[None]:
    def noting(original: Any) -> Any:
        def note_and_call(*arguments: Any, **options: Any) -> Any:
            note()
            return original(*arguments, **options)

        return note_and_call

    module = sys.modules.get(MODULE)
    with ExitStack() as undo:
        for name in _USED_BY_EACH_KIND:
            if hasattr(module, name):
                undo.callback(setattr, module, name, getattr(module, name))
                setattr(module, name, noting(getattr(module, name)))
        yield
