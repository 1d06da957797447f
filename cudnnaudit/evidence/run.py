"""Puts the inputs' readings together as one `Run` of judged operations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from cudnnaudit.evidence import support
from cudnnaudit.evidence.measurements import combined, judge_by_kernels
from cudnnaudit.evidence.verdicts import judge
from cudnnaudit.model.audit import Input, Operation, Reading, Run
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.names import Api, Evidence, Verdict
from cudnnaudit.model.wording import counted

if TYPE_CHECKING:
    from cudnnaudit.model.engines import TensorRTEngine
    from cudnnaudit.model.kernels import Kernel

_ASSUMED_GPUS = (Gpu("V100", (7, 0), True), Gpu("T4", (7, 5), True), Gpu("A100", (8, 0), True))


def choose_gpu(described: Gpu | None, given: Gpu | None) -> Gpu | None:
    """What the input names outranks `--gpu`, which may still name the model of a bare compute capability."""
    if described and given and described.name.startswith("sm_") and described.capability == given.capability:
        return given
    return described or given


def assemble(readings: Sequence[Reading], given: Gpu | None) -> Run:
    found = [op for reading in readings for op in reading.operations]
    kernels: tuple[Kernel, ...] = ()
    notes = [note for reading in readings for note in (*reading.omissions, *reading.notes)]
    refusals: list[str] = []
    if any(reading.profiles for reading in readings):
        from cudnnaudit.evidence.profiling import apply_profiles  # Most of its cost is in loading the kernel table.

        found, kernels, more_notes, refusals = apply_profiles(readings)
        notes += (*refusals, *more_notes)
    engines: tuple[TensorRTEngine, ...] = ()
    if any(reading.engine for reading in readings):
        from cudnnaudit.evidence.engines import assemble_engines

        engines, layers, tactics, more_notes = assemble_engines(readings)
        found, notes = found + layers, notes + more_notes
        # A kernel profile of trtexec holds the same time once more.
        kernels = kernels or tuple(sorted(tactics, key=lambda kernel: -(kernel.gpu_time_us or 0)))
    inputs = tuple(reading.input for reading in readings)
    # An old log names no GPU, but a profile of the same run may.
    profiled = {reading.input.gpu for reading in readings if (reading.profiles or reading.engine) and reading.input.gpu}
    if len(profiled) == 1 and not refusals:
        (gpu,) = profiled
        found = [replace(op, gpu=op.gpu or gpu) for op in found]
        inputs = tuple(replace(each, gpu=each.gpu or gpu) for each in inputs)
    operations = tuple(_judged(replace(op, id=number)) for number, op in enumerate(_merge(found)))
    notes += _gpu_notes(inputs, operations, given)
    errors = tuple(error for reading in readings for error in reading.errors)
    omissions = tuple(note for reading in readings for note in reading.omissions)
    return Run(inputs, operations, errors, tuple(notes), kernels, tuple(refusals), engines, omissions)


def _merge(operations: Iterable[Operation]) -> list[Operation]:
    merged: dict[object, Operation] = {}
    for op in operations:
        # What only a trace shows has no plan but its kernels.
        key: object = (op.problem, op.plan, op.version, op.gpu, op.first_line is None and frozenset(op.kernels))
        if op.plan.api is Api.TENSORRT:
            key = len(merged)
        if earlier := merged.get(key):
            settled = [each for each in (earlier, op) if not each.trial]
            op = replace(
                combined(earlier, op),
                calls=earlier.calls + op.calls,
                failed_calls=earlier.failed_calls + op.failed_calls,
                processes=earlier.processes | op.processes,
                trial=not settled,
                tuned=bool(settled) and all(each.tuned for each in settled),
                tensor_math_asked=earlier.tensor_math_asked or op.tensor_math_asked,
            )
        merged[key] = op
    return list(merged.values())


def _judged(op: Operation) -> Operation:
    verdict, evidence, reason = judge_by_kernels(op) or judge(op)
    return replace(op, tensor_cores=verdict, evidence=evidence, reason=reason)


def _gpu_notes(inputs: Sequence[Input], operations: Sequence[Operation], given: Gpu | None) -> Iterator[str]:
    for gpu in dict.fromkeys(each.gpu for each in inputs if each.gpu):
        if given and (gpu.capability, gpu.has_tensor_cores) != (given.capability, given.has_tensor_cores):
            yield f"The input names {gpu.name}, so --gpu {given.name} is not used for it."
    unplaced = [
        op
        for op in operations
        if op.gpu is None
        and op.plan.api in (Api.LEGACY, Api.GRAPH)
        and not op.trial
        and op.tensor_cores is not Verdict.YES
    ]
    if not unplaced:
        return
    dependent = [op for op in unplaced if op.evidence is Evidence.DESCRIPTOR and _depends_on_gpu(op)]
    conclusions = ["every 'likely', and all advice, assumes a GPU with Tensor Cores"]
    if count := sum(op.problem.operand_type == "float32" for op in dependent):
        conclusions.append(f"whether {counted(count, 'FP32 operation')} used TF32 depends on it")
    if count := sum(op.problem.is_3d and bool(op.version and op.version < support.GENERAL_3D) for op in unplaced):
        conclusions.append(f"{counted(count, '3-D convolution')} can use Tensor Cores only on Volta in this cuDNN")
    yield f"The GPU is not named: {'; '.join(conclusions)}. Name it with --gpu."


def _depends_on_gpu(op: Operation) -> bool:
    return len({judge(replace(op, gpu=gpu)).verdict for gpu in _ASSUMED_GPUS}) > 1
