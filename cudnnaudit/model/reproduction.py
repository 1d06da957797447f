"""What came of replaying a report's findings on a GPU."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from cudnnaudit.model.audit import Audit, Finding, Operation
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.names import Verdict, Word
from cudnnaudit.model.records import Version


class Outcome(Word):
    REPRODUCED = "reproduced"
    NOT_REPRODUCED = "not reproduced"
    NOT_REPLAYABLE = "not replayable"


class Fix(Word):
    """Labels of the remedies' fixes. Stored reports hold them, so they keep their spelling."""

    CUDNN = "cuDNN on"
    TENSOR_OP = "tensor-op math"
    TF32 = "TF32"
    FP16 = "FP16"
    BF16 = "BF16"
    ALIGNMENT = "aligned pointers"
    CHANNELS_LAST = "channels_last"
    PADDING = "padded channels"
    AUTOTUNING = "autotuning"


Fixes = tuple[str, ...]
"""The labels of fixes that are applied together. Empty for the convolution as it ran."""


@dataclass(frozen=True, slots=True)
class Machine:
    gpu: Gpu
    cudnn: Version | None
    torch: str
    driver: str | None = None
    uuid: str | None = None


@dataclass(frozen=True, slots=True)
class Timing:
    """Microseconds: the median, between its quartiles."""

    low: float
    median: float
    high: float


@dataclass(frozen=True, slots=True)
class ReplayMeasurement:
    """One variant of one convolution."""

    timing: Timing | None = None
    error: float | None = None
    """Relative to a higher-precision result, in the L2 norm."""
    tensor_cores: Verdict = Verdict.UNKNOWN
    failure: str | None = None


@dataclass(frozen=True, slots=True)
class Replay:
    """One of a finding's convolutions."""

    operation: Operation
    outcome: Outcome
    reason: str
    seen: Operation | None = None
    """As the replay's own log and kernels show it."""
    measurements: Mapping[Fixes, ReplayMeasurement] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Gain:
    """What some fixes do to all of a finding's timed convolutions, over the calls that the run made."""

    fixes: Fixes
    before: Timing
    after: Timing
    error: float | None
    """The largest."""
    on_tensor_cores: int
    """How many of the convolutions then are."""
    failures: tuple[str, ...]
    """One for each convolution that could not run so, and is counted as it was."""
    effect: str
    """`faster` or `slower` beyond noise, else `same`; `wrong` where the result is; `failed` where nothing ran."""

    @property
    def speedup(self) -> float:
        return self.before.median / self.after.median

    @property
    def saving_us(self) -> float:
        return self.before.median - self.after.median


@dataclass(frozen=True, slots=True)
class ReplayedFinding:
    finding: Finding
    outcome: Outcome
    reason: str
    differences: tuple[str, ...] = ()
    """Between the run and this machine."""
    replays: tuple[Replay, ...] = ()
    gains: tuple[Gain, ...] = ()
    """The first, with no fixes, is the convolutions as they ran."""
    recommended: Gain | None = None

    @property
    def rule(self) -> str:
        return self.finding.rule

    @property
    def timed(self) -> list[Replay]:
        return [replay for replay in self.replays if replay.measurements.get((), ReplayMeasurement()).timing]


@dataclass(frozen=True)
class Reproductions:
    audit: Audit
    machine: Machine
    findings: tuple[ReplayedFinding, ...]
    """In the audit's order."""
    warnings: tuple[str, ...] = ()
    """Why the timings may be unreliable."""
    notes: tuple[str, ...] = ()
