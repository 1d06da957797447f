"""The result of an audit: inputs, operations and findings."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from cudnnaudit.errors import InputError
from cudnnaudit.model.events import Failure, PlannedProblem
from cudnnaudit.model.execution_times import ExecutionTimes
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.names import Evidence, KernelRole, Kind, Purpose, Severity, Verdict
from cudnnaudit.model.plans import Plan
from cudnnaudit.model.problems import Problem
from cudnnaudit.model.records import Call, Damage, Version

if TYPE_CHECKING:
    from cudnnaudit.model.engines import TensorRTEngine
    from cudnnaudit.model.kernels import Kernel
    from cudnnaudit.model.profiles import Launch, Profile


@dataclass(frozen=True, slots=True)
class Input:
    path: str
    format: str
    cudnn_version: Version | None = None
    gpu: Gpu | None = None
    records: int = 0
    damaged: int = 0
    damage: tuple[Damage, ...] = ()
    """The first of the `damaged` places."""
    warnings: int = 0
    """`W!` records: routine, so counted and not reported."""
    kernels: int = 0
    """Kernel launches."""
    is_partial: bool = False
    """Its table lists only some of the run's kernels."""
    names_operators: bool = False
    """It tells which operator launched each kernel."""
    environment: tuple[tuple[str, str], ...] = ()
    """What it tells of versions, the OS and the build."""
    processes: tuple[tuple[int, str], ...] = ()
    """Each one's id, with the prefix of its lines or `[rankN]` where there is one."""
    error: str | None = None
    """Why it cannot be read."""

    def raise_if_unreadable(self) -> None:
        if self.error:
            raise InputError(self.path, self.error)


@dataclass(frozen=True, slots=True)
class Operation(PlannedProblem):
    """Every execution of one problem by one plan."""

    id: int
    problem: Problem
    plan: Plan
    input: int
    first_line: int | None
    calls: int
    failed_calls: int = 0
    name: str | None = None
    version: Version | None = None
    gpu: Gpu | None = None
    processes: frozenset[tuple[int, int]] = frozenset()
    """Where it ran outside autotuning: pairs of input and process id."""
    trial: bool = False
    tuned: bool = False
    """It ran as part of autotuning, and did not lose."""
    tensor_math_asked: bool = False
    """The caller asked for tensor-op math on this problem, whatever the plan then used."""
    framework: str | None = None
    workspace: int | None = None
    alignment: int | None = None
    tensor_cores: Verdict = Verdict.UNKNOWN
    evidence: Evidence = Evidence.NONE
    reason: str = ""
    kernels: tuple[str, ...] = ()
    gpu_time_us: float | None = None
    """The sum over `timed_calls`."""
    timed_calls: int = 0
    launches: tuple[tuple[Launch, ...], ...] = field(default=(), repr=False, compare=False)
    """Of each timed call."""
    record: Call | None = field(default=None, repr=False, compare=False)
    """Of its first execution."""
    layout_us: float = 0.0
    is_transposed: bool = False
    seen: frozenset[tuple[Verdict, Evidence]] = frozenset()
    """What the kernels of its traced calls said."""
    tf32_allowed: bool | None = None
    """The framework's switch, where a trace shows it."""

    @property
    def call_time_us(self) -> float:
        """The mean GPU time of a timed call; 0 without one."""
        return self.gpu_time_us / self.timed_calls if self.gpu_time_us else 0

    @property
    def tflops(self) -> float | None:
        """Achieved TFLOP/s, the time of its helper kernels included."""
        return self.problem.flops * self.timed_calls / self.gpu_time_us / 1e6 or None if self.gpu_time_us else None

    @property
    def on_tensor_cores(self) -> bool:
        return self.tensor_cores.is_on


@dataclass(frozen=True, slots=True)
class ErrorGroup:
    """The `E!` records of one input that share a function and root cause."""

    input: int
    first: Failure
    count: int


@dataclass(frozen=True, slots=True)
class Reading:
    """The summary of one input."""

    input: Input
    operations: tuple[Operation, ...] = ()
    errors: tuple[ErrorGroup, ...] = ()
    times: ExecutionTimes = field(default_factory=ExecutionTimes)
    profiles: tuple[Profile, ...] = ()
    engine: TensorRTEngine | None = None
    notes: tuple[str, ...] = ()
    omissions: tuple[str, ...] = ()
    """Notes on the parts of the input that do not count."""


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    severity: Severity
    message: str
    why: str
    fix: str
    operations: tuple[int, ...] = ()
    kernels: tuple[str, ...] = ()
    share: float | None = None
    """The part of the convolutions' cost that it concerns."""
    input: int | None = None
    line: int | None = None
    """With `input`, the place of a finding that has no operations."""
    is_known: bool | None = None
    """Whether the baseline holds it; None without one."""


