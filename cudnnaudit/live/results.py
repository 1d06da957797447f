"""What `cudnnaudit.reproduce` returns."""

from __future__ import annotations

from typing import Any

from cudnnaudit.model.reproduction import Reproductions
from cudnnaudit.render.layouts import reproduce
from cudnnaudit.render.page import Page
from cudnnaudit.render.values import csv, reproduction
from cudnnaudit.report import Result


class Reproduction(Result, Reproductions):
    def to_page(self) -> Page:
        return reproduce.page(self)

    def to_dict(self) -> dict[str, Any]:
        return reproduction.document(self)

    def to_csv(self) -> str:
        return csv.render_reproduction(self.to_dict())
