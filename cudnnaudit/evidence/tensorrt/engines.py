"""Puts trtexec's files together as engines, and judges their layers by tactic."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from cudnnaudit.evidence.hardware.gpus import identify
from cudnnaudit.evidence.kernels.classifier import classify_kernel
from cudnnaudit.evidence.tensorrt.layer_names import purpose_by_name
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.kernels import Classification, Kernel
from cudnnaudit.model.names import TENSORRT, Api, Evidence, KernelRole, Purpose, Verdict
from cudnnaudit.model.operations import Conditions, Measurement, Observation, Usage
from cudnnaudit.model.plans import Plan
from cudnnaudit.model.problems import Tensor
from cudnnaudit.model.readings import Input, Reading
from cudnnaudit.model.recorded.engines import Layer, TensorRTEngine
from cudnnaudit.model.wording import duration, percent

_DETAIL = "build the engine with --profilingVerbosity=detailed, and pass --exportLayerInfo=FILE"
_FIRST_WITH_DETAIL = (8, 2)
"""The trtexec of 8.0 refuses both of those options."""
_TIMING = "--dumpProfile --separateProfileRun --exportProfile=FILE"
_DETAIL_BY_API = "build with ProfilingVerbosity.DETAILED, and save the JSON of the engine inspector"
_SAME_ENGINE = 0.95
"""The part of a file's layer names that another file of the same engine has."""
_SAME_BUILD = 0.5
"""A build log shows a compiled subgraph as one layer, and the exports show its parts."""
_PURPOSES = {
    r"pool": Purpose.POOLING,
    r"gemm|matrix|fullyconn": Purpose.GEMM,
    r"pointwise|elementwise|scale|activation|unary": Purpose.ELEMENTWISE,
    r"softmax|reduce": Purpose.REDUCTION,
    r"norm": Purpose.NORMALISATION,
    r"shuffle|slice|padding|concat|copy|gather": Purpose.COPY,
}


class AssembledEngines(NamedTuple):
    engines: tuple[TensorRTEngine, ...]
    operations: list[Observation]
    kernels: list[Kernel]
    notes: list[str]


def assemble_engines(readings: Sequence[Reading]) -> AssembledEngines:
    parts = [replace(reading.engine, input=index) for index, reading in enumerate(readings) if reading.engine]
    groups: list[list[TensorRTEngine]] = []
    for part in sorted(parts, key=lambda part: (-_detail(part), not part.names)):
        if group := _own_group(part, groups, [reading.input.path for reading in readings]):
            group.append(part)
        else:
            groups.append([part])
    found = AssembledEngines(tuple(map(_merged, groups)), [], [], [])
    for engine, group in zip(found.engines, groups, strict=True):
        gpu = identify(engine.device) or readings[engine.input].input.gpu
        found.operations.extend(_observation(engine, each, gpu) for each in engine.layers if each.problem)
        found.kernels.extend(_kernels(engine))
        has_detail = not any(_predates_detail(readings[part.input].input) for part in group)
        gaps = _gaps(engine, has_detail=has_detail)
        found.notes.extend(f"{readings[engine.input].input.path}: {gap}." for gap in gaps)
    if len(groups) > 1:
        found.notes.append(
            f"The trtexec files describe {len(groups)} different engines; `cudnnaudit diff` compares two."
        )
    return found


def classify_layer(layer: Layer) -> Classification:
    named = classify_kernel(layer.tactic_name) if layer.tactic_name else None
    if layer.is_reformat:
        return Classification(Verdict.NO, Purpose.TRANSPOSE, "it converts between formats")
    if layer.is_subgraph:
        return Classification(Verdict.UNKNOWN, Purpose.SUBGRAPH, "it hides its operations")
    if layer.problem:
        purpose = layer.problem.purpose
    elif named and named.role is KernelRole.MATH:
        purpose = named.purpose
    elif not layer.type:
        purpose = purpose_by_name(layer.name)
    else:
        by_type = (purpose for words, purpose in _PURPOSES.items() if re.search(words, layer.type, re.I))
        purpose = next(by_type, Purpose.UNKNOWN)
    if named is None:
        return Classification(Verdict.UNKNOWN, purpose, "its tactic is not named")
    return replace(named, purpose=purpose)


def _detail(part: TensorRTEngine) -> int:
    """How much a file tells of layers: nothing, their names, their types too, or their operands too."""
    is_export = part.format != "trtexec-log"
    if any(layer.problem and (layer.problem.w if layer.is_convolution else is_export) for layer in part.layers):
        return 3
    if any(layer.type for layer in part.layers):
        return 2
    return 1 if part.layers else 0


def _own_group(
    part: TensorRTEngine, groups: Sequence[list[TensorRTEngine]], paths: Sequence[str]
) -> list[TensorRTEngine] | None:
    def closeness(group: list[TensorRTEngine]) -> tuple[float, int]:
        return _fit(part, group), _kinship(paths[part.input], paths[group[0].input])

    return max((group for group in groups if _fit(part, group)), key=closeness, default=None)


def _fit(part: TensorRTEngine, group: Sequence[TensorRTEngine]) -> float:
    """How surely the part is of the group's engine, which has at most one file of each kind. 0 if it is not."""
    if any(each.format == part.format for each in group):
        return 0
    ours, theirs = part.names, group[0].names
    if not (ours and theirs) or _is_one_subgraph(part):
        return _SAME_BUILD
    shared = len(ours & theirs) / len(ours)
    is_log = "trtexec-log" in (part.format, group[0].format)
    if shared < (_SAME_BUILD if is_log else _SAME_ENGINE):
        return 0
    return len(ours & theirs) / len(ours | theirs)