@dataclass(frozen=True)
class Run:
    """All that is known of the audited program: what the rules read."""

    inputs: tuple[Input, ...]
    operations: tuple[Operation, ...]
    errors: tuple[ErrorGroup, ...] = ()
    notes: tuple[str, ...] = ()
    """What limits the conclusions: an unknown GPU, damage."""
    kernels: tuple[Kernel, ...] = ()
    refusals: tuple[str, ...] = ()
    """The notes that say why a profile is not paired with the log."""
    engines: tuple[TensorRTEngine, ...] = ()
    omissions: tuple[str, ...] = ()
    """The notes that say which parts of the inputs do not count."""

    @cached_property
    def convolutions(self) -> tuple[Operation, ...]:
        """Without autotuning trials."""
        return tuple(op for op in self.operations if op.kind.is_convolution and not op.trial)

    @property
    def unreadable(self) -> list[Input]:
        return [source for source in self.inputs if source.error]

    @property
    def is_empty(self) -> bool:
        return not self.kernels and all(op.kind is Kind.OTHER for op in self.operations)

    @cached_property
    def basis(self) -> str:
        has_times = any(op.gpu_time_us for op in self.convolutions) if self.convolutions else self.gpu_time_us
        return "time" if has_times else "flops"

    @cached_property
    def costs(self) -> Mapping[int, float]:
        """Each convolution's GPU time or FLOPs, by id."""
        return {op.id: op.gpu_time_us or 0 for op in self.convolutions} if self.basis == "time" else self._flops

    @cached_property
    def _flops(self) -> Mapping[int, float]:
        """Failed calls cost nothing, unless nothing else ran."""
        ran = {op.id: op.problem.flops * (op.calls - op.failed_calls) for op in self.convolutions}
        return ran if any(ran.values()) else {op.id: op.problem.flops * op.calls for op in self.convolutions}

    @cached_property
    def _totals(self) -> tuple[float, float]:
        return sum(self.costs.values()) or 1, sum(self._flops.values()) or 1

    def share(self, operations: Iterable[Operation]) -> float:
        """The part of the convolutions' cost, from 0 to 1, that these operations have."""
        return sum(self.costs.get(op.id, 0) for op in operations) / self._totals[0]

    def flops_share(self, operations: Iterable[Operation]) -> float:
        return sum(self._flops.get(op.id, 0) for op in operations) / self._totals[1]

    @property
    def shares(self) -> Mapping[Verdict, float]:
        """By verdict. A profile that shows no operations gives those of its convolution kernels."""
        if self.convolutions:
            return {v: self.share(op for op in self.convolutions if op.tensor_cores is v) for v in Verdict}
        return _time_by_verdict([kernel for kernel in self.kernels if kernel.purpose.is_convolution])

    @property
    def math_shares(self) -> Mapping[Verdict, float]:
        """The time of all math kernels, matrix products and attention included, by verdict."""
        return _time_by_verdict([kernel for kernel in self.kernels if kernel.role is KernelRole.MATH])

    @cached_property
    def gpu_time_us(self) -> float:
        return sum(kernel.gpu_time_us or 0 for kernel in self.kernels)

    @property
    def role_shares(self) -> Mapping[KernelRole, float]:
        times = {role: sum(k.gpu_time_us or 0 for k in self.kernels if k.role is role) for role in KernelRole}
        return {role: time / (self.gpu_time_us or 1) for role, time in times.items()}

    def serves_convolutions(self, kernel: Kernel) -> bool:
        """Whether launches that belong to no operation are a convolution's all the same."""
        is_helper = kernel.role is KernelRole.LAYOUT or kernel.purpose is Purpose.HELPER
        return kernel.purpose.is_convolution or (is_helper and self._has_loose_convolutions)

    @cached_property
    def _has_loose_convolutions(self) -> bool:
        return any(kernel.purpose.is_convolution and kernel.unclaimed_calls for kernel in self.kernels)

    @cached_property
    def convolution_time_us(self) -> float:
        loose = sum(kernel.unclaimed_us for kernel in self.kernels if self.serves_convolutions(kernel))
        return loose + sum(op.gpu_time_us or 0 for op in self.convolutions)

    def math_kernels(self, operations: Iterable[Operation]) -> list[Kernel]:
        names = {name for op in operations for name in op.kernels}
        return [kernel for kernel in self.kernels if kernel.name in names and kernel.role is KernelRole.MATH]


def _time_by_verdict(kernels: Sequence[Kernel]) -> dict[Verdict, float]:
    total = sum(kernel.gpu_time_us or 0 for kernel in kernels) or 1
    return {v: sum(k.gpu_time_us or 0 for k in kernels if k.tensor_cores is v) / total for v in Verdict}


@dataclass(frozen=True)
class Audit(Run):
    """A run and its findings, most severe and costly first."""

    findings: tuple[Finding, ...] = ()

    def operations_of(self, finding: Finding) -> list[Operation]:
        return [self.operations[index] for index in finding.operations]

    @cached_property
    def findings_by_operation(self) -> Mapping[int, list[Finding]]:
        found: dict[int, list[Finding]] = {op.id: [] for op in self.operations}
        for finding in self.findings:
            for index in finding.operations:
                found[index].append(finding)
        return found

    def has_findings(self, at_least: Severity) -> bool:
        return any(finding.severity.rank >= at_least.rank and not finding.is_known for finding in self.findings)
