"""The page of `check`: what was read, what to do, the verdicts, the findings, then everything in tables."""

from __future__ import annotations

from cudnnaudit.model.assessment.audit import standing
from cudnnaudit.model.audit import Audit
from cudnnaudit.render.layouts.check import findings, first_things, inputs, overview
from cudnnaudit.render.page import Block, Deferred, Masthead, Medium, Page, Remarks


def page(audit: Audit) -> Page:
    blocks = [
        inputs.opening(audit),
        *first_things.blocks(audit),
        *overview.blocks(audit),
        *findings.blocks(audit),
        *appendix(audit),
        findings.closing(audit),
    ]
    return Page("check", blocks, lambda: _masthead(audit))


def _masthead(audit: Audit) -> Masthead:
    claim = overview.claim(audit)
    summary = [findings.tally(audit), *overview.summary(audit)]
    return Masthead(claim[0].upper() + claim[1:], standing(audit), summary)


def appendix(audit: Audit) -> list[Block]:
    return [Remarks("Notes", audit.notes), Deferred(lambda: _references(audit), Medium.DOCUMENT)]


def _references(audit: Audit) -> list[Block]:
    from cudnnaudit.render.layouts.check import tables  # Late, so that the terminal does not load it.

    return [tables.operations(audit), tables.kernels(audit), inputs.listing(audit)]
