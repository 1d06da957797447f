from __future__ import annotations

import math
import sys

import click

from cudnnaudit.cli import console, options
from cudnnaudit.cli.output import Output
from cudnnaudit.cli.output import options as output_options
from cudnnaudit.compare.api import diff
from cudnnaudit.settings import find_settings


def _steps(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    counts = text.replace(":", ",").split(",")
    if len(counts) > 2 or not all(count.strip().isdecimal() for count in counts):
        raise click.BadParameter("give a number, or one for each run: 10 or 10,20")
    return int(counts[0]), int(counts[-1])


def _percentage(_context: click.Context, _option: click.Parameter, text: str) -> float:
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    if math.isnan(number) or number < 0:
        raise click.BadParameter("give a percentage, such as 10 or 2.5%")
    if 0 < number < 1 and not text.endswith("%"):
        raise click.BadParameter(f"{text} could be a fraction or a percentage; write {number * 100:g}% or {text}%")
    return number / 100


@click.command("diff")
@click.argument("before")
@click.argument("after")
@click.option(
    "--steps", metavar="N[,M]", callback=_steps, help="The steps in both runs, or in each. Default: from the calls."
)
@click.option(
    "--max-slowdown",
    metavar="PERCENT",
    default="10%",
    show_default=True,
    callback=_percentage,
    help="Exit 1 above this.",
)
@options.gpu
@output_options
def command(
    before: str,
    after: str,
    steps: tuple[int, int] | None,
    max_slowdown: float,
    gpu: str | None,
    output: Output,
) -> None:
    """Explain why one run is slower than another.

    Each is a file or a folder of what `check` reads, with the text of torch.utils.collect_env beside it if you have it.

    \b
    Exit 1: an operation lost Tensor Cores, or the total is too much slower.
         3: the runs have nothing to compare.
    """
    with console.progress_bar() as progress:
        found = diff(before, after, steps=steps, gpu=gpu or find_settings().gpu, progress=progress)
    output.emit(found, (source for side in (found.before, found.after) for source in side.inputs))
    if not found.compared:
        console.complain("nothing to compare: both runs need operations of one family, or times of the same kind")
        sys.exit(console.Exit.NOTHING_TO_AUDIT)
    sys.exit(console.Exit.FINDINGS if found.lost_tensor_cores or found.is_slower(max_slowdown) else console.Exit.PASSED)
