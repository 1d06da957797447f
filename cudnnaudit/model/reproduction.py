"""What came of replaying a report's findings on a GPU."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from cudnnaudit.model.advice import Advice
from cudnnaudit.model.audit import Audit, KernelTime
from cudnnaudit.model.delegation import Delegated
from cudnnaudit.model.findings import Finding
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.jobs import Collective
from cudnnaudit.model.kernels import Kernel
from cudnnaudit.model.names import Severity, Verdict, Word
from cudnnaudit.model.operations import Operation
from cudnnaudit.model.ranks import Rank
from cudnnaudit.model.readings import Input
from cudnnaudit.model.recorded.records import Version
from cudnnaudit.model.steps import Phase, Steps
from cudnnaudit.model.whole_loop import HostLine
from cudnnaudit.model.workload import Workload


class Outcome(Word):
    REPRODUCED = "reproduced"
    NOT_REPRODUCED = "not reproduced"
    NOT_REPLAYABLE = "not replayable"


Fixes = tuple[str, ...]
"""The labels of fixes that are applied together. Empty for the operation as it ran."""


@dataclass(frozen=True, slots=True)
class Machine:
    gpu: Gpu
    cudnn_version: Version | None
    torch_version: str
    driver: str | None = None
    uuid: str | None = None
    warnings: tuple[str, ...] = ()
    """Why its timings may be unreliable."""


@dataclass(frozen=True, slots=True)
class Timing:
    """Microseconds: the median, between its quartiles."""

    low: float
    median: float
    high: float


@dataclass(frozen=True, slots=True)
class ReplayMeasurement:
    """One variant of one operation."""

    time_us: Timing | None = None
    error: float | None = None
    """Relative to a higher-precision result, in the L2 norm."""
    tensor_cores: Verdict = Verdict.UNKNOWN
    failure: str | None = None
    fixes: Fixes = ()


@dataclass(frozen=True, slots=True)
class Replay:
    """One of a finding's operations."""

    operation: Operation
    outcome: Outcome
    reason: str
    seen: Operation | None = None
    """As the replay's own log and kernels show it."""
    measurements: Mapping[Fixes, ReplayMeasurement] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Gain:
    """What some fixes do to all of a finding's timed operations, over the calls that the run made."""

    fixes: Fixes
    before_us: Timing
    after_us: Timing
    error: float | None
    """The largest."""
    on_tensor_cores: int
    """How many of the operations then are."""
    failures: tuple[str, ...]
    """One for each operation that could not run so, and is counted as it was."""
    effect: str
    """`faster` or `slower` beyond noise, else `same`; `wrong` where the result is; `failed` where nothing ran."""

    @property
    def speedup(self) -> float:
        return self.before_us.median / self.after_us.median

    @property
    def saving_us(self) -> float:
        return self.before_us.median - self.after_us.median


@dataclass(frozen=True, slots=True)
class ReplayedFinding:
    finding: Finding
    outcome: Outcome
    reason: str
    differences: tuple[str, ...] = ()
    """Between the run and this machine."""
    replays: tuple[Replay, ...] = ()
    gains: tuple[Gain, ...] = ()
    """The first, with no fixes, is the operations as they ran."""
    recommended: Gain | None = None

    rule = Delegated[str]("finding")
    severity = Delegated[Severity]("finding")
    message = Delegated[str]("finding")
    fix = Delegated[str]("finding")
    operations = Delegated[tuple[int, ...]]("finding")
    kernels = Delegated[tuple[str, ...]]("finding")
    share = Delegated[float | None]("finding")
    work_share = Delegated[float | None]("finding")
    remedies = Delegated[tuple[str, ...]]("finding")
    follows_from = Delegated[int | None]("finding")
    input = Delegated[int | None]("finding")
    line = Delegated[int | None]("finding")
    known = Delegated[bool | None]("finding")

    @property
    def timed(self) -> list[Replay]:
        return [replay for replay in self.replays if replay.measurements.get((), ReplayMeasurement()).time_us]


@dataclass(frozen=True)
class Reproductions:
    audit: Audit
    machine: Machine
    findings: tuple[ReplayedFinding, ...]
    """In the audit's order."""
    notes: tuple[str, ...] = ()
    """What a replay cannot see."""

    schema_version = Delegated[int]("audit")
    inputs = Delegated[tuple[Input, ...]]("audit")
    summary = Delegated[Workload]("audit")
    work = Delegated[Workload]("audit")
    operations = Delegated[tuple[Operation, ...]]("audit")
    kernels = Delegated[tuple[Kernel, ...]]("audit")
    profile = Delegated[KernelTime | None]("audit")
    steps = Delegated[Steps | None]("audit")
    ranks = Delegated[tuple[Rank, ...]]("audit")
    collectives = Delegated[tuple[Collective, ...]]("audit")
    host_lines = Delegated[tuple[HostLine, ...]]("audit")
    phases = Delegated[tuple[Phase, ...]]("audit")
    prediction = Delegated[None]("audit")
    advice = Delegated[tuple[Advice, ...]]("audit")