def _is_one_subgraph(part: TensorRTEngine) -> bool:
    """A build log of an engine that Myelin compiled whole, as it does transformers, names none of its layers."""
    types = {layer.type for layer in part.layers if not layer.is_reformat}
    return part.format == "trtexec-log" and types == {"Myelin"}


def _kinship(one: str, other: str) -> int:
    """Of two builds with the same layer names, a file belongs to the one whose path starts most like its own."""
    return next((index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), len(one))


def _merged(group: Sequence[TensorRTEngine]) -> TensorRTEngine:
    """The exports are more exact than the log, which knows more."""
    exports_first = sorted(group, key=lambda part: part.format == "trtexec-log")
    timed = next((part for part in exports_first if part.times), group[0])
    log = exports_first[-1]
    named = {layer.name: layer.tactic_name for layer in log.layers}
    layers = [replace(each, tactic_name=each.tactic_name or named.get(each.name)) for each in group[0].layers]
    known = {layer.name for layer in layers}
    layers += [Layer(name) for name in timed.times if name not in known]
    shape = next((layer.x.dims for layer in layers if layer.is_convolution and layer.x and layer.x.dims), (-1,))
    shown_batch = shape[0] if shape[0] > 0 else None
    batch = log.batch or shown_batch
    return replace(
        log,
        input=group[0].input,
        layers=tuple(_with_batch(layer, batch) if layer.is_convolution else layer for layer in layers),
        times=timed.times,
        iterations=timed.iterations,
        latency=next((part.latency for part in exports_first if part.latency), None),
        batch=batch,
        is_strongly_typed=any(part.is_strongly_typed for part in group),
    )


def _with_batch(layer: Layer, batch: int | None) -> Layer:
    def filled(tensor: Tensor | None) -> Tensor | None:
        if batch and tensor and tensor.dims[:1] == (-1,):
            return replace(tensor, dims=(batch, *tensor.dims[1:]))
        return tensor

    problem = layer.problem and replace(layer.problem, x=filled(layer.problem.x), y=filled(layer.problem.y))
    return replace(layer, problem=problem)


def _observation(engine: TensorRTEngine, layer: Layer, gpu: Gpu | None) -> Observation:
    assert layer.problem
    tactic_id = None if layer.tactic is None else f"{layer.tactic:#x}"
    measurement = Measurement()
    if layer.tactic_name:
        seen = frozenset({(classify_layer(layer).tensor_cores, Evidence.KERNEL)})
        measurement = Measurement(kernels=(layer.tactic_name,), seen=seen)
    if layer.name in engine.times:
        measurement = replace(measurement, gpu_time_us=engine.time_of(layer), timed_calls=1)
    return Observation(
        layer.problem,
        Plan(Api.TENSORRT, tactic=layer.tactic_name or tactic_id),
        Usage(input=engine.input, first_line=layer.line, calls=1, name=layer.name),
        Conditions(gpu=gpu, framework=TENSORRT),
        measurement,
    )


def _kernels(engine: TensorRTEngine) -> Iterator[Kernel]:
    """An operation under its tactic's name; any other layer that took time under its own."""
    groups: dict[str, list[Layer]] = {}
    for layer in {layer.name: layer for layer in engine.layers}.values():
        if engine.time_of(layer) or (layer.problem and layer.tactic_name):
            name = layer.tactic_name if layer.problem and layer.tactic_name else layer.name
            groups.setdefault(name, []).append(layer)
    for name, layers in groups.items():
        named = classify_layer(layers[0])
        evidence = Evidence.NONE if named.tensor_cores is Verdict.UNKNOWN else Evidence.KERNEL
        time = sum(map(engine.time_of, layers)) if engine.times else None
        yield Kernel(name, named, named.tensor_cores, evidence, len(layers), time, engine.input)


def _predates_detail(source: Input) -> bool:
    version = dict(source.environment).get("TensorRT")
    return version is not None and tuple(map(int, re.findall(r"\d{1,4}", version)[:2])) < _FIRST_WITH_DETAIL


def _gaps(engine: TensorRTEngine, *, has_detail: bool) -> Iterator[str]:
    for_tactics = _DETAIL if has_detail else "build the engine with --verbose, and keep the log"
    for_shapes = _DETAIL if has_detail else "export the layers with TensorRT 8.2 or later"
    if engine.is_from_api:
        for_shapes = _DETAIL_BY_API
    if not any(layer.type for layer in engine.layers):
        yield f"it holds {'layer names only' if engine.layers else 'no layers'}; for types and tactics, {for_tactics}"
    elif any(layer.is_convolution and layer.problem and not layer.problem.w for layer in engine.layers):
        yield f"a build log gives no filter shapes; for those, {for_shapes}"
    if any(layer.problem for layer in engine.layers) and not engine.times:
        yield f"there are no layer times; trtexec writes them with {_TIMING}"
    if subgraphs := [layer for layer in engine.layers if layer.is_subgraph]:
        hidden = "matrix products and convolutions within a compiled subgraph (ForeignNode) are not shown"
        if hidden_us := sum(map(engine.time_of, subgraphs)):
            hidden += (
                f", so its {percent(hidden_us / engine.time_us)} of the time counts as math with no verdict; "
                "`nsys profile trtexec ...` records its kernels"
            )
        yield hidden
    if engine.unlisted_us:
        share = percent(engine.unlisted_us / engine.time_us)
        yield f"the table lacks rows with {share} of the engine's time, which count as other kernels"
    if engine.latency and (engine.transfer_us or 0) > engine.latency.median_us:
        yield (
            f"copying an inference's inputs or outputs takes {duration(engine.transfer_us or 0)}, longer than "
            "computing it, and so limits the throughput; keep them on the GPU, or give them a smaller type"
        )
