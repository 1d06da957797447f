from __future__ import annotations

import sys

import click

from cudnnaudit.cli import console, options
from cudnnaudit.compare.api import scaling
from cudnnaudit.reports import comparison, json


@click.command("scaling")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@click.option("--steps", type=click.IntRange(1), metavar="N", help="The steps in each run. Default: from the calls.")
@options.gpu
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True)
@options.output
@options.verbose
def command(
    runs: tuple[str, ...], steps: int | None, gpu: str | None, form: str, output: str | None, verbose: bool
) -> None:
    """Show throughput by batch size, and why it falls.

    A RUN is a file or a folder with a profile of one batch size. Write 256=PATH where it does not show that size.

    Exit 1: throughput falls at some size.
    """
    with console.progress_bar() as progress:
        found = scaling(*runs, steps=steps, gpu=gpu, progress=progress)
    text = (
        json.dumps(found.to_dict())
        if form == "json"
        else comparison.render_scaling(found, console.terminal(output), folded=not verbose)
    )
    console.emit(text, output, (source.path for run in found.runs for source in run.inputs))
    sys.exit(console.Exit.FINDINGS if found.regressions else console.Exit.PASSED)
