"""The `cudnnaudit` command: one thin file for each subcommand."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import click

from cudnnaudit.cli.console import Exit, complain
from cudnnaudit.errors import AuditError
from cudnnaudit.version import __version__

_COMMANDS = ("check", "profile", "tune", "run", "reproduce", "diff", "scaling", "ops", "kernel", "explain")


class _Commands(click.Group):
    """Loads only the subcommand that runs, and turns expected failures into one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in _COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except AuditError as error:
            complain(f"error: {error}")
            ctx.exit(Exit.UNUSABLE)
        except KeyboardInterrupt:
            ctx.exit(Exit.INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="cudnnaudit")
def main() -> None:
    """Did your convolutions, matrix products and attention run on Tensor Cores? If not, why, and what to change."""
