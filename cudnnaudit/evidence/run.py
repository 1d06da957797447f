"""Puts the inputs' readings together as one `Run` of judged operations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from cudnnaudit.evidence.kernels.frameworks import framework_of
from cudnnaudit.evidence.logs.processes import ran_in_sequence
from cudnnaudit.evidence.merging import merged
from cudnnaudit.evidence.pairing import products
from cudnnaudit.evidence.verdicts import gpu_notes, judge
from cudnnaudit.model.audit import Run
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.names import TENSORRT
from cudnnaudit.model.readings import ErrorGroup, Reading

if TYPE_CHECKING:
    from cudnnaudit.model.kernels import Kernel
    from cudnnaudit.model.recorded.engines import TensorRTEngine


def assemble(readings: Sequence[Reading], given: Gpu | None) -> Run:
    """Logs, pairing, the timeline, TensorRT, and then the verdicts. A stage is imported only if an input needs it."""
    if sum(bool(reading.times) for reading in readings) > 1:
        from cudnnaudit.evidence.logs.split_logs import rejoined

        readings = rejoined(readings)
    errors = tuple(error for reading in readings for error in _errors(reading))

    readings = products.without_repeats(readings)
    found = [op for reading in readings for op in reading.operations]
    kernels: tuple[Kernel, ...] = ()
    notes = [note for reading in readings for note in (*reading.omissions, *reading.notes)]
    refusals: list[str] = []
    has_profiles = any(reading.profiles for reading in readings)
    if has_profiles or any(reading.code for reading in readings):
        from cudnnaudit.evidence.pairing.profiles import apply_profiles

        found, kernels, more_notes, refusals = apply_profiles(readings)
        notes += (*refusals, *more_notes)

    is_sequential = ran_in_sequence(readings)
    job = None
    if has_profiles:
        from cudnnaudit.evidence.timeline.job import job_of

        job = job_of(readings, is_sequential=is_sequential)
        notes += job.notes

    engines: tuple[TensorRTEngine, ...] = ()
    if any(reading.engine for reading in readings):
        from cudnnaudit.evidence.tensorrt.engines import assemble_engines

        engines, layers, tactics, more_notes = assemble_engines(readings)
        found, notes = found + layers, notes + more_notes
        # A kernel profile of trtexec holds the same time once more.
        kernels = kernels or tuple(sorted(tactics, key=lambda kernel: -(kernel.gpu_time_us or 0)))

    inputs = tuple(reading.input for reading in readings)
    # An old log names no GPU, but a profile of the same run may.
    profiled = {reading.input.gpu for reading in readings if (reading.profiles or reading.engine) and reading.input.gpu}
    if len(profiled) == 1 and not refusals:
        (gpu,) = profiled
        found = [op if op.gpu else op.under(gpu=gpu) for op in found]
        inputs = tuple(replace(each, gpu=each.gpu or gpu) for each in inputs)
    framework = framework_of(inputs, found, kernels)
    if engines and not has_profiles and not any(each.records for each in inputs):
        framework = TENSORRT  # Also where its files name no operation.
    if framework and not refusals:
        found = [op if op.framework else op.under(framework=framework) for op in found]
    operations = tuple(op.as_operation(number, judge(op)) for number, op in enumerate(merged(found)))
    notes += gpu_notes(inputs, operations, given)
    return Run(
        inputs=inputs,
        operations=operations,
        errors=errors,
        notes=tuple(notes),
        kernels=kernels,
        refusals=tuple(refusals),
        engines=engines,
        omissions=tuple(note for reading in readings for note in reading.omissions),
        is_sequential=is_sequential,
        steps_or_totals=job.steps if job else None,
        framework=framework,
        ranks=job.ranks if job else (),
        collectives=job.collectives if job else (),
        straggler=job.straggler if job else None,
    )


def _errors(reading: Reading) -> list[ErrorGroup]:
    """One for each function and root cause. A trial that fails is routine."""
    groups: dict[object, ErrorGroup] = {}
    for error in sorted(reading.errors, key=lambda error: (error.input, error.first.line)):
        if error.operation is None or not reading.operations[error.operation].trial:
            key = (error.first.function, error.first.root_cause)
            earlier = groups.get(key, ErrorGroup(error.input, error.first, 0))
            groups[key] = replace(earlier, count=earlier.count + error.count)
    return list(groups.values())
