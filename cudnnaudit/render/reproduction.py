"""Replayed findings, for the terminal and as JSON."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, replace
from math import isfinite
from typing import Any

from cudnnaudit.model.reproduction import (
    Fixes,
    Gain,
    Machine,
    Outcome,
    Replay,
    ReplayedFinding,
    ReplayMeasurement,
    Reproductions,
)
from cudnnaudit.model.wording import counted, duration, kind_name, plan_name, shapes
from cudnnaudit.render import json
from cudnnaudit.render.terminal import PLAIN, Terminal, joined, omitted
from cudnnaudit.render.text import layer, title

_LISTED = 5
HEADINGS = ("", "median", "quartiles", "speed", "", "error", "on Tensor Cores", "")


def render(result: Reproductions, terminal: Terminal = PLAIN, *, folded: bool = True) -> str:
    sections = [
        [
            terminal.paint(f"Replayed on {describe(result.machine)}", bold=True),
            *(terminal.paragraph("warning: ", text) for text in result.warnings),
        ],
        *(list(_finding(each, terminal, folded)) for each in result.findings),
        [terminal.paragraph("", note) for note in result.notes],
        [tally(result)],
    ]
    return joined(sections)


def tally(result: Reproductions) -> str:
    counts = Counter(each.outcome for each in result.findings)
    return (", ".join(f"{counts[each]} {each}" for each in Outcome if counts[each]) or "No findings to replay") + "."


def describe(machine: Machine) -> str:
    facts = (
        machine.gpu.name,
        machine.driver and f"driver {machine.driver}",
        f"cuDNN {machine.cudnn}",
        f"PyTorch {machine.torch}",
    )
    return ", ".join(filter(None, facts))


def label(fixes: Fixes) -> str:
    return " + ".join(fixes) or "as it ran"


def advice(each: ReplayedFinding) -> str:
    if best := each.recommended:
        calls = counted(sum(replay.operation.calls for replay in each.timed), "call")
        saving = f"{duration(best.saving_us)} of {duration(best.before.median)}"
        return f"{label(best.fixes)}: {best.speedup:.2f} times as fast, saving {saving} over the run's {calls}"
    if each.outcome is not Outcome.REPRODUCED:
        return "none: the finding does not show here, so these times say little of the machine that ran it"
    return "none: no fix wins beyond noise here"


def row(gain: Gain, count: int) -> tuple[str, ...]:
    failures = f"{len(gain.failures)} cannot run so: {gain.failures[0]}" if gain.failures else ""
    if gain.effect == "failed":
        return (label(gain.fixes), "", "", "", "failed", "", "", gain.failures[0])
    return (
        label(gain.fixes),
        duration(gain.after.median),
        f"±{(gain.after.high - gain.after.low) / 2 / gain.after.median:.1%}",
        *((f"{gain.speedup:.2f}×", gain.effect) if gain.fixes else ("", "")),
        "" if gain.error is None else f"{gain.error:.1e}",
        f"{gain.on_tensor_cores} of {count}",
        failures,
    )


def _finding(each: ReplayedFinding, terminal: Terminal, folded: bool) -> Iterator[str]:
    yield title(each.finding, terminal)
    yield terminal.paragraph("  ", f"{each.outcome}: {each.reason}")
    if each.differences:
        yield terminal.paragraph("  here  ", "; ".join(each.differences))
    shown = each.replays[:_LISTED] if folded else each.replays
    yield from ("    " + line for line in terminal.columns([replay_row(replay, each) for replay in shown], right={4}))
    if len(shown) < len(each.replays):
        yield "    " + omitted(f"{len(each.replays) - len(shown):,} more")
    if each.gains:
        rows = [HEADINGS, *(row(gain, len(each.timed)) for gain in each.gains)]
        yield from ("  " + line for line in terminal.columns(rows, right={1, 2, 3}, painted={4}))
        yield terminal.paragraph("  best  ", advice(each))


def replay_row(replay: Replay, each: ReplayedFinding) -> tuple[str, ...]:
    op, before = replay.operation, replay.measurements.get((), ReplayMeasurement())
    after = replay.measurements.get(each.recommended.fixes) if each.recommended else None
    times = " → ".join(duration(m.timing.median) for m in (before, after) if m and m.timing)
    remarks = ("" if replay.reason in each.reason else replay.reason, before.failure and f"not timed: {before.failure}")
    return (
        layer(op),
        kind_name(op.kind),
        shapes(op.problem),
        plan_name(replace(op.plan, engine=None)),
        times,
        replay.outcome,
        "; ".join(filter(None, remarks)),
    )


def document(result: Reproductions) -> dict[str, Any]:
    """The audit's document, with the machine, and with what came of each finding."""
    whole, machine = json.document(result.audit), result.machine
    for entry, each in zip(whole["findings"], result.findings, strict=True):
        entry.update(
            outcome=str(each.outcome),
            reason=each.reason,
            differences=list(each.differences),
            replays=[_replay_entry(replay) for replay in each.replays],
            gains=[_gain_entry(gain) for gain in each.gains],
            recommended=each.recommended and _gain_entry(each.recommended),
        )
    versions = {
        "driver": machine.driver,
        "cudnn_version": machine.cudnn and str(machine.cudnn),
        "torch_version": machine.torch,
    }
    return {
        **whole,
        "machine": {"gpu": machine.gpu.name, **versions, "warnings": list(result.warnings)},
        "notes": [*whole["notes"], *result.notes],
    }


def _replay_entry(replay: Replay) -> dict[str, Any]:
    return {
        "operation": replay.operation.id,
        "outcome": str(replay.outcome),
        "reason": replay.reason,
        "seen": replay.seen and json.operation(replay.seen),
        "measurements": [
            {
                "fixes": list(map(str, fixes)),
                "time_us": each.timing and asdict(each.timing),
                "error": _finite(each.error),
                "tensor_cores": str(each.tensor_cores),
                "failure": each.failure,
            }
            for fixes, each in replay.measurements.items()
        ],
    }


def _gain_entry(gain: Gain) -> dict[str, Any]:
    return {
        "fixes": list(map(str, gain.fixes)),
        "effect": gain.effect,
        "before_us": asdict(gain.before),
        "after_us": asdict(gain.after),
        "speedup": gain.speedup,
        "saving_us": gain.saving_us,
        "error": _finite(gain.error),
        "failures": list(gain.failures),
    }


def _finite(number: float | None) -> float | None:
    return number if number is not None and isfinite(number) else None
