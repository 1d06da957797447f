"""The page of `tune`: the answer and its code, then every trial."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from cudnnaudit.model.reproduction import Timing
from cudnnaudit.model.tuning import Effect, PlainStep, Trial, Trials
from cudnnaudit.model.wording import counted, duration, memory_size
from cudnnaudit.render.page import (
    Bar,
    Block,
    Cell,
    Chart,
    Code,
    Column,
    Group,
    Masthead,
    Medium,
    Page,
    Remarks,
    Table,
    Text,
)

_PLAIN = "plain"
_TOO_UNEVEN = 0.15
"""With so wide a spread of the plain step, a gain of a third can pass for noise."""
_BAR_TONES = {Effect.FASTER: "yes", Effect.SLOWER: "no", Effect.WRONG: "unknown"}
_LEGEND = {"likely": _PLAIN, "yes": "faster", "other": "within noise", "no": "slower", "unknown": "wrong numbers"}


def page(result: Trials) -> Page:
    headline, tone = _answer(result)
    summary = list(_summary(result))
    opening = [Text(headline, is_bold=True), *(Text(line, wraps=True) for line in summary)]
    untried = [f"{each.remedy}: {each.reason}" for each in result.untried]
    blocks: list[Block] = [
        Group(opening, medium=Medium.TERMINAL),
        _change(result.recommended),
        *_same_precision(result),
        _chart(result),
        _table(result),
        Remarks("Not tried", untried),
        *(Code(f"To try {each.remedy} by hand", each.code) for each in result.untried),
        Remarks("Notes", result.notes),
    ]
    return Page("tune", blocks, lambda: Masthead(headline, tone, summary))


def _change(best: Trial | None) -> Code:
    if best and best.patch:
        return Code("Apply this patch", best.patch, "`--patch FILE` writes it, for `patch -p1 < FILE`.", is_patch=True)
    return Code("Add these lines", best.code if best else "")


def _answer(result: Trials) -> tuple[str, str]:
    """The headline and its tone."""
    if result.recommended:
        return _gain(result.recommended), "yes"
    if result.baseline is None:
        return "Nothing was measured", "unknown"
    if not result.trials:
        return "Nothing was tried", "unknown"
    if all(trial.effect is Effect.FAILED for trial in result.trials):
        return "No trial ran to its end", "unknown"
    if result.is_interrupted:
        return "Nothing has helped so far", "unknown"
    if _relative_spread(result.baseline.spread_us) > _TOO_UNEVEN:
        spread = _spread(result.baseline.spread_us)
        return f"Unknown: the plain step varies by {spread}, which hides any gain; try on an idle machine", "unknown"
    if any(trial.effect is Effect.FAILED and trial.speedup for trial in result.trials):
        return "Unknown: a trial was faster, but the program failed with its patch", "unknown"
    if result.untried:
        return "Nothing that was tried helps", "other"
    return "Nothing helps: keep the program as it is", "other"


def _gain(trial: Trial) -> str:
    speedup = trial.program_speedup or trial.speedup
    speed = f"{speedup:.2f} times as fast" if speedup else "Faster"
    return f"{speed} with {trial.label}"


def _summary(result: Trials) -> Iterator[str]:
    if result.is_interrupted:
        yield "The search was interrupted, so these are the results so far."
    best = result.recommended
    if best and best.patch:
        yield "That is the whole loop of the patched program, timed against the original."
    elif best and result.is_of_program:
        yield "The lines are unverified: that is the gain of a trial's steps, and the program was not run with them."
    if result.baseline:
        yield _plain_step(result, result.baseline)
    if best is None:
        if any(trial.effect is not Effect.FAILED for trial in result.trials):
            yield "No trial was both faster beyond noise and close enough to the plain run's numbers."
        return
    yield from _figures(best)
    if best.keeps_precision:
        return
    if result.trains:
        yield "This changes the precision. A few steps do not prove convergence: compare a full training run."
    else:
        yield "This changes the precision. One batch does not prove accuracy: compare on your validation data."


def _plain_step(result: Trials, plain: PlainStep) -> str:
    machine = ", ".join(filter(None, (result.gpu, result.torch_version and f"PyTorch {result.torch_version}")))
    where = f" ({machine})" if machine else ""
    return f"As it stands, a step takes {duration(plain.step_us)}{_with_memory(plain.peak_memory)}{where}."


def _figures(trial: Trial) -> Iterator[str]:
    if trial.step_us:
        yield f"With the change, it takes {duration(trial.step_us)}{_with_memory(trial.peak_memory)}."
    errors = {"outputs": trial.output_error, "gradients": trial.gradient_error}
    known = [f"{_error(error)} in the {name}" for name, error in errors.items() if error is not None]
    yield f"The relative error is {' and '.join(known)}." if known else "Its numbers were not checked."
    if trial.repaid_after and trial.setup_s:
        yield f"Set-up takes {_seconds(trial.setup_s)}, repaid after {counted(trial.repaid_after, 'step')}."
    if trial.remark:
        yield f"Note: {trial.remark}"


def _same_precision(result: Trials) -> Iterator[Block]:
    trial = result.same_precision
    if trial and trial != result.recommended:
        yield Code(
            "The best that keeps the precision",
            trial.code,
            " ".join([f"{_gain(trial)}{'' if trial.patch else ' in its trial'}.", *_figures(trial)]),
        )


def _chart(result: Trials) -> Chart:
    timed = [(trial.label, trial.step_us, _BAR_TONES.get(trial.effect, "other")) for trial in result.trials]
    if result.baseline and timed:
        timed.insert(0, (_PLAIN, result.baseline.step_us, "likely"))
    bars = [Bar(label, [(step_us, tone)], duration(step_us)) for label, step_us, tone in timed if step_us]
    tones = {tone for _, step_us, tone in timed if step_us}
    return Chart("Time of a step", bars, [(tone, meaning) for tone, meaning in _LEGEND.items() if tone in tones])


def _table(result: Trials) -> Table[PlainStep | Trial]:
    rows: list[PlainStep | Trial] = list(result.trials)
    if result.baseline and rows:
        rows.insert(0, result.baseline)
    columns: list[Column[PlainStep | Trial]] = [
        Column("trial", lambda row: row.label if isinstance(row, Trial) else _PLAIN),
        Column("step", lambda row: duration(row.step_us) if row.step_us else "", is_number=True),
        Column("spread", lambda row: _spread(row.spread_us), is_number=True),
        _of_trial("speed-up", lambda trial: f"{trial.speedup:.2f}×" if trial.speedup else ""),
        _of_trial("error", lambda trial: _error(trial.error)),
        Column("memory", lambda row: _memory(row.peak_memory), is_number=True),
        _of_trial("set-up", lambda trial: _seconds(trial.setup_s)),
        Column("effect", lambda row: Cell(str(row.effect), tone=row.effect) if isinstance(row, Trial) else ""),
    ]
    return Table(
        rows,
        [*columns, Column("remark", lambda row: "; ".join(_remarks(row)))],
        title="Trials",
        is_whole=True,
        under_row=lambda row: [Text(line, wraps=True) for line in _remarks(row)],
        terminal_columns=columns,
    )


def _of_trial(heading: str, read: Callable[[Trial], str]) -> Column[PlainStep | Trial]:
    """A column of numbers that is empty for the plain step."""
    return Column(heading, lambda row: read(row) if isinstance(row, Trial) else "", is_number=True)


def _remarks(row: PlainStep | Trial) -> list[str]:
    return [text for text in (row.failure, row.remark) if text] if isinstance(row, Trial) else []


def _relative_spread(timing: Timing) -> float:
    """Half the distance between the quartiles."""
    return (timing.high - timing.low) / 2 / timing.median if timing.median else 0.0


def _spread(timing: Timing | None) -> str:
    return f"±{_relative_spread(timing):.1%}" if timing and timing.median else ""


def _error(error: float | None) -> str:
    if error is None:
        return ""
    return f"{error:.1e}" if error else "0"


def _seconds(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds:.1f} s" if round(seconds, 1) > 0 else "<0.1 s"


def _memory(size: int | None) -> str:
    return "" if size is None else memory_size(size)


def _with_memory(size: int | None) -> str:
    return "" if size is None else f", with a peak memory of {_memory(size)}"
