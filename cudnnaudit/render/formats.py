"""The output formats. To add one, write a module in `printers/` with a `render` like the others', and list it here."""

from __future__ import annotations

import json
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple, Protocol

from cudnnaudit.render.page import Page
from cudnnaudit.render.terminal import Terminal


class Printable(Protocol):
    def to_page(self) -> Page: ...

    def to_dict(self) -> dict[str, Any]: ...

    def to_csv(self) -> str: ...


Printer = Callable[[Printable, Terminal, bool], str]
"""Takes the result, the terminal, and whether to fold long lists."""


class OutputFormat(NamedTuple):
    render: Printer
    suffixes: tuple[str, ...] = ()
    """Of the output files that get this format by default."""


def _page_printer(module: str) -> Printer:
    """The module loads on first use."""

    def render(result: Printable, terminal: Terminal, folded: bool) -> str:
        printer = import_module(f"cudnnaudit.render.printers.{module}")
        return str(printer.render(result.to_page(), terminal, folded=folded))

    return render


def _json(result: Printable, _terminal: Terminal, _folded: bool) -> str:
    return json.dumps(result.to_dict(), indent=2) + "\n"


def _csv(result: Printable, _terminal: Terminal, _folded: bool) -> str:
    return result.to_csv()


FORMATS = {
    "text": OutputFormat(_page_printer("text")),
    "json": OutputFormat(_json, (".json",)),
    "html": OutputFormat(_page_printer("html"), (".html", ".htm")),
    "markdown": OutputFormat(_page_printer("markdown"), (".md",)),
    "csv": OutputFormat(_csv, (".csv",)),
}
