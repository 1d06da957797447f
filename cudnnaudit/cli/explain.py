from __future__ import annotations

import click

from cudnnaudit import rules
from cudnnaudit.cli import console
from cudnnaudit.render import rules_page


@click.command("explain")
@click.argument("rule", required=False)
@click.option("--format", "form", type=click.Choice(["text", "markdown"]), default="text", show_default=True)
def command(rule: str | None, form: str) -> None:
    """Explain a rule, or list them all."""
    chosen = [rules.named(rule)] if rule else list(rules.RULES.values())
    if form == "markdown":
        console.emit(rules_page.render_markdown(chosen))
    elif rule:
        console.emit(rules_page.render_rule(chosen[0], console.terminal()))
    else:
        console.emit(rules_page.render_list(chosen, console.terminal()))
