"""One side of a comparison."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from cudnnaudit.compare import batch_size
from cudnnaudit.compare.marks import MarkedRun, narrow
from cudnnaudit.errors import UsageError
from cudnnaudit.evidence.run import assemble
from cudnnaudit.model.audit import Run
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.operations import Operation
from cudnnaudit.model.readings import Reading
from cudnnaudit.model.recorded.engines import Latency, TensorRTEngine
from cudnnaudit.model.recorded.profiles import Launch, Operator, Profile

# The kinds of time that can be a comparison's basis, as reports name them.
LAYERS = "layer time"
KERNELS = "kernel time"
OPERATORS = "operator time"
LATENCY = "GPU compute time"

_TRIFLING_BACKLOG = 0.02
"""Of the launches. So few kernels without an operator are taken for the end of an earlier step."""


@dataclass(frozen=True)
class ComparedRun:
    name: str
    run: Run
    profiles: tuple[Profile, ...]
    paths: tuple[str, ...]
    """Of the profiles."""
    given_steps: int | None = None
    given_batch: int | None = None
    marks_hold: bool = False
    """All its work lies within the steps that it marks."""
    may_be_cut: bool = False
    """Nothing shows that those steps are whole."""

    @classmethod
    def of(
        cls, name: str, readings: Sequence[Reading], gpu: Gpu | None, *, steps: int | None, batch: int | None
    ) -> ComparedRun:
        """`steps` counts all that the inputs hold, so with it none of that is left out."""
        marked = MarkedRun(list(readings)) if steps else narrow(readings)
        return cls(
            name,
            assemble(marked.readings, gpu),
            profiles=tuple(profile for reading in marked.readings for profile in reading.profiles),
            paths=tuple(reading.input.path for reading in marked.readings for _ in reading.profiles),
            given_steps=steps,
            given_batch=batch,
            marks_hold=marked.marks_hold,
            may_be_cut=marked.may_be_cut,
        )

    @property
    def engine(self) -> TensorRTEngine | None:
        if len(self.run.engines) > 1:
            raise UsageError(f"{self.name}: it holds {len(self.run.engines)} TensorRT engines; give the files of one")
        return self.run.engines[0] if self.run.engines else None

    @cached_property
    def operators(self) -> list[Operator]:
        """The calls of every operator that no other encloses."""
        return [operator for profile in self.profiles for operator in profile.outermost]

    def process_of(self, event: Launch | Operator) -> str:
        """Its name in a report. Empty in a run of one process."""
        return self._processes.get(event, "") if self._processes else ""

    @cached_property
    def _processes(self) -> dict[Launch | Operator, str]:
        # Ranks in containers share a process id, so the profile tells them apart.
        found: dict[tuple[int, int], list[Launch | Operator]] = defaultdict(list)
        for place, profile in enumerate(self.profiles):
            events: Sequence[Launch | Operator] = profile.launches or profile.outermost
            for event in events:
                found[place, event.process].append(event)
        if len(found) < 2:
            return {}
        spellings = (
            [self.profiles[place].rank.strip("[]") for place, _ in found],
            [os.path.basename(self.paths[place]) for place, _ in found],
            [f"process {process}" for _, process in found],
            [self.paths[place] for place, _ in found],
            [f"process {process} of profile {place + 1}" for place, process in found],
        )
        names = next(each for each in spellings if all(each) and len(set(each)) == len(each))
        return {event: name for name, own in zip(names, found.values(), strict=True) for event in own}

    @cached_property
    def lacks_launches(self) -> bool:
        """Whether many kernels were launched before a trace begins, so that no operator has them."""
        return any(_backlog(profile) > _TRIFLING_BACKLOG * len(profile.launches) for profile in self.profiles)

    @property
    def operations(self) -> list[Operation]:
        """Without autotuning trials."""
        return [op for op in self.run.operations if not op.trial]

    @property
    def bases(self) -> list[str]:
        """The kinds of time that it has, the most telling first."""
        bases = []
        if self.engine and self.engine.time_us:
            bases.append(LAYERS)
        if self.run.graph_time_us or any(kernel.time_us for profile in self.profiles for kernel in profile.kernels):
            bases.append(KERNELS)
        elif self.operators:
            bases.append(OPERATORS)
        if self.latency:
            bases.append(LATENCY)
        return bases

    @property
    def given_rank_steps(self) -> int | None:
        """Of all ranks together, as calls and marks count them."""
        return self.given_steps and self.given_steps * max(len(self.run.ranks), 1)

    @property
    def marked_steps(self) -> int:
        """How many steps the program marked for the profiler, or a server's kernels show; else 0."""
        served = (rank.steps.count for rank in self.run.ranks if rank.steps.is_serving and rank.steps.is_counted)
        return sum(profile.steps or 0 for profile in self.profiles) or sum(served)

    @property
    def latency(self) -> Latency | None:
        return self.engine.latency if self.engine else None

    @property
    def batch(self) -> int | None:
        return self.given_batch or self.shown_batch

    @cached_property
    def shown_batch(self) -> int | None:
        return self.engine.batch if self.engine else batch_size.shown_batch(self.operations, self.operators)


def _backlog(profile: Profile) -> int:
    """How many of the kernels that count ran before the first whose launch is known."""
    unlaunched = sum(kernel.calls for kernel in profile.kernels) - len(profile.launches) - profile.replayed
    leading = (takewhile(lambda each: each.launched_us is None, line.activities) for line in profile.timelines)
    return min(unlaunched, sum(each.work.is_kernel for activities in leading for each in activities))
