"""The options that say where a result goes and in which format."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from cudnnaudit.cli import console
from cudnnaudit.render import json

if TYPE_CHECKING:
    from cudnnaudit.model.audit import Input
    from cudnnaudit.report import Result

_FORMATS = ("text", "json", "html", "markdown", "csv")
_SUFFIXES = {".json": "json", ".html": "html", ".htm": "html", ".md": "markdown", ".csv": "csv"}

path_option = click.option("--output", "-o", "path", metavar="FILE", help="Write the result here, whole or not at all.")


class Output(NamedTuple):
    form: str
    path: str | None
    verbose: bool

    def render(self, result: Result) -> str:
        renderers: dict[str, Callable[[], str]] = {
            "text": lambda: result.to_text(console.terminal(self.path), folded=not self.verbose),
            "json": lambda: json.dumps(result.to_dict()),
            "markdown": lambda: result.to_markdown(folded=not self.verbose),
            "html": result.to_html,
            "csv": result.to_csv,
        }
        return renderers[self.form]()

    def emit(self, result: Result, inputs: Iterable[Input], *, before: str = "") -> None:
        paths = (source.path for source in inputs)
        console.emit(before + self.render(result), self.path, paths, is_for_people=self.form == "text")


def format_of(path: str | None) -> str:
    return _SUFFIXES.get(os.path.splitext(path or "")[1].lower(), "text")


def options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command an `output` argument."""

    @click.option(
        "--format", "form", type=click.Choice(_FORMATS), help="Default: text, or what the output's suffix says."
    )
    @path_option
    @click.option("--verbose", "-v", is_flag=True, help="Do not fold long lists.")
    @functools.wraps(command)
    def bundled(form: str | None, path: str | None, verbose: bool, **rest: Any) -> None:
        command(output=Output(form or format_of(path), path, verbose), **rest)

    return bundled
