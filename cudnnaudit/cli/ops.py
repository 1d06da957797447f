from __future__ import annotations

import sys

import click

from cudnnaudit import api
from cudnnaudit.cli import console, options
from cudnnaudit.reports import operations


@click.command("ops")
@options.inputs
@options.gpu
@click.option("--format", "form", type=click.Choice(["text", "csv"]), default="text", show_default=True)
@options.output
def command(inputs: tuple[str, ...], gpu: str | None, form: str, output: str | None) -> None:
    """List every operation with its algorithm or engine, and its verdict; then a profile's kernels."""
    with console.progress_bar() as progress:
        report = api.check(*inputs, gpu=gpu, progress=progress)
    result = (
        operations.render_csv(report) if form == "csv" else operations.render_text(report, console.terminal(output))
    )
    console.emit(result, output, (source.path for source in report.inputs))
    sys.exit(console.Exit.PASSED if report.operations or report.kernels else options.conclude(report, "never"))
