"""What one input holds, before it is joined with the others."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cudnnaudit.errors import InputError
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.operations import Observation
from cudnnaudit.model.recorded.events import Failure
from cudnnaudit.model.recorded.execution_times import ExecutionTimes
from cudnnaudit.model.recorded.records import Damage, Version

if TYPE_CHECKING:
    from cudnnaudit.model.problems import Problem
    from cudnnaudit.model.recorded.code import KernelCode
    from cudnnaudit.model.recorded.engines import TensorRTEngine
    from cudnnaudit.model.recorded.profiles import Profile

_RANK_IN_PATH = re.compile(r"rank[-_.]?(\d+)", re.I)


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
    """It lists only some of the run's kernels."""
    names_operators: bool = False
    """It tells which operator launched each kernel."""
    environment: tuple[tuple[str, str], ...] = ()
    """What it tells of versions, the OS and the build."""
    processes: tuple[tuple[int, str], ...] = ()
    """Each one's id, with the prefix of its lines or `[rankN]` where there is one."""
    error: str | None = None
    """Why it cannot be read."""
    cublas_version: Version | None = None
    repeats: str | None = None
    """The path of the input that holds all of its work too, and counts in its place."""
    graph_time_us: float = 0.0
    """Of the replays of CUDA graphs whose kernels it does not show."""
    has_untimed_graphs: bool = False
    """It shows that graphs were replayed, and not even for how long."""
    unlisted_us: float = 0.0
    """The GPU time of the rows that its table lacks, by the percentages of the others."""

    @property
    def rank_in_path(self) -> int | None:
        ranks = _RANK_IN_PATH.findall(self.path)
        return int(ranks[-1]) if ranks else None

    @property
    def is_code(self) -> bool:
        """A compiler wrote it, so it shows no run."""
        return self.format in ("ptx", "inductor-config")

    @property
    def hides_graphs(self) -> bool:
        """Much of the work ran in CUDA graphs whose kernels nsys did not record."""
        return self.is_partial and self.format == "nsys-sqlite"

    def raise_if_unreadable(self) -> None:
        if self.error:
            raise InputError(self.path, self.error)


@dataclass(frozen=True, slots=True)
class ErrorGroup:
    """The `E!` records of one input that share a function and root cause."""

    input: int
    first: Failure
    count: int
    operation: int | None = None
    """In a `Reading`: the position of the operation whose calls wrote them."""


@dataclass(frozen=True, slots=True)
class Reading:
    """The summary of one input."""

    input: Input
    operations: tuple[Observation, ...] = ()
    errors: tuple[ErrorGroup, ...] = ()
    times: ExecutionTimes = field(default_factory=ExecutionTimes)
    profiles: tuple[Profile, ...] = ()
    engine: TensorRTEngine | None = None
    notes: tuple[str, ...] = ()
    omissions: tuple[str, ...] = ()
    """Notes on the parts of the input that do not count."""
    searched: frozenset[Problem] = frozenset()
    """The problems whose candidates a Find call timed."""
    opens_process: bool = False
    """Its log begins as that of a new process does, so it continues no other."""
    checksum: int | None = None
    """Of a text's beginning."""
    code: tuple[KernelCode, ...] = ()
    chosen_code: frozenset[str] = frozenset()
    """The cache keys of the variants that an autotuner kept."""
