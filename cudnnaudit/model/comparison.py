"""How runs differ. Times are microseconds for one step."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

from cudnnaudit.model.delegation import Delegated
from cudnnaudit.model.names import Word
from cudnnaudit.model.readings import Input
from cudnnaudit.model.schema import SCHEMA_VERSION
from cudnnaudit.model.wording import duration

MAX_SLOWDOWN = 0.1
MAX_STEP_SLOWDOWN = 1.0
"""Host time is noisy, so by default a step must take twice as long."""
_LEVEL_STEP = 0.05
"""A step whose elapsed time changes by less has stayed as it was."""
_LEAST_SHARED_CHANGE = 0.01
"""Parts of a smaller change of the total would be huge, and mean nothing."""


class Pattern(Word):
    NO_CHANGE = "no change"
    ALL_SLOWER = "everything slower alike"
    FEW_SLOWER = "a few operations slower"
    MANY_SLOWER = "many operations slower"
    OUTLIERS = "a few unstable outliers"
    ALL_FASTER = "everything faster alike"
    FEW_FASTER = "a few operations faster"
    MANY_FASTER = "many operations faster"
    OFFSETTING = "changes that offset each other"
    WITHOUT_TIMES = "changed plans"
    NOTHING = "nothing to compare"
    TOTAL_ONLY = "only the total is known"
    SLOWER_BETWEEN = "slower between kernels"
    FASTER_BETWEEN = "faster between kernels"

    @property
    def is_level(self) -> bool:
        """The total stays within its noise."""
        return self in (Pattern.NO_CHANGE, Pattern.OFFSETTING, Pattern.WITHOUT_TIMES)


class StepPart(Word):
    """What a step's elapsed time is spent on: kernels, or one of the things that the GPU waits for."""

    KERNELS = "kernels"
    LAUNCHES = "launches"
    LOADER = "loader"
    COPIES = "copies"
    """On the GPU and on the host."""
    SYNCS = "syncs"
    SET_UP = "set-up"
    HOST = "host"
    QUEUED = "queued"
    COMMUNICATION = "communication"
    """As far as no compute hides it."""

    @property
    def noun(self) -> str:
        return _PART_NOUNS.get(self, str(self))


_PART_NOUNS = {
    StepPart.LOADER: "the loader",
    StepPart.SYNCS: "synchronisations",
    StepPart.HOST: "other host work",
    StepPart.QUEUED: "gaps before queued work",
    StepPart.COMMUNICATION: "exposed communication",
}


class Difference(NamedTuple):
    key: str
    before: str
    after: str


@dataclass(frozen=True, slots=True)
class Change:
    name: str
    before_us: float | None
    after_us: float | None
    """0 where it did not run; None without times."""
    status: str
    """`slower`, `faster`, `unstable`, `appeared`, `vanished`, or `changed` where only its plan did."""
    differences: tuple[Difference, ...] = ()
    lost_tensor_cores: bool = False
    certain: bool = True
    """False where there are too few calls to tell it from noise."""
    parts: tuple[Change, ...] = ()
    """Of a group, such as one operator at all its shapes: those that changed."""
    share: float | None = None
    """Its part in the total change; negative where it works against that. None where the total stays put."""

    @property
    def delta_us(self) -> float:
        return (self.after_us or 0) - (self.before_us or 0)


@dataclass(frozen=True, slots=True)
class StepPartChange:
    name: StepPart
    before_us: float
    after_us: float

    @property
    def delta_us(self) -> float:
        return self.after_us - self.before_us


@dataclass(frozen=True, slots=True)
class StepChange:
    """The elapsed time of a step in both runs."""

    before_us: float
    after_us: float
    before_gpu_busy: float
    after_gpu_busy: float
    is_untraced: bool
    """The times were measured without the profiler, and the traces' gaps are fitted to them."""
    cause: StepPart | None
    """The part that changed the step most. None within the noise, and for host time that is in doubt."""
    parts: tuple[StepPartChange, ...]
    """They add up to the step. The largest change comes first."""
    doubts: tuple[str, ...] = ()
    """Why the runs say nothing of host time."""

    @property
    def explanation(self) -> str | None:
        if self.cause is None:
            return None
        delta_us = next(part.delta_us for part in self.parts if part.name is self.cause)
        if delta_us > 0:
            return f"the time went to {self.cause.noun} ({duration(delta_us)} more a step)"
        return f"the gain came from {self.cause.noun} ({duration(-delta_us)} less a step)"


class RankTimes(NamedTuple):
    """One step of a rank, under the profiler."""

    time_us: float
    compute_us: float
    exposed_communication_us: float
    idle_us: float
    wait_us: float | None


class RankChange(NamedTuple):
    rank: int
    before: RankTimes
    after: RankTimes


class PhaseChange(NamedTuple):
    """One step of a phase that both runs have."""

    name: str
    before_us: float
    after_us: float


