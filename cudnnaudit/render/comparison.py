"""`diff` and `scaling`, for the terminal and as JSON."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from cudnnaudit.model.comparison import Change, Comparison, Difference, Regression, Series, Side
from cudnnaudit.model.wording import counted, duration, listed, percent
from cudnnaudit.render import json
from cudnnaudit.render.terminal import PLAIN, Terminal, clipped, joined, omitted

_LISTED = 10
_BAR = 30
_WIDEST = 70


def render_diff(found: Comparison, terminal: Terminal = PLAIN, *, folded: bool = True) -> str:
    sides = [(label, *describe(side)) for label, side in (("before", found.before), ("after", found.after))]
    around = terminal.columns([(each.key, each.before, "→", each.after) for each in found.environment])
    sections = [
        terminal.columns(sides, right={2, 3}),
        [terminal.paint(headline(found), bold=True), terminal.paragraph("", f"{found.pattern}: {found.explanation}")],
        _titled("Around the work", around),
        _titled(
            "By kind of work",
            terminal.columns([(*row(found, each)[:-2], each.name) for each in found.purposes[:5]], right={0, 2, 3, 4}),
        )
        if found.changes
        else [],
        _titled("Changes, largest first", list(_changes(found, terminal, folded))),
        [terminal.paragraph("", note) for note in found.notes],
    ]
    return joined(sections)


def render_scaling(found: Series, terminal: Terminal = PLAIN, *, folded: bool = True) -> str:
    top = found.best.items_per_second or 1
    rows = [(*run_row(found, run), "█" * round(_BAR * (run.items_per_second or 0) / top)) for run in found.runs]
    sections = [
        terminal.columns(
            [("batch", f"{found.basis} a step", "items a second", "", ""), *rows], right={0, 1, 2}, painted={3}
        ),
        [terminal.paint(scaling_headline(found), bold=True)],
        *(
            _titled(terminal.paragraph("", fall(each)), list(_changes(each.comparison, terminal, folded)))
            for each in found.regressions
        ),
        [terminal.paragraph("", note) for note in found.notes],
    ]
    return joined(sections)


def describe(side: Side) -> tuple[str, str, str]:
    return side.name, counted(side.steps, "step"), f"{duration(side.time_us)} a step" if side.time_us else ""


def headline(found: Comparison) -> str:
    ratio, lost = found.total_ratio, len(found.lost_tensor_cores)
    sentences = [f"After takes {ratio:.2f} times the {found.basis} of before."] if ratio else []
    sentences += [f"{counted(lost, 'operation')} lost Tensor Cores."] if lost else []
    changed = (
        f"{counted(len(found.changes), 'operation')} changed." if found.compared else "There is nothing to compare."
    )
    return " ".join(sentences) or changed


def scaling_headline(found: Series) -> str:
    falls = (
        f"Throughput falls at {listed(each.batch for each in found.regressions)}."
        if found.regressions
        else "Throughput never falls."
    )
    return f"Best batch size: {found.best.batch}. {falls}"


def fall(each: Regression) -> str:
    why = f"{each.comparison.pattern}: {each.comparison.explanation}"
    less = f"{percent(each.fall)} less throughput than batch {each.against.batch}"
    return f"Batch {each.batch} has {less}; {why}. Times for one item:"


def run_row(found: Series, run: Side) -> tuple[str, ...]:
    remark = "best" if run is found.best else "falls" if any(each.run is run for each in found.regressions) else ""
    return str(run.batch), duration(run.time_us or 0), f"{run.items_per_second or 0:,.0f}", remark


def row(found: Comparison, change: Change) -> tuple[str, ...]:
    """Before, an arrow, after, the difference, its part in the total change, the status and the name."""
    status = "lost Tensor Cores" if change.lost_tensor_cores else change.status + "?" * (not change.is_certain)
    if change.before_us is None or change.after_us is None:
        return "", "", "", "", "", status, change.name
    share, sign = found.share(change), "+" if change.delta_us >= 0 else "-"
    times = (duration(time) if time else "-" for time in (change.before_us, change.after_us))
    return (
        next(times),
        "→",
        next(times),
        sign + duration(abs(change.delta_us)),
        "" if share is None else f"{share:.0%}",
        status,
        change.name,
    )


def differences(found: Sequence[Difference]) -> list[str]:
    return [f"{each.key}: {each.before} → {each.after}" for each in found]


def _changes(found: Comparison, terminal: Terminal, folded: bool) -> Iterator[str]:
    lost = found.lost_tensor_cores[:_LISTED]
    shown = [each for index, each in enumerate(found.changes) if not folded or index < _LISTED or each in lost]
    lines = terminal.columns([row(found, each) for each in shown], right={0, 2, 3, 4}, painted={5})
    for change, line in zip(shown, lines, strict=True):
        yield line
        brief = [_brief(each) for each in change.differences]
        if details := differences(brief if folded else change.differences):
            yield terminal.paragraph("      ", "; ".join(details))
        if not folded:
            yield from (
                "      " + part
                for part in terminal.columns(
                    [(*row(found, each), "; ".join(differences(each.differences))) for each in change.parts],
                    right={0, 2, 3, 4},
                )
            )
    if len(shown) < len(found.changes):
        yield omitted(f"{len(found.changes) - len(shown):,} more")


def _brief(difference: Difference) -> Difference:
    return difference._replace(before=clipped(difference.before, _WIDEST), after=clipped(difference.after, _WIDEST))


def _titled(title: str, lines: list[str]) -> list[str]:
    return [title, *(f"  {line}" for line in lines)] if lines or title.endswith(":") else []


def diff_document(found: Comparison) -> dict[str, Any]:
    return {
        "schema_version": json.SCHEMA_VERSION,
        "before": _side(found.before),
        "after": _side(found.after),
        "basis": found.basis,
        "total_ratio": found.total_ratio,
        **_findings(found),
        "environment": [each._asdict() for each in found.environment],
        "purposes": [{"name": c.name, "before_us": c.before_us, "after_us": c.after_us} for c in found.purposes],
        "notes": list(found.notes),
    }


def scaling_document(found: Series) -> dict[str, Any]:
    return {
        "schema_version": json.SCHEMA_VERSION,
        "basis": found.basis,
        "best_batch": found.best.batch,
        "runs": [{**_side(run), "items_per_second": run.items_per_second} for run in found.runs],
        "regressions": [
            {"batch": each.batch, "against": each.against.batch, "fall": each.fall, **_findings(each.comparison)}
            for each in found.regressions
        ],
        "notes": list(found.notes),
    }


def _findings(found: Comparison) -> dict[str, Any]:
    changes = [_change(found, each) for each in found.changes]
    return {"pattern": str(found.pattern), "explanation": found.explanation, "changes": changes}


def _side(side: Side) -> dict[str, Any]:
    return {
        "name": side.name,
        "batch": side.batch,
        "steps": side.steps,
        "time_us": side.time_us,
        "inputs": list(map(json.source, side.inputs)),
    }


def _change(found: Comparison, change: Change) -> dict[str, Any]:
    return {
        "name": change.name,
        "before_us": change.before_us,
        "after_us": change.after_us,
        "status": change.status,
        "share": found.share(change),
        "certain": change.is_certain,
        "lost_tensor_cores": change.lost_tensor_cores,
        "differences": [each._asdict() for each in change.differences],
        "parts": [_change(found, part) for part in change.parts],
    }
