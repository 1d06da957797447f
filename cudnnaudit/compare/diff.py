"""Compares two runs step for step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from cudnnaudit.compare import alignment, environment, noise
from cudnnaudit.compare.alignment import Pair
from cudnnaudit.compare.changes import Match, find_changes, name_latency_pattern, name_pattern
from cudnnaudit.compare.items import items
from cudnnaudit.compare.steps import Steps, find_steps
from cudnnaudit.compare.subject import KERNELS, LATENCY, LAYERS, Granularity, Subject
from cudnnaudit.model.comparison import Change, Comparison, Pattern, Side
from cudnnaudit.model.names import Purpose
from cudnnaudit.model.wording import counted, listed

_FEW_STEPS = 3
_DISAGREEMENT = 0.1


def compare(before: Subject, after: Subject, level: Granularity | None = None, *, per_item: bool = False) -> Comparison:
    """With `per_item`, the changes' times are for one item of the batch."""
    level = level or Granularity.of([before, after])
    pairs = alignment.pair(items(before, level), items(after, level))
    steps = _steps(before, after, pairs, level)
    sizes = [(subject.batch or 1) if per_item else 1 for subject in (before, after)]
    rows = [Match(*pair, *map(noise.estimate, pair, steps.of(pair), sizes)) for pair in pairs]
    times = [sum(row.before.mean for row in rows), sum(row.after.mean for row in rows)]
    changes, around = find_changes(rows), environment.differences(before, after)
    if level.basis == LATENCY and before.latency and after.latency:
        latencies = [
            each._replace(median_us=each.median_us / size, mean_us=each.mean_us / size)
            for each, size in zip((before.latency, after.latency), sizes, strict=True)
        ]
        times, pattern = [each.mean_us for each in latencies], name_latency_pattern(latencies[0], latencies[1], changes)
    elif level.basis:
        pattern = name_pattern(rows, changes)
    elif rows:
        pattern = Pattern.WITHOUT_TIMES if changes else Pattern.NO_CHANGE, "there are no times to compare"
    else:
        pattern = Pattern.NOTHING, "both runs need convolutions, or times of the same kind"
    old, new = (
        Side(subject.name, subject.run.inputs, count, time if level.basis else None, subject.batch)
        for subject, count, time in zip((before, after), steps.counts, times, strict=True)
    )
    notes = (*_environment_notes(around), *_notes(before, after, level, rows, steps))
    compared = len(rows) or int(level.basis == LATENCY)
    return Comparison(old, new, level.basis, *pattern, around.ranked, changes, _purposes(rows), notes, compared)


def _steps(before: Subject, after: Subject, pairs: Sequence[Pair], level: Granularity) -> Steps:
    """A log covers more steps than its trace, so only what is timed counts, where anything is."""
    if level.layers and level.basis != KERNELS:
        return Steps()
    pairs = [pair for pair in pairs if not level.basis or any(item and item.total_us is not None for item in pair)]
    marked = [subject.marked_steps if level.basis else 0 for subject in (before, after)]
    return find_steps(pairs, (before.given_steps, after.given_steps), marked)


def _purposes(rows: Sequence[Match]) -> tuple[Change, ...]:
    times: dict[Purpose, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for row in rows:
        purpose = row.item.purpose if row.item.purpose is not Purpose.CONVERSION else Purpose.TRANSPOSE
        times[purpose][0] += row.before.mean
        times[purpose][1] += row.after.mean
    found = [Change(str(purpose), a, b, "slower" if b > a else "faster") for purpose, (a, b) in times.items() if a or b]
    return tuple(sorted(found, key=lambda change: -abs(change.delta_us))) if len(found) > 1 else ()


def _environment_notes(around: environment.Differences) -> Iterator[str]:
    if len(ranked := around.ranked) > 1:
        first = ranked[0].key
        yield f"{len(ranked)} things differ around the work. Hold {first} fixed first, then change one thing at a time."
    if told := around.only_told:
        yield f"The runs themselves agree in {listed(each.key for each in told)}; only the texts beside them differ."


def _notes(before: Subject, after: Subject, level: Granularity, rows: Sequence[Match], steps: Steps) -> Iterator[str]:
    if level.basis is None and (before.bases or after.bases):
        kinds = (next(iter(subject.bases), "no times") for subject in (before, after))
        yield "The times cannot be compared: before has {}, and after has {}.".format(*kinds)
    if level.basis and level.basis != LATENCY:
        if not any(noise.margin(row.before, row.after) is not None for row in rows):
            yield "There are too few timed calls to tell noise from change, so only changes of over a tenth are listed."
        elif min(steps.counts) < _FEW_STEPS:
            yield "Under three steps are too few to tell small changes and outliers from noise; profile ten or more."
    if level.operations and not (level.operation_shapes or level.layers):
        yield "A run has no shapes, so convolutions are compared as a whole; profile with record_shapes=True."
    if level.basis == LAYERS:
        yield from _layer_notes(before, after, level, rows)
    elif level.basis and steps.is_guess:
        yield "The runs' calls do not agree on the number of steps, so it is a guess: give it with --steps."
    for subject, count in zip((before, after), steps.counts, strict=True):
        if level.basis and not subject.given_steps and subject.marked_steps not in (0, count):
            marks = counted(subject.marked_steps, "step")
            yield f"{subject.name} marks {marks}, but its calls make {count}; --steps overrides that."
    if partial := [source.path for each in (before, after) for source in each.run.inputs if source.is_partial]:
        yield f"Only part of the GPU's time is listed in {listed(partial)}."
    for subject in (before, after):
        yield from (*subject.run.refusals, *subject.run.omissions)


def _layer_notes(before: Subject, after: Subject, level: Granularity, rows: Sequence[Match]) -> Iterator[str]:
    if not level.layer_types and 2 * sum(bool(row.old and row.new) for row in rows) < len(rows):
        yield "Few layer names agree; with --exportLayerInfo for both runs, layers are paired by their geometry."
    if before.latency and after.latency and before.engine and after.engine:
        ratio = after.latency.mean_us / before.latency.mean_us
        if abs(ratio * before.engine.time_us / after.engine.time_us - 1) > _DISAGREEMENT:
            yield f"Whole inferences, timed apart from the layers, take {ratio:.2f} times as long as before."
