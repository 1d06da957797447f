"""What limits the conclusions of a comparison."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fractions import Fraction

from cudnnaudit.compare import noise
from cudnnaudit.compare.environment import EnvironmentDifferences
from cudnnaudit.compare.granularity import Granularity
from cudnnaudit.compare.matches import Match
from cudnnaudit.compare.steps import StepCounts
from cudnnaudit.compare.subject import LATENCY, LAYERS, ComparedRun
from cudnnaudit.model.comparison import StepChange
from cudnnaudit.model.readings import Input
from cudnnaudit.model.wording import counted, listed

GUESSED_STEPS = "The runs' calls do not agree on the number of steps, so it is a guess: give it with --steps."
_LEAST_STEPS = 3
"""It takes three calls for a median to set an outlier aside."""
_LEAST_PAIRED_LAYERS = 0.5
"""With a smaller part of the layers paired, the engines name them differently."""
_DISAGREEMENT = 0.1
"""Timing each layer slows an engine a little, so the layers' ratio may be this far from that of whole inferences."""


def on_environment(around: EnvironmentDifferences) -> Iterator[str]:
    ranked = around.ranked
    if len(ranked) > 1:
        first = ranked[0].key
        yield f"{len(ranked)} things differ around the work. Hold {first} fixed first, then change one thing at a time."
    if around.only_told:
        keys = listed(each.key for each in around.only_told)
        yield f"The runs themselves agree in {keys}; only the texts beside them differ."


def on_runs(
    before: ComparedRun, after: ComparedRun, granularity: Granularity, matches: Sequence[Match], steps: StepCounts
) -> Iterator[str]:
    basis = granularity.basis
    if basis is None and (before.bases or after.bases):
        yield f"The times cannot be compared: before has {_best_times(before)}, and after has {_best_times(after)}."
    if basis and basis != LATENCY:
        yield from _on_noise(matches, steps)
    if not granularity.layers:
        yield from _on_families((before, after), granularity)
    if basis == LAYERS:
        yield from _on_layers(before, after, granularity, matches)
    elif basis and steps.is_guess:
        yield GUESSED_STEPS
    if basis:
        yield from _on_overruled_marks((before, after), steps)


def on_marks(before: ComparedRun, after: ComparedRun, call_ratio: Fraction) -> Iterator[str]:
    if call_ratio != 1 and before.marks_hold and after.marks_hold:
        yield "The runs differ in their calls between two marks. If a mark is not one step in both, give --steps."
    for subject in (before, after):
        if subject.may_be_cut:
            yield f"{subject.name}: its steps are at the trace's ends, and may be incomplete; profile three or more."


def on_step(before: ComparedRun, after: ComparedRun, step: StepChange | None) -> Iterator[str]:
    if step and step.doubts:
        yield f"Host time is not compared: {'; '.join(step.doubts)}."
    elif step is None and before.run.steps and after.run.steps:
        yield "Elapsed times are not compared, since nothing tells how many steps they cover; give that with --steps."


def _on_families(subjects: Sequence[ComparedRun], granularity: Granularity) -> Iterator[str]:
    nouns = {op.family: f"{op.problem.noun}s" for subject in subjects for op in subject.operations}
    shapeless = listed(noun for family, noun in nouns.items() if family in granularity.shapeless_families)
    if shapeless:
        yield f"A run has no shapes, so {shapeless} are compared as a whole; profile with record_shapes=True."
    unshared = listed(noun for family, noun in nouns.items() if family not in granularity.families)
    if unshared and granularity.basis is None:  # With times, their kernels are compared.
        yield f"Only one run's inputs show {unshared}, so those are not compared."


def _best_times(subject: ComparedRun) -> str:
    return subject.bases[0] if subject.bases else "no times"


def _on_noise(matches: Sequence[Match], steps: StepCounts) -> Iterator[str]:
    if all(noise.margin(match.before, match.after) is None for match in matches):
        yield "There are too few timed calls to tell noise from change, so only changes of over a tenth are listed."
    elif min(steps.counts) < _LEAST_STEPS:
        yield "Under three steps are too few to tell small changes and outliers from noise; profile ten or more."


def _on_layers(
    before: ComparedRun, after: ComparedRun, granularity: Granularity, matches: Sequence[Match]
) -> Iterator[str]:
    paired = [match for match in matches if match.old and match.new]
    if not granularity.layer_types and len(paired) < _LEAST_PAIRED_LAYERS * len(matches):
        yield "Few layer names agree; with --exportLayerInfo for both runs, layers are paired by their geometry."
    if before.latency and after.latency and before.engine and after.engine:
        whole_ratio = after.latency.mean_us / before.latency.mean_us
        layers_ratio = after.engine.time_us / before.engine.time_us
        if abs(whole_ratio / layers_ratio - 1) > _DISAGREEMENT:
            yield f"Whole inferences, timed apart from the layers, take {whole_ratio:.2f} times as long as before."


def _on_overruled_marks(subjects: Sequence[ComparedRun], steps: StepCounts) -> Iterator[str]:
    for subject, count in zip(subjects, steps.counts, strict=True):
        if not subject.given_steps and subject.marked_steps not in (0, count):
            marks = counted(subject.marked_steps, "step")
            yield f"{subject.name} marks {marks}, but its calls make {count}; --steps overrides that."


def _lacks_time(source: Input) -> bool:
    """Graphs that were recorded as a whole have their time, if not their kernels."""
    return source.is_partial and (source.has_untimed_graphs or not source.graph_time_us)


def on_inputs(subjects: Sequence[ComparedRun]) -> Iterator[str]:
    sources = [source for subject in subjects for source in subject.run.inputs]
    if cut := [source.path for source in sources if source.unlisted_us]:
        yield f"Only the top rows are listed in {listed(cut)}; their percentages give the time of the rest."
    partial = [source.path for source in sources if _lacks_time(source) and not source.unlisted_us]
    if partial:
        yield f"Only part of the GPU's time is listed in {listed(partial)}."
    if any(subject.run.communication_time_us and subject.run.exposed_share < 1 for subject in subjects):
        yield "Communication counts as kernel time only as far as no compute hides it."
    for subject in subjects:
        if subject.run.steps:  # Without a timeline, a remark only says that there are no kernels.
            yield from (f"{subject.name}: {remark}." for profile in subject.profiles for remark in profile.remarks)
        yield from subject.run.refusals
        yield from subject.run.omissions
