"""What `cudnnaudit.diff` and `cudnnaudit.scaling` return."""

from __future__ import annotations

from typing import Any

from cudnnaudit.model.comparison import Comparison, Series
from cudnnaudit.render import comparison, csv
from cudnnaudit.render.pages import comparison as pages
from cudnnaudit.render.pages.blocks import Page
from cudnnaudit.render.terminal import PLAIN, Terminal
from cudnnaudit.report import Result


class Diff(Result, Comparison):
    def to_text(self, terminal: Terminal = PLAIN, *, folded: bool = True) -> str:
        return comparison.render_diff(self, terminal, folded=folded)

    def to_dict(self) -> dict[str, Any]:
        return comparison.diff_document(self)

    def to_csv(self) -> str:
        return csv.render_diff(self.to_dict())

    def _page(self) -> Page:
        return pages.diff_page(self)


class Scaling(Result, Series):
    def to_text(self, terminal: Terminal = PLAIN, *, folded: bool = True) -> str:
        return comparison.render_scaling(self, terminal, folded=folded)

    def to_dict(self) -> dict[str, Any]:
        return comparison.scaling_document(self)

    def to_csv(self) -> str:
        return csv.render_scaling(self.to_dict())

    def _page(self) -> Page:
        return pages.scaling_page(self)
