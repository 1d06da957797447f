"""What a rule is, and the severity policy that all rules share."""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeVar

from cudnnaudit.model.audit import Finding, Operation, Run
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.names import Api, Purpose, Severity, Verdict
from cudnnaudit.model.wording import counted, listed, type_name

if TYPE_CHECKING:
    from cudnnaudit.model.engines import TensorRTEngine
    from cudnnaudit.model.kernels import Kernel

MINOR_SHARE = 0.01

K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True, slots=True)
class Cause:
    """What a rule found. It becomes a `Finding` once it has a severity and a cost."""

    message: str
    why: str
    fix: str
    operations: Sequence[Operation] = ()
    severity: Severity | None = None
    """Where it is not the rule's own."""
    input: int | None = None
    line: int | None = None
    kernels: Sequence[Kernel] = ()
    """Where they are not simply the operations' math kernels."""
    cost_us: float | None = None
    """Where it is not the time of the operations and of the kernels that belong to none."""
    is_ranked: bool = True

    def share(self, run: Run) -> float:
        """Its part of the convolutions' cost. What a trace does not cover is weighed by FLOPs."""
        timed = sum(op.gpu_time_us or 0 for op in self.operations)
        if self.cost_us is not None or (self.kernels and run.convolution_time_us):
            cost = timed + sum(kernel.unclaimed_us for kernel in self.kernels) if self.cost_us is None else self.cost_us
            return cost / (run.convolution_time_us or 1)
        return run.share(self.operations) if timed else run.flops_share(self.operations)


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    severity: Severity
    """The highest that it gives."""
    explanation: str
    find: Callable[[Run], Iterable[Cause]]
    lowered_for_cost: bool

    @property
    def summary(self) -> str:
        return self.explanation.partition("\n")[0]

    def findings(self, run: Run) -> list[Finding]:
        return [self._finding(run, cause) for cause in self.find(run)]

    def _finding(self, run: Run, cause: Cause) -> Finding:
        operations = sorted(cause.operations, key=lambda op: -run.costs.get(op.id, 0))
        ids = tuple(op.id for op in operations)
        math = run.math_kernels(operations) if cause.cost_us is None else ()
        kernels = tuple(dict.fromkeys(kernel.name for kernel in (*cause.kernels, *math)))
        severity = cause.severity or self.severity
        finding = Finding(self.name, severity, cause.message, cause.why, cause.fix, ids, kernels)
        has_cost = any(op.gpu_time_us or op.problem.flops for op in operations) or any(
            k.gpu_time_us for k in cause.kernels
        )
        if not (has_cost and cause.is_ranked):
            return replace(finding, input=cause.input, line=cause.line)
        share = cause.share(run)
        is_minor = self.lowered_for_cost and share < MINOR_SHARE
        return replace(finding, share=share, severity=Severity.NOTE if is_minor else finding.severity)


def rule(
    name: str, severity: Severity, *, lowered_for_cost: bool = True
) -> Callable[[Callable[[Run], Iterable[Cause]]], Rule]:
    """Makes a rule of a function. Its docstring is the explanation that `explain` and the docs show."""
    return lambda find: Rule(name, severity, inspect.getdoc(find) or "", find, lowered_for_cost)


def advisable(operations: Iterable[Operation]) -> list[Operation]:
    """Without trials, TensorRT's layers, and operations on a GPU that has no Tensor Cores to advise."""
    return [op for op in operations if not op.trial and op.plan.api is not Api.TENSORRT and has_tensor_cores(op.gpu)]


def layers(run: Run, engine: TensorRTEngine | None = None) -> list[Operation]:
    """The convolution layers of one TensorRT engine or of all, on a GPU with Tensor Cores."""
    found = (op for op in run.convolutions if op.plan.api is Api.TENSORRT and has_tensor_cores(op.gpu))
    return [op for op in found if engine is None or op.input == engine.input]


def low_precisions(run: Run, engine: TensorRTEngine) -> set[str]:
    """The types beside FP32 that an engine was built for."""
    used = {op.problem.operand_type or "unknown" for op in layers(run, engine)}
    return (used | engine.precisions) - {"float32", "unknown"}


def missed(run: Run) -> list[Operation]:
    """The convolutions that were expected on Tensor Cores and did not run there."""
    return [op for op in advisable(run.convolutions) if op.tensor_cores is Verdict.NO and not op.problem.is_thin]


def missed_kernels(run: Run, input_types: Collection[str]) -> list[Kernel]:
    """Dense convolution kernels without Tensor Cores that belong to no operation, and that no log accounts for."""
    logged = [op for op in run.convolutions if op.first_line]
    if logged and not run.refusals and all(op.plan.notes is not None for op in logged):
        return []
    return [
        kernel
        for kernel in run.kernels
        if kernel.unclaimed_calls
        and kernel.purpose is Purpose.CONVOLUTION
        and kernel.tensor_cores is Verdict.NO
        and kernel.classification.input_type in input_types
        and has_tensor_cores(run.inputs[kernel.input].gpu)
    ]


def has_tensor_cores(gpu: Gpu | None) -> bool:
    """A GPU that is not named gets the benefit of the doubt."""
    return gpu is None or gpu.has_tensor_cores


def grouped(operations: Iterable[Operation], key: Callable[[Operation], K]) -> Iterable[tuple[K, list[Operation]]]:
    groups: dict[K, list[Operation]] = defaultdict(list)
    for op in operations:
        groups[key(op)].append(op)
    return groups.items()


def subject(operations: Sequence[Operation]) -> str:
    """`3 FP16 convolutions`."""
    noun = "convolution" if operations[0].kind.is_convolution else "RNN operation"
    types = listed(type_name(op.problem.operand_type) for op in operations if op.dtype)
    return counted(
        len({(op.problem, op.plan.api is Api.TENSORRT and op.id) for op in operations}), f"{types} {noun}".strip()
    )
