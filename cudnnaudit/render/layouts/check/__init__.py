"""The page of `check`: what was read, the verdicts, the findings, then everything in tables."""

from __future__ import annotations

from cudnnaudit.model.assessment.audit import standing
from cudnnaudit.model.audit import Audit
from cudnnaudit.render.layouts.check import findings, inputs, overview, tables
from cudnnaudit.render.page import Block, Page, Remarks


def page(audit: Audit) -> Page:
    claim = overview.claim(audit)
    blocks = [
        inputs.opening(audit),
        *overview.blocks(audit),
        *findings.blocks(audit),
        *appendix(audit),
        findings.closing(audit),
    ]
    summary = [findings.tally(audit), *overview.summary(audit)]
    return Page("check", blocks, headline=claim[0].upper() + claim[1:], tone=standing(audit), summary=summary)


def appendix(audit: Audit) -> list[Block]:
    return [Remarks("Notes", audit.notes), tables.indexes(audit), inputs.listing(audit)]
