"""The pages of `diff` and `scaling`."""

from __future__ import annotations

from collections.abc import Sequence

from cudnnaudit.model.comparison import Change, Comparison, Pattern, Series
from cudnnaudit.model.wording import duration
from cudnnaudit.render import comparison as words
from cudnnaudit.render.pages.blocks import Bar, Block, Card, Cell, Chart, Page, Remarks, Row, Table

_CHARTED = 8
_SLOWER = (Pattern.ALL_SLOWER, Pattern.FEW_SLOWER, Pattern.MANY_SLOWER, Pattern.OUTLIERS)


def diff_page(found: Comparison) -> Page:
    sides = [
        f"{label}: {', '.join(filter(None, words.describe(side)))}"
        for label, side in (("Before", found.before), ("After", found.after))
    ]
    total = Change("everything", found.before.time_us, found.after.time_us, "")
    blocks: list[Block] = [
        Table("Around the work", ("what", "before", "after"), [Row(each) for each in found.environment]),
        _pairs("One step, before and after", [total, *found.purposes[:_CHARTED]]),
        _pairs("The largest changes", found.changes[:_CHARTED]),
        _changes("Changes", found),
        Remarks("Notes", found.notes),
    ]
    summary = [f"{found.pattern.capitalize()}: {found.explanation}.", *sides]
    return Page("diff", words.headline(found), _tone(found), summary, blocks)


def scaling_page(found: Series) -> Page:
    rows = [words.run_row(found, run) for run in found.runs]
    tones = {"best": "yes", "falls": "no", "": "other"}
    bars = [
        Bar(f"batch {batch}", [(run.items_per_second or 0, tones[remark])], f"{speed} {remark}")
        for run, (batch, _, speed, remark) in zip(found.runs, rows, strict=True)
    ]
    table = [
        Row((*(Cell(cell, 0) for cell in row[:3]), Cell(row[3], tone=tones[row[3]]), run.name))
        for run, row in zip(found.runs, rows, strict=True)
    ]
    blocks: list[Block] = [
        Chart("Items a second, by batch size", bars),
        Table("Runs", ("batch", f"{found.basis} a step", "items a second", "remark", "run"), table),
        *(
            Card(
                "falls",
                "error",
                f"Batch {each.batch}",
                [("why", words.fall(each))],
                [_pairs("", each.comparison.changes[:_CHARTED]), _changes("", each.comparison)],
            )
            for each in found.regressions
        ),
        Remarks("Notes", found.notes),
    ]
    return Page("scaling", words.scaling_headline(found), "error" if found.regressions else "yes", [], blocks)


def _tone(found: Comparison) -> str:
    if found.lost_tensor_cores:
        return "error"
    if found.pattern in _SLOWER:
        return "warning"
    return "yes" if found.compared else "unknown"


def _pairs(title: str, changes: Sequence[Change]) -> Chart:
    bars = [
        Bar(label, [(time, tone)], duration(time) if time else "none")
        for change in changes
        if change.before_us is not None and change.after_us is not None
        for label, time, tone in ((change.name, change.before_us, "other"), ("", change.after_us, "after"))
    ]
    return Chart(title, bars, [("other", "before"), ("after", "after")])


def _changes(title: str, found: Comparison) -> Table:
    rows = []
    for change in found.changes:
        before, _, after, delta, share, status, name = words.row(found, change)
        parts = "\n".join(
            " ".join(filter(None, (*words.row(found, part), *words.differences(part.differences))))
            for part in change.parts
        )
        numbers = zip(
            (before, after, delta, share),
            (change.before_us, change.after_us, change.delta_us, found.share(change)),
            strict=True,
        )
        short = [each for each in change.differences if each.key not in ("kernel", "tactic")]
        cells: tuple[Cell | str, ...] = (
            Cell(status, tone="error" if change.lost_tensor_cores else change.status),
            name,
            *(Cell(text, number or 0) for text, number in numbers),
            "; ".join(words.differences(short)),
        )
        details = {"Differences": "\n".join(words.differences(change.differences)), "Parts": parts}
        rows.append(Row(cells, [(heading, body) for heading, body in details.items() if body]))
    return Table(title, ("status", "work", "before", "after", "change", "of the total", "what differs"), rows)