@dataclass(frozen=True, slots=True)
class Side:
    """One of the runs that are compared."""

    name: str
    inputs: tuple[Input, ...]
    steps: int
    time_us: float | None
    batch: int | None = None

    @property
    def items_per_second(self) -> float | None:
        return self.batch / self.time_us * 1e6 if self.batch and self.time_us else None


@dataclass(frozen=True)
class Comparison:
    schema_version: ClassVar[int] = SCHEMA_VERSION
    before: Side
    after: Side
    basis: str | None
    """What the times are: `kernel time`, `layer time`, `operator time` (CPU) or `GPU compute time`."""
    pattern: Pattern
    explanation: str
    environment: tuple[Difference, ...] = ()
    """The one to hold fixed first comes first."""
    changes: tuple[Change, ...] = ()
    """The largest first."""
    purposes: tuple[Change, ...] = ()
    """The whole time, by kind of work."""
    notes: tuple[str, ...] = ()
    compared: int = 0
    """How many things there were to compare."""
    step: StepChange | None = None
    ranks: tuple[RankChange, ...] = ()
    """Of two jobs: the ranks that both have."""
    phases: tuple[PhaseChange, ...] = ()
    """Where a run has several."""

    def __post_init__(self) -> None:
        # A change is made before the totals are known, so it learns its share here.
        object.__setattr__(self, "changes", self._with_shares(self.changes))
        object.__setattr__(self, "purposes", self._with_shares(self.purposes))

    def _with_shares(self, changes: tuple[Change, ...]) -> tuple[Change, ...]:
        return tuple(map(self._with_share, changes))

    def _with_share(self, change: Change) -> Change:
        share = self._share(change)
        if share == change.share and not change.parts:
            return change
        return replace(change, share=share, parts=self._with_shares(change.parts))

    @property
    def total_ratio(self) -> float | None:
        """After over before. None without times."""
        before, after = self.before.time_us, self.after.time_us
        return after / before if before and after else None

    @property
    def step_ratio(self) -> float | None:
        """After over before, of a step's elapsed time. None without timelines whose steps can be counted."""
        return self.step.after_us / self.step.before_us if self.step else None

    @property
    def lost_tensor_cores(self) -> list[Change]:
        return [change for change in self.changes if change.lost_tensor_cores]

    def is_slower(self, max_slowdown: float) -> bool:
        return (self.total_ratio or 0) > 1 + max_slowdown

    @property
    def is_total_hidden(self) -> bool:
        """Whether a step's elapsed time can be trusted, and did not follow the total: the gaps took up the change."""
        if self.step is None or self.step.doubts or self.step.cause is StepPart.KERNELS or self.total_ratio is None:
            return False
        step_ratio = self.step.after_us / self.step.before_us
        return step_ratio <= 1 + _LEVEL_STEP if self.total_ratio > 1 else step_ratio >= 1 - _LEVEL_STEP

    def is_step_slower(self, max_step_slowdown: float = MAX_STEP_SLOWDOWN) -> bool:
        """Never where host time is in doubt."""
        if self.step is None or self.step.doubts:
            return False
        return self.step.after_us > (1 + max_step_slowdown) * self.step.before_us

    def _share(self, change: Change) -> float | None:
        if self.total_ratio is None or abs(self.total_ratio - 1) < _LEAST_SHARED_CHANGE:
            return None
        return change.delta_us / ((self.after.time_us or 0) - (self.before.time_us or 0))


@dataclass(frozen=True, slots=True)
class Regression:
    """A batch size with less throughput than a smaller one. The comparison's times are for one item."""

    run: Side
    against: Side
    """The best run at a smaller batch size. The JSON gives its `batch`."""
    comparison: Comparison

    batch = Delegated[int | None]("run")
    pattern = Delegated[Pattern]("comparison")
    explanation = Delegated[str]("comparison")
    changes = Delegated[tuple[Change, ...]]("comparison")

    @property
    def fall(self) -> float:
        """The part of the throughput that is lost, from 0 to 1."""
        return 1 - (self.run.items_per_second or 0) / (self.against.items_per_second or 1)


@dataclass(frozen=True)
class Series:
    schema_version: ClassVar[int] = SCHEMA_VERSION
    runs: tuple[Side, ...]
    """By batch size."""
    basis: str
    regressions: tuple[Regression, ...] = ()
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    """The notes that say why the runs may not be what they are given as."""

    @property
    def largest_fall(self) -> float:
        """The most throughput that a size loses to a smaller one, from 0 to 1, within the noise or not."""
        rates = [run.items_per_second or 0 for run in self.runs]
        return max(1 - rate / (max(rates[: place + 1]) or 1) for place, rate in enumerate(rates))

    @property
    def best(self) -> Side:
        return max(self.runs, key=lambda run: run.items_per_second or 0)

    @property
    def best_batch(self) -> int | None:
        return self.best.batch
