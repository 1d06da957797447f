"""The results that the public functions return: the model's values, able to print themselves in each format."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from cudnnaudit.model.audit import Audit
from cudnnaudit.render import json, text
from cudnnaudit.render.terminal import PLAIN, Terminal

if TYPE_CHECKING:
    import pandas as pd

    from cudnnaudit.render.pages.blocks import Page


class Result:
    """`print(result)` gives the terminal report, and a notebook shows the HTML one. Renderers load on use."""

    def to_text(self, terminal: Terminal = PLAIN, *, folded: bool = True) -> str:
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints."""
        raise NotImplementedError

    def to_csv(self) -> str:
        raise NotImplementedError

    def _page(self) -> Page:
        raise NotImplementedError

    def to_html(self) -> str:
        from cudnnaudit.render import html

        return html.render(self._page())

    def to_markdown(self, *, folded: bool = True) -> str:
        from cudnnaudit.render import markdown

        return markdown.render(self._page(), folded=folded)

    def _repr_html_(self) -> str:
        from cudnnaudit.render import html

        return html.render_frame(self._page())

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._page().verdict}>"


class Report(Result, Audit):
    """What `cudnnaudit.check` returns."""

    def to_text(self, terminal: Terminal = PLAIN, *, folded: bool = True) -> str:
        return text.render(self, terminal, folded=folded)

    def to_dict(self) -> dict[str, Any]:
        return json.document(self)

    def to_csv(self) -> str:
        from cudnnaudit.render import csv

        return csv.render_audit(self)

    def to_frame(self) -> pd.DataFrame:
        """One row for each operation, with the columns of the JSON's `operations`."""
        import pandas as pd

        return pd.DataFrame([json.operation(op) for op in self.operations], columns=list(json.OPERATION_KEYS))

    def _page(self) -> Page:
        from cudnnaudit.render.pages import audit

        return audit.page(self)

    def __repr__(self) -> str:
        return f"<Report: {len(self.operations)} operations, {len(self.findings)} findings>"
