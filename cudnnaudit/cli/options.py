"""The arguments and the ending that auditing commands share."""

from __future__ import annotations

import sys

import click

from cudnnaudit.cli.console import Exit, complain
from cudnnaudit.model.audit import Audit
from cudnnaudit.model.names import Severity
from cudnnaudit.model.wording import listed
from cudnnaudit.readers.detect import HOW_TO_LOG

inputs = click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
gpu = click.option("--gpu", metavar="NAME", help="The GPU, where an input names none: t4, 'RTX 3090', sm_86, 7.5.")
output = click.option("--output", "-o", metavar="FILE", help="Write the result here instead of to standard output.")
select = click.option("--select", metavar="RULES", multiple=True, help="Run only these rules (comma-separated).")
ignore = click.option("--ignore", metavar="RULES", multiple=True, help="Skip these rules (comma-separated).")
verbose = click.option("--verbose", "-v", is_flag=True, help="List every operation of a finding.")
fail_on = click.option(
    "--fail-on",
    type=click.Choice(["error", "warning", "note", "never"]),
    default="error",
    show_default=True,
    help="Exit 1 on findings of this severity or above.",
)


def conclude(audit: Audit, fail_on: str, *, logging_hint: bool = True) -> Exit:
    """The exit code. Says so when there was nothing to audit."""
    if fail_on != "never" and audit.has_findings(Severity(fail_on)):
        return Exit.FINDINGS
    if not audit.is_empty:
        return Exit.PASSED
    if all("cudnn-log" not in source.format for source in audit.inputs):
        complain("nothing to audit: " + (" ".join(audit.notes) or "the profile holds no kernel"))
        return Exit.NOTHING_TO_AUDIT
    if any(source.damaged for source in audit.inputs):
        cause = "no whole convolution record; the damaged ones were left out"
    else:
        cause = "no convolution was executed" if any(source.records for source in audit.inputs) else "the log is empty"
    complain(f"{listed((source.path for source in audit.inputs), most=3)}: nothing to audit: {cause}")
    if logging_hint:
        print(HOW_TO_LOG, file=sys.stderr)
    return Exit.NOTHING_TO_AUDIT
