"""Puts the priced calls together as a `Run`, which the rules read as they do a measured one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cudnnaudit.evidence.estimates.machines import Machine
from cudnnaudit.evidence.pairing.operators import module_names
from cudnnaudit.evidence.prediction.by_hand import marked_products
from cudnnaudit.evidence.prediction.launches import PricedCall, priced
from cudnnaudit.evidence.prediction.step import bound_of, scratch_bytes, step_of
from cudnnaudit.evidence.prediction.verdicts import judge
from cudnnaudit.model.audit import Run
from cudnnaudit.model.kernels import Classification, Kernel
from cudnnaudit.model.names import PYTORCH, Evidence, Purpose, Verdict
from cudnnaudit.model.operations import Measurement, Observation, Operation
from cudnnaudit.model.prediction import COMPILED, PlannedCall, Prediction
from cudnnaudit.model.readings import Input
from cudnnaudit.model.recorded.records import Version
from cudnnaudit.model.wording import listed

_TRANSPOSES = "layout conversion within convolutions"
_TYPES = {"half": "Tensor Core", "fp32": "FP32"}


def predicted_run(
    planned: Sequence[PlannedCall], machine: Machine, version: Version, *, name: str, steps: int, peak_memory: int
) -> Run:
    """The calls are those of `steps` steps; or, with 0, of a whole block or program."""
    calls = priced(planned, machine, version)
    kernels = tuple(sorted(_kernels(calls), key=lambda kernel: -(kernel.gpu_time_us or 0)))
    step = step_of(calls, steps)
    relatives = {each.cost.kind: machine.timed_relative(each.cost.kind).model for each in calls if each.op}
    borrowed = {kind: model.name for kind, model in relatives.items() if model != machine.model or not machine.is_known}
    notes = [_on_borrowing(machine, borrowed)] if borrowed else []
    if any(COMPILED in call.scopes for call in planned):
        notes.append("Nothing was compiled: what torch.compile would fuse is a rough estimate.")
    return Run(
        inputs=(
            Input(
                name,
                "prediction",
                version,
                machine.gpu,
                kernels=round(step.launches * step.count),
                names_operators=True,
            ),
        ),
        operations=tuple(_operations(calls)),
        kernels=kernels,
        notes=tuple(notes),
        steps_or_totals=step if kernels else None,
        framework=PYTORCH,
        prediction=Prediction(
            gpu=machine.gpu.name,
            step_us=step.time_us,
            bound=bound_of(calls, step),
            peak_memory=peak_memory + scratch_bytes(calls),
            gpu_memory=machine.memory,
            borrowed_from=tuple(dict.fromkeys(borrowed.values())),
        ),
    )


def _on_borrowing(machine: Machine, borrowed: dict[str, str]) -> str:
    name = machine.gpu.name
    if not machine.has_own_peaks:
        return f"Nothing is known of the speed of {name}, so the times are those of its relative {machine.model.name}."
    rates = listed(f"its {_TYPES[kind]} rates are borrowed from {other}" for kind, other in borrowed.items())
    return f"{name} has no timings for this work: {rates}, and scaled by the two GPUs' peaks."


def _operations(calls: Sequence[PricedCall]) -> Iterator[Operation]:
    marked = marked_products(calls)
    groups: dict[Observation, list[int]] = defaultdict(list)
    for position, each in enumerate(calls):
        if each.op:
            groups[replace(each.op, problem=marked[position].problem) if position in marked else each.op].append(
                position
            )
    for number, (op, positions) in enumerate(groups.items()):
        first, count = calls[positions[0]], len(positions)
        usage = replace(
            op.usage,
            calls=count,
            name=module_names(calls[at].call.module for at in positions),
            processes=frozenset({(0, 0)}),
        )
        estimate = Measurement(
            kernels=(first.kernel, _TRANSPOSES) if first.cost.layout_us else (first.kernel,),
            gpu_time_us=count * first.cost.time_us,
            timed_calls=count,
            layout_us=count * first.cost.layout_us,
            is_transposed=first.cost.layout_us > 0,
            beside_us=sum(marked[at].beside_us for at in positions if at in marked),
        )
        yield replace(op, usage=usage, measurement=estimate).as_operation(number, judge(op))


def _kernels(calls: Sequence[PricedCall]) -> Iterator[Kernel]:
    groups: dict[str, list[PricedCall]] = defaultdict(list)
    for each in calls:
        groups[each.kernel].append(each)
    for name, own in groups.items():
        if named := own[0].named:
            time_us = sum(each.cost.time_us - each.cost.layout_us for each in own)
            kernel = Kernel(name, named, named.tensor_cores, Evidence.PREDICTION, len(own), time_us, 0)
            yield kernel if own[0].op else replace(kernel, unclaimed_calls=len(own), unclaimed_us=time_us)
    if converting := [each.cost for each in calls if each.cost.layout_us]:
        named = Classification(Verdict.NO, Purpose.TRANSPOSE, "predicted")
        launches, time_us = sum(cost.launches - 1 for cost in converting), sum(cost.layout_us for cost in converting)
        yield Kernel(_TRANSPOSES, named, Verdict.NO, Evidence.PREDICTION, launches, time_us, 0)
