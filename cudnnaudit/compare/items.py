"""Takes a run apart into the things that are compared: convolutions, operators, layers and kernels."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from cudnnaudit.compare.subject import KERNELS, LAYERS, OPERATORS, Granularity, Subject
from cudnnaudit.evidence.classifier import classify_kernel
from cudnnaudit.evidence.engines import classify_layer
from cudnnaudit.evidence.kernel_names import split_name
from cudnnaudit.evidence.threads import by_thread
from cudnnaudit.model.audit import Operation
from cudnnaudit.model.engines import Layer, TensorRTEngine
from cudnnaudit.model.names import Api, KernelRole, Purpose, Verdict
from cudnnaudit.model.problems import Dims
from cudnnaudit.model.profiles import Launch, Operator
from cudnnaudit.model.wording import algo_name, dims, kind_name, shapes, type_name

LAYOUT_KERNELS, REFORMATS = "layout kernels", "reformat layers"
_IMPLEMENTATION = re.compile(
    r"(?<=::)(?:_|cudnn_|native_|mkldnn_|slow_)+|_(?:with_update|legit|no_training|impl_index)\b"
)
_PRODUCT = re.compile(r"mm$|matmul|linear")


@dataclass(slots=True)
class Item:
    key: Hashable
    name: str
    group: str | None = None
    purpose: Purpose = Purpose.UNKNOWN
    calls: int = 0
    total_us: float | None = None
    samples: list[float] = field(default_factory=list)
    """Each call's time, in order, where the input has them."""
    median_us: float | None = None
    facts: dict[str, str] = field(default_factory=dict)
    verdict: Verdict = Verdict.UNKNOWN
    is_expected: bool = True
    """On Tensor Cores."""
    likenesses: tuple[Hashable, ...] = ()
    """Weaker keys, for a layer whose name has changed."""


def items(subject: Subject, level: Granularity) -> list[Item]:
    if level.layers and subject.engine and level.basis != KERNELS:
        return list(_layers(subject, subject.engine, level)) if level.basis == LAYERS or level.layer_types else []
    found = list(_operations(subject, level)) if level.operations else []
    if level.basis == KERNELS:
        found += _kernel_work(subject, level)
    elif level.basis == OPERATORS:
        calls = defaultdict(list)
        for operator in subject.operators:
            calls[_operator_key(operator, subject, level)].append(operator.end_us - operator.start_us)
        found += (_timed(Item(key, " ".join(key).strip(), key[0]), samples) for key, samples in calls.items())
    return found


def _operations(subject: Subject, level: Granularity) -> Iterator[Item]:
    """By problem, apart from its type and layout."""
    groups: dict[Hashable, list[Operation]] = defaultdict(list)
    for op in subject.operations:
        is_shown = level.own_operations or op.plan.api is not Api.FRAMEWORK
        if is_shown and (op.launches or not level.timed_operations):
            groups[_geometry(op, level)].append(op)
    for key, ops in groups.items():
        op = ops[0]
        name = (
            f"{kind_name(op.kind)} {shapes(op.problem)}"
            if level.operation_shapes
            else f"all {kind_name(op.kind)} calls"
        )
        purpose = (
            Purpose.CONVOLUTION if op.kind.is_convolution else Purpose.RNN if op.kind.is_rnn else Purpose.ATTENTION
        )
        item = Item(key, " ".join(name.split()), None, purpose, sum(each.calls for each in ops), verdict=_verdict(ops))
        facts = _facts(ops)
        item.facts = facts if level.operation_shapes else {key: facts[key] for key in ("precision", "library")}
        item.is_expected = any(not (each.problem.is_thin or each.tuned) for each in ops)
        if level.timed_operations:
            calls = sorted(call for each in ops for call in each.launches)
            _timed(item, [sum(launch.duration_us for launch in call if not _is_layout(launch.name)) for call in calls])
        yield item


