"""The page of `reproduce`."""

from __future__ import annotations

from dataclasses import replace

from cudnnaudit.model.reproduction import Outcome, ReplayedFinding, Reproductions
from cudnnaudit.render import reproduction as words
from cudnnaudit.render.pages import audit
from cudnnaudit.render.pages.blocks import Bar, Card, Cell, Chart, Page, Remarks, Row, Table

_TONES = {"faster": "yes", "slower": "no", "wrong": "no"}


def page(result: Reproductions) -> Page:
    """The audit's page, with what came of each finding in place of the finding."""
    whole = audit.page(result.audit)
    rest = [block for block in whole.blocks if not isinstance(block, Card)]
    summary = [
        f"Replayed on {words.describe(result.machine)}.",
        *result.warnings,
        f"In the input, {whole.verdict[0].lower()}{whole.verdict[1:]}.",
    ]
    blocks = [
        *(_card(result, each) for each in result.findings),
        Remarks("What a replay cannot see", result.notes),
        *rest,
    ]
    return Page("reproduce", "Findings: " * bool(result.findings) + words.tally(result), whole.tone, summary, blocks)


def _card(result: Reproductions, each: ReplayedFinding) -> Card:
    card = audit.card(result.audit, each.finding)
    facts = {
        str(each.outcome): each.reason,
        "here": "; ".join(each.differences),
        "best": each.gains and words.advice(each),
    }
    bars = [
        Bar(words.label(gain.fixes), [(gain.speedup, _TONES.get(gain.effect, "other"))], f"{gain.speedup:.2f}×")
        for gain in each.gains
        if gain.effect != "failed"
    ]
    gains = [
        Row(
            [
                Cell(text, 0 if 0 < index < 4 else None, text * (index == 4))
                for index, text in enumerate(words.row(gain, len(each.timed)))
            ]
        )
        for gain in each.gains
    ]
    replays = [Row((audit.name(replay.operation), *words.replay_row(replay, each)[3:])) for replay in each.replays]
    blocks: list[Table | Chart] = [
        Chart(
            "Measured speed of each fix",
            bars,
            [("yes", "faster"), ("other", "within noise"), ("no", "slower or wrong")],
        ),
        Table("", ("fix", *words.HEADINGS[1:4], "effect", *words.HEADINGS[5:7], "remark"), gains),
        Table("", ("operation", "plan", "time", "outcome", "remark"), replays),
    ]
    shown = [(label, str(text)) for label, text in facts.items() if text]
    tone = card.tone if each.outcome is Outcome.REPRODUCED else "unknown"
    return replace(card, tone=tone, facts=[*shown, *card.facts], blocks=blocks if each.replays else card.blocks)
