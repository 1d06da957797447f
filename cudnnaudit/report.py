"""The `Report` that `cudnnaudit.check` returns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from cudnnaudit.model.audit import Audit
from cudnnaudit.reports import json, text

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
