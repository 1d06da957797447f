"""The results that the public functions return: the model's values, able to export themselves."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from cudnnaudit.model.audit import Audit
from cudnnaudit.model.comparison import Comparison, Series
from cudnnaudit.model.reproduction import Reproductions
from cudnnaudit.reports import comparison, json, reproduction, text

if TYPE_CHECKING:
    import pandas as pd


class Report(Audit):
    """An audit that can export itself. `print(report)` gives the terminal report."""

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints."""
        return json.document(self)

    def to_frame(self) -> pd.DataFrame:
        """One row for each operation, with the columns of the JSON's `operations`."""
        import pandas as pd

        return pd.DataFrame([json.operation(op) for op in self.operations], columns=list(json.OPERATION_KEYS))

    def __str__(self) -> str:
        return text.render(self)

    def __repr__(self) -> str:
        return f"<Report: {len(self.operations)} operations, {len(self.findings)} findings>"


class Reproduction(Reproductions):
    """What `cudnnaudit.reproduce` returns. `print(result)` gives the terminal report."""

    def to_dict(self) -> dict[str, Any]:
        return reproduction.document(self)

    def __str__(self) -> str:
        return reproduction.render(self)

    def __repr__(self) -> str:
        return f"<Reproduction: {len(self.findings)} findings on {self.machine.gpu.name}>"


class Diff(Comparison):
    """What `cudnnaudit.diff` returns."""

    def to_dict(self) -> dict[str, Any]:
        return comparison.diff_document(self)

    def __str__(self) -> str:
        return comparison.render_diff(self)

    def __repr__(self) -> str:
        return f"<Diff: {self.pattern}, {len(self.changes)} changes>"


class Scaling(Series):
    """What `cudnnaudit.scaling` returns."""

    def to_dict(self) -> dict[str, Any]:
        return comparison.scaling_document(self)

    def __str__(self) -> str:
        return comparison.render_scaling(self)

    def __repr__(self) -> str:
        return f"<Scaling: {len(self.runs)} runs, {len(self.regressions)} regressions>"
