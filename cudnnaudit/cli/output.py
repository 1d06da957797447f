"""The options that say where a result goes and in which format."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from cudnnaudit.cli import console
from cudnnaudit.errors import UsageError
from cudnnaudit.render.formats import FORMATS

if TYPE_CHECKING:
    from cudnnaudit.model.readings import Input
    from cudnnaudit.report import Result

path_option = click.option("--output", "-o", "path", metavar="FILE", help="Write the result here, whole or not at all.")


class Output(NamedTuple):
    form: str
    path: str | None
    verbose: bool

    def render(self, result: Result) -> str:
        return FORMATS[self.form].render(result, console.terminal(self.path), not self.verbose)

    def emit(self, result: Result, inputs: Iterable[Input], *, before: str = "") -> None:
        paths = (source.path for source in inputs)
        console.emit(before + self.render(result), self.path, paths, is_for_people=self.form == "text")

    def emit_after_program(self, result: Result, inputs: Iterable[Input]) -> bool:
        """A result that cannot go to its file is printed. The program's last line may be unfinished."""
        try:
            self.emit(result, inputs, before="\n" if self.path in (None, "-") else "")
        except UsageError as error:
            with suppress(UsageError):
                self._replace(path=None).emit(result, (), before="\n")
            console.complain(f"error: {error}")
            return False
        return True


def format_of(path: str | None) -> str:
    suffix = os.path.splitext(path or "")[1].lower()
    return next((name for name, form in FORMATS.items() if suffix in form.suffixes), "text")


def options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command an `output` argument."""

    @click.option(
        "--format", "form", type=click.Choice(list(FORMATS)), help="Default: text, or what the output's suffix says."
    )
    @path_option
    @click.option("--verbose", "-v", is_flag=True, help="Do not fold long lists.")
    @functools.wraps(command)
    def bundled(form: str | None, path: str | None, verbose: bool, **rest: Any) -> None:
        command(output=Output(form or format_of(path), path, verbose), **rest)

    return bundled
