"""What `cudnnaudit.reproduce` and `cudnnaudit.tune` return."""

from __future__ import annotations

from typing import Any

from cudnnaudit.model.reproduction import Reproductions
from cudnnaudit.model.tuning import Trials
from cudnnaudit.render.layouts import reproduce, tune
from cudnnaudit.render.page import Page
from cudnnaudit.render.values import csv, reproduction, tuning
from cudnnaudit.report import Result


class Reproduction(Result, Reproductions):
    def to_page(self) -> Page:
        return reproduce.page(self)

    def to_dict(self) -> dict[str, Any]:
        return reproduction.document(self)

    def to_csv(self) -> str:
        return csv.render_reproduction(self.to_dict())


class Tuning(Result, Trials):
    def to_page(self) -> Page:
        return tune.page(self)

    def to_dict(self) -> dict[str, Any]:
        return tuning.document(self)

    def to_csv(self) -> str:
        return csv.render_tuning(self.to_dict())