def _geometry(op: Operation, level: Granularity) -> Hashable:
    problem = op.problem
    if not level.operation_shapes:
        return op.kind
    batch_axis = 1 if op.kind.is_rnn else 0
    x = tuple(n for axis, n in enumerate(op.x.dims if op.x else ()) if axis != batch_axis or not level.across_batches)
    if not op.kind.is_convolution:
        return op.kind, x, op.kind.is_rnn and problem.detail
    return op.kind, x, op.w and op.w.dims, problem.stride, problem.padding, problem.dilation, problem.groups


def _verdict(ops: Sequence[Operation]) -> Verdict:
    """That of most calls."""
    weights: Counter[Verdict] = Counter()
    for op in ops:
        weights[op.tensor_cores] += op.timed_calls or op.calls
    return weights.most_common(1)[0][0]


def _facts(ops: Sequence[Operation]) -> dict[str, str]:
    values: dict[str, Iterable[object]] = {
        "precision": (_precision(op) for op in ops),
        "layout": (op.problem.layout for op in ops if op.x and set(op.x.dims[2:]) != {1}),
        "library": ("PyTorch's own" if op.plan.api is Api.FRAMEWORK else "cuDNN" for op in ops if not op.plan.tactic),
        "API": (op.plan.api for op in ops if op.plan.api in (Api.LEGACY, Api.GRAPH)),
        "math type": (op.math_type and op.math_type.removeprefix("CUDNN_") for op in ops),
        "algorithm": (op.algo and algo_name(op.algo) for op in ops),
        "engine": (op.engine for op in ops),
        "tactic": (op.plan.tactic for op in ops),
        "kernel": (_short(name) for op in ops if not op.plan.tactic for name in op.kernels if _is_math(name)),
    }
    return {key: _joined(found) for key, found in values.items()}


def _precision(op: Operation) -> str:
    return (
        "TF32"
        if op.problem.operand_type == "float32" and op.tensor_cores is Verdict.YES
        else type_name(op.problem.operand_type)
    )


def _kernel_work(subject: Subject, level: Granularity) -> Iterator[Item]:
    """All kernel time that `_operations` leaves: under its operator where that is known, and else by name."""
    timed = [op for op in subject.run.operations if level.timed_operations]
    owners = {launch: op for op in timed for call in op.launches for launch in call}
    by_name: dict[str, list[float]] = defaultdict(list)
    by_operator: dict[Operator, list[Launch]] = defaultdict(list)
    rest = {kernel.name: [kernel.calls, kernel.gpu_time_us or 0] for kernel in subject.run.kernels}
    trials = Item("trials", "autotuning trials", purpose=Purpose.CONVOLUTION)
    for profile in subject.profiles:
        threads = by_thread(profile.launches, profile.outermost if level.operators else ())
        for launch in profile.launches:
            rest[launch.name][0] -= 1
            rest[launch.name][1] -= launch.duration_us
            if _is_layout(launch.name):
                by_name[launch.name].append(launch.duration_us)
            elif launch in owners:
                trials.total_us = (trials.total_us or 0) + launch.duration_us * owners[launch].trial
            elif operator := threads[launch.process, launch.thread].operator_at(launch.at_us):
                by_operator[operator].append(launch)
            else:
                by_name[launch.name].append(launch.duration_us)
    if trials.total_us:
        yield trials
    yield from _operators(by_operator, subject, level)
    for name, (calls, time) in rest.items():
        if calls > 0 or name in by_name:
            named = classify_kernel(name)
            item = _timed(
                Item(name, _short(name), _short(name), named.purpose, verdict=named.tensor_cores), by_name[name]
            )
            item.group = LAYOUT_KERNELS if named.role is KernelRole.LAYOUT else item.group
            if calls > 0:  # A table's total, or launches that a CUDA graph replayed.
                item.calls, item.total_us, item.samples = item.calls + int(calls), (item.total_us or 0) + time, []
            yield item


