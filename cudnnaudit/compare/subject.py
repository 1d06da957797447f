"""One side of a comparison."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from cudnnaudit.compare import batch_size
from cudnnaudit.errors import UsageError
from cudnnaudit.model.audit import Operation, Run
from cudnnaudit.model.engines import Latency, TensorRTEngine
from cudnnaudit.model.profiles import Operator, Profile

# The kinds of time that can be a comparison's basis, as reports name them.
LAYERS = "layer time"
KERNELS = "kernel time"
OPERATORS = "operator time"
LATENCY = "GPU compute time"


@dataclass(frozen=True)
class Subject:
    name: str
    run: Run
    profiles: tuple[Profile, ...]
    given_steps: int | None = None
    given_batch: int | None = None

    @property
    def engine(self) -> TensorRTEngine | None:
        if len(self.run.engines) > 1:
            raise UsageError(f"{self.name}: it holds {len(self.run.engines)} TensorRT engines; give the files of one")
        return self.run.engines[0] if self.run.engines else None

    @cached_property
    def operators(self) -> list[Operator]:
        """The calls of every operator that no other encloses."""
        return [operator for profile in self.profiles for operator in profile.outermost]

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
        if any(kernel.time_us for profile in self.profiles for kernel in profile.kernels):
            bases.append(KERNELS)
        elif self.operators:
            bases.append(OPERATORS)
        if self.latency:
            bases.append(LATENCY)
        return bases

    @property
    def marked_steps(self) -> int:
        """How many steps the program marked for the profiler; 0 without marks."""
        return sum(profile.steps or 0 for profile in self.profiles)

    @property
    def latency(self) -> Latency | None:
        return self.engine.latency if self.engine else None

    @property
    def batch(self) -> int | None:
        return self.given_batch or self.shown_batch

    @cached_property
    def shown_batch(self) -> int | None:
        return self.engine.batch if self.engine else batch_size.shown_batch(self.operations, self.operators)
