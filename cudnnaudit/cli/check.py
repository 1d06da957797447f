from __future__ import annotations

import sys

import click

from cudnnaudit import api
from cudnnaudit.cli import console, options
from cudnnaudit.reports import json, reproduction, text


@click.command("check")
@options.inputs
@options.gpu
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True)
@options.output
@options.fail_on
@options.select
@options.ignore
@options.verbose
@click.option("--live", is_flag=True, help="Also replay the findings on this GPU, as `reproduce` does.")
def command(
    inputs: tuple[str, ...],
    gpu: str | None,
    form: str,
    output: str | None,
    fail_on: str,
    select: tuple[str, ...],
    ignore: tuple[str, ...],
    verbose: bool,
    live: bool,
) -> None:
    """Audit cuDNN logs and GPU profiles.

    An INPUT is a file, a folder, or - for standard input; plain or compressed.

    \b
    Exit 0: nothing at or above --fail-on.  1: findings.
         2: bad usage or unreadable input.  3: nothing to audit.
    """
    with console.progress_bar() as progress:
        report = api.check(*inputs, gpu=gpu, select=select, ignore=ignore, progress=progress)
    replayed = None
    if live:
        from cudnnaudit.live.replaying import reproduce

        with console.progress_bar(counts_bytes=False) as progress:
            replayed = reproduce(report, progress=progress)
    if form == "json":
        result = json.dumps((replayed or report).to_dict())
    else:
        result = text.render(report, console.terminal(output), folded=not verbose)
        result += "\n" + reproduction.render(replayed, console.terminal(output), folded=not verbose) if replayed else ""
    console.emit(result, output, (source.path for source in report.inputs))
    if form != "text":
        for refusal in report.refusals:
            console.complain(refusal)
    sys.exit(options.conclude(report, fail_on))