def _operators(calls: dict[Operator, list[Launch]], subject: Subject, level: Granularity) -> Iterator[Item]:
    groups: dict[tuple[str, str], list[list[Launch]]] = defaultdict(list)
    for operator, launches in calls.items():
        groups[_operator_key(operator, subject, level)].append(launches)
    for key, group in groups.items():
        times: Counter[str] = Counter()
        for launch in (launch for call in group for launch in call):
            times[launch.name] += launch.duration_us  # type: ignore[assignment]
        name = f"{key[0]} (bias, casts and copies)" if level.timed_operations and "conv" in key[0] else key[0]
        costliest = classify_kernel(times.most_common(1)[0][0])
        item = Item(key, f"{name} {key[1]}".strip(), name, costliest.purpose)
        item.facts = {"kernel": _joined(map(_short, times))}
        item.verdict = costliest.tensor_cores if costliest.role is KernelRole.MATH else Verdict.UNKNOWN
        yield _timed(item, [sum(launch.duration_us for launch in call) for call in group])


def _operator_key(operator: Operator, subject: Subject, level: Granularity) -> tuple[str, str]:
    """Its name without the word for who implements it, and the dims that set its cost."""
    name = _IMPLEMENTATION.sub("", operator.name)
    sizes = [each.dims for each in operator.arguments if each.dims and level.operator_shapes]
    batch = subject.shown_batch if level.across_batches else None
    return name, " ".join(_without_batch(each, batch) for each in sizes[: 3 if _PRODUCT.search(name) else 1])


def _without_batch(sizes: Dims, batch: int | None) -> str:
    return f"N×{dims(sizes[1:])}".rstrip("×") if sizes[0] == batch else dims(sizes)


def _layers(subject: Subject, engine: TensorRTEngine, level: Granularity) -> Iterator[Item]:
    operations = {op.name: op for op in subject.operations}
    for layer in {layer.name: layer for layer in engine.layers}.values():
        op, time = operations.get(layer.name), engine.times.get(layer.name) if level.basis == LAYERS else None
        if not (op or (time.mean_us if time else layer.type == "Reformat")):
            continue
        item = Item(layer.name, layer.name, REFORMATS if layer.is_reformat else None, classify_layer(layer).purpose, 1)
        item.total_us, item.median_us = time or (0.0 if level.basis == LAYERS else None, None)
        item.facts = _facts([op]) if op else {"precision": type_name(layer.x.dtype)} if layer.x else {}
        item.likenesses = _likenesses(layer, item.purpose)
        if op:
            item.verdict, item.is_expected = op.tensor_cores, not op.problem.is_thin
        yield item


def _likenesses(layer: Layer, purpose: Purpose) -> tuple[Hashable, ...]:
    """Its whole geometry, its shapes alone, and the first of its fused nodes, whatever module holds the model."""
    if layer.is_reformat:
        return (None,)
    sizes = (purpose, layer.x.dims[1:], layer.y.dims[1:]) if layer.x and layer.y else None
    problem = layer.problem
    node = layer.name.partition(" + ")[0]
    return problem and problem.w and (sizes, problem.w.dims, problem.stride), sizes, node, tuple(node.split("/")[-3:])


def _timed(item: Item, samples: list[float]) -> Item:
    item.calls, item.total_us, item.samples = len(samples), sum(samples), samples
    return item


def _joined(values: Iterable[object]) -> str:
    return ", ".join(sorted({str(value) for value in values if value not in (None, "")}))


def _short(kernel: str) -> str:
    """The function's own name; for a mere launcher, that of what it launches."""
    parts = split_name(kernel)
    function = parts.function.rpartition("::")[2]
    inner = (
        re.search(r"[A-Za-z]\w{15,}", parts.arguments)
        if re.fullmatch(r"(?i:kernel)\d?|device_kernel", function)
        else None
    )
    return inner[0] if inner else function or kernel


def _is_layout(kernel: str) -> bool:
    return classify_kernel(kernel).role is KernelRole.LAYOUT


def _is_math(kernel: str) -> bool:
    return classify_kernel(kernel).role is KernelRole.MATH
