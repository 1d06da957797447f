"""One thing to do, with what it should gain."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Advice:
    remedy: str
    words: str
    """The change, as an instruction."""
    code: str
    """What to write; or, where no one line does it, what to edit."""
    rules: tuple[str, ...] = ()
    """Those whose findings it answers. Some gains belong to no finding."""
    speedup: float | None = None
    """An estimate for the whole step, with this change alone."""
    changes_numerics: bool = False
