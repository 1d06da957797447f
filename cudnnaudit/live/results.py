"""What `cudnnaudit.reproduce` returns."""

from __future__ import annotations

from typing import Any

from cudnnaudit.model.reproduction import Reproductions
from cudnnaudit.render import csv, reproduction
from cudnnaudit.render.pages import reproduction as pages
from cudnnaudit.render.pages.blocks import Page
from cudnnaudit.render.terminal import PLAIN, Terminal
from cudnnaudit.report import Result


class Reproduction(Result, Reproductions):
    def to_text(self, terminal: Terminal = PLAIN, *, folded: bool = True) -> str:
        return reproduction.render(self, terminal, folded=folded)

    def to_dict(self) -> dict[str, Any]:
        return reproduction.document(self)

    def to_csv(self) -> str:
        return csv.render_reproduction(self.to_dict())

    def _page(self) -> Page:
        return pages.page(self)
