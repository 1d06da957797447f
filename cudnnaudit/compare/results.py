"""What `cudnnaudit.diff` and `cudnnaudit.scaling` return."""

from __future__ import annotations

from typing import Any

from cudnnaudit.model.comparison import Comparison, Series
from cudnnaudit.render.layouts import diff, scaling
from cudnnaudit.render.page import Page
from cudnnaudit.render.values import comparison, csv
from cudnnaudit.report import Result


class Diff(Result, Comparison):
    def to_page(self) -> Page:
        return diff.page(self)

    def to_dict(self) -> dict[str, Any]:
        return comparison.diff_document(self)

    def to_csv(self) -> str:
        return csv.render_diff(self.to_dict())


class Scaling(Result, Series):
    def to_page(self) -> Page:
        return scaling.page(self)

    def to_dict(self) -> dict[str, Any]:
        return comparison.scaling_document(self)

    def to_csv(self) -> str:
        return csv.render_scaling(self.to_dict())
