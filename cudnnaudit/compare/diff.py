"""Compares two runs step for step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from cudnnaudit.compare import alignment, environment, noise
from cudnnaudit.compare.alignment import Pair
from cudnnaudit.compare.changes import LEAST_CHANGE, Row, find_changes, name_pattern
from cudnnaudit.compare.items import Item, items
from cudnnaudit.compare.subject import KERNELS, LATENCY, Level, Subject
from cudnnaudit.model.comparison import Change, Comparison, Difference, Pattern, Side
from cudnnaudit.model.names import Purpose
from cudnnaudit.model.wording import listed

_FEW_STEPS = 3


def compare(before: Subject, after: Subject, level: Level | None = None, *, per_item: bool = False) -> Comparison:
    """With `per_item`, the changes' times are for one item of the batch."""
    level = level or Level.of([before, after])
    pairs = alignment.pair(items(before, level), items(after, level))
    steps = _steps(before, after, pairs, level)
    sizes = [(subject.batch or 1) if per_item else 1 for subject in (before, after)]
    rows = [
        Row(old, new, noise.estimate(old, steps[0], sizes[0]), noise.estimate(new, steps[1], sizes[1]))
        for old, new in pairs
    ]
    sides = [
        Side(
            subject.name,
            subject.run.inputs,
            count,
            _time(subject, [pair[index] for pair in pairs], count, size, level),
            subject.batch,
        )
        for index, (subject, count, size) in enumerate(zip((before, after), steps, sizes, strict=True))
    ]
    changes, around = find_changes(rows), environment.differences(before, after)
    if level.basis == LATENCY:
        is_same = abs((sides[1].time_us or 0) / (sides[0].time_us or 1) - 1) < LEAST_CHANGE and not changes
        pattern = Pattern.NO_CHANGE if is_same else Pattern.TOTAL_ONLY, "layer times (--exportProfile) would show more"
    elif level.basis:
        pattern = name_pattern(rows, changes)
    else:
        pattern = Pattern.WITHOUT_TIMES if changes else Pattern.NO_CHANGE, "there are no times to compare"
    notes = tuple(_notes(before, after, level, rows, steps, around))
    compared = len(rows) or int(level.basis == LATENCY)
    return Comparison(*(sides[0], sides[1]), level.basis, *pattern, around, changes, _purposes(rows), notes, compared)


def _steps(before: Subject, after: Subject, pairs: Sequence[Pair], level: Level) -> tuple[int, int]:
    """A log covers more steps than its trace, so only what is timed counts, where anything is."""
    if level.layers and level.basis != KERNELS:
        return 1, 1
    pairs = [pair for pair in pairs if not level.basis or any(item and item.total_us is not None for item in pair)]
    known = [
        subject.given_steps or sum(profile.steps or 0 for profile in subject.profiles if level.basis)
        for subject in (before, after)
    ]
    old, new = (known[side] or alignment.steps_of([item for pair in pairs if (item := pair[side])]) for side in (0, 1))
    ratio = alignment.length_ratio(pairs)
    if ratio is None or all(known):
        return old, new
    if not known[1] and (old * ratio).denominator == 1:
        return old, int(old * ratio)
    return (int(new / ratio), new) if not known[0] and (new / ratio).denominator == 1 else (old, new)


def _time(subject: Subject, found: Sequence[Item | None], steps: int, size: int, level: Level) -> float | None:
    if level.basis == LATENCY and subject.engine and subject.engine.latency:
        return subject.engine.latency.mean_us / size
    return sum(item.total_us or 0 for item in found if item) / steps / size if level.basis else None


def _purposes(rows: Sequence[Row]) -> tuple[Change, ...]:
    times: dict[Purpose, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for row in rows:
        purpose = row.item.purpose if row.item.purpose is not Purpose.CONVERSION else Purpose.TRANSPOSE
        times[purpose][0] += row.before.mean
        times[purpose][1] += row.after.mean
    found = [Change(str(purpose), a, b, "slower" if b > a else "faster") for purpose, (a, b) in times.items() if a or b]
    return tuple(sorted(found, key=lambda change: -abs(change.delta_us))) if len(found) > 1 else ()


def _notes(
    before: Subject,
    after: Subject,
    level: Level,
    rows: Sequence[Row],
    steps: tuple[int, int],
    around: Sequence[Difference],
) -> Iterator[str]:
    if len(around) > 1:
        first = around[0].key
        yield f"{len(around)} things differ around the work. Hold {first} fixed first, then change one thing at a time."
    if level.basis is None and (before.bases or after.bases):
        kinds = (next(iter(subject.bases), "no times") for subject in (before, after))
        yield "The times cannot be compared: before has {}, and after has {}.".format(*kinds)
    if level.basis and level.basis != LATENCY:
        if not any(noise.margin(row.before, row.after) is not None for row in rows):
            yield "There are too few timed calls to tell noise from change, so only changes of over a tenth are listed."
        elif min(steps) < _FEW_STEPS:
            yield "Under three steps are too few to tell small changes and outliers from noise; profile ten or more."
    if level.operations and not (level.operation_shapes or level.layers):
        yield "A run has no shapes, so convolutions are compared as a whole; profile with record_shapes=True."
    if rows and not any(row.old and row.new for row in rows):
        yield "The runs have no operation in common, so the number of steps is a guess: give it with --steps."
    if partial := [source.path for each in (before, after) for source in each.run.inputs if source.is_partial]:
        yield f"Only part of the GPU's time is listed in {listed(partial)}."
    for subject in (before, after):
        yield from subject.run.refusals
        yield from (note for note in subject.run.notes if " left out" in note)
