"""The result of an audit: inputs, operations and findings."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from cudnnaudit.model.events import Failure, PlannedProblem
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.names import Evidence, Kind, Severity, Verdict
from cudnnaudit.model.plans import Plan
from cudnnaudit.model.problems import Problem
from cudnnaudit.model.records import Damage, Version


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

    @property
    def on_tensor_cores(self) -> bool:
        return self.tensor_cores in (Verdict.YES, Verdict.LIKELY)


@dataclass(frozen=True, slots=True)
class ErrorGroup:
    """The `E!` records of one input that share a function and root cause."""

    input: int
    first: Failure
    count: int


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


@dataclass(frozen=True)
class Run:
    """All that is known of the audited program: what the rules read."""

    inputs: tuple[Input, ...]
    operations: tuple[Operation, ...]
    errors: tuple[ErrorGroup, ...] = ()
    notes: tuple[str, ...] = ()
    """What limits the conclusions: an unknown GPU, damage."""

    @cached_property
    def convolutions(self) -> tuple[Operation, ...]:
        """Without autotuning trials."""
        return tuple(op for op in self.operations if op.kind.is_convolution and not op.trial)

    @property
    def is_empty(self) -> bool:
        return all(op.kind is Kind.OTHER for op in self.operations)

    @property
    def basis(self) -> str:
        return "flops"

    @cached_property
    def costs(self) -> Mapping[int, float]:
        """Each convolution's cost, by id. Failed calls cost nothing, unless nothing else ran."""
        ran = {op.id: op.problem.flops * (op.calls - op.failed_calls) for op in self.convolutions}
        return ran if any(ran.values()) else {op.id: op.problem.flops * op.calls for op in self.convolutions}

    @cached_property
    def _total_cost(self) -> float:
        return sum(self.costs.values())

    def share(self, operations: Iterable[Operation]) -> float:
        """The part of the convolutions' cost, from 0 to 1, that these operations have."""
        return sum(self.costs.get(op.id, 0) for op in operations) / (self._total_cost or 1)

    @property
    def shares(self) -> Mapping[Verdict, float]:
        return {v: self.share(op for op in self.convolutions if op.tensor_cores is v) for v in Verdict}


@dataclass(frozen=True)
class Audit(Run):
    """A run and its findings, most severe and costly first."""

    findings: tuple[Finding, ...] = ()

    def operations_of(self, finding: Finding) -> list[Operation]:
        return [self.operations[index] for index in finding.operations]

    def has_findings(self, at_least: Severity) -> bool:
        return any(finding.severity.rank >= at_least.rank for finding in self.findings)
