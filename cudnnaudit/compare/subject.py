"""One side of a comparison, and how finely it can be compared."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from cudnnaudit.errors import UsageError
from cudnnaudit.model.audit import Operation, Run
from cudnnaudit.model.engines import Latency, TensorRTEngine
from cudnnaudit.model.profiles import Operator, Profile

KERNELS, LAYERS, OPERATORS, LATENCY = "kernel time", "layer time", "operator time", "GPU compute time"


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
        return next(iter(self.run.engines), None)

    @cached_property
    def operators(self) -> list[Operator]:
        return [operator for profile in self.profiles for operator in profile.outermost]

    @property
    def operations(self) -> list[Operation]:
        return [op for op in self.run.operations if not op.trial]

    @property
    def bases(self) -> list[str]:
        """The kinds of time that it has, the most telling first."""
        engine, has_kernels = self.engine, any(kernel.time_us for p in self.profiles for kernel in p.kernels)
        held = {
            LAYERS: engine and engine.time_us,
            KERNELS: has_kernels,
            OPERATORS: self.operators and not has_kernels,
            LATENCY: self.latency,
        }
        return [basis for basis, has_it in held.items() if has_it]

    @property
    def marked_steps(self) -> int:
        return sum(profile.steps or 0 for profile in self.profiles)

    @property
    def latency(self) -> Latency | None:
        return self.engine.latency if self.engine else None

    @property
    def batch(self) -> int | None:
        return self.given_batch or self.shown_batch

    @cached_property
    def shown_batch(self) -> int | None:
        """That of most convolutions; without any, the first dim of most operators' input."""
        if self.engine:
            return self.engine.batch
        sizes = Counter(op.x.dims[0] for op in self.run.convolutions if op.x and op.x.dims)
        sizes = sizes or Counter(
            dims[0] for op in self.operators if op.arguments and len(dims := op.arguments[0].dims) > 1
        )
        return sizes.most_common(1)[0][0] if sizes else None


class Granularity(NamedTuple):
    """What all the runs of a comparison can tell."""

    basis: str | None
    layers: bool
    layer_types: bool
    operations: bool
    """They show convolutions, and not only kernels."""
    own_operations: bool
    """They show those that never reached cuDNN too, as a log cannot."""
    timed_operations: bool
    operation_shapes: bool
    operators: bool
    operator_shapes: bool
    across_batches: bool

    @classmethod
    def of(cls, subjects: Sequence[Subject]) -> Granularity:
        basis = next((basis for basis in subjects[0].bases if all(basis in each.bases for each in subjects)), None)
        return cls(
            basis,
            layers=all(each.engine for each in subjects),
            layer_types=all(each.engine and any(layer.type for layer in each.engine.layers) for each in subjects),
            own_operations=all(each.profiles for each in subjects),
            operations=all(each.operations for each in subjects),
            timed_operations=basis == KERNELS and all(any(op.launches for op in each.operations) for each in subjects),
            operation_shapes=all(op.w for each in subjects for op in each.run.convolutions),
            operators=all(each.operators for each in subjects),
            operator_shapes=all(any(operator.arguments for operator in each.operators) for each in subjects),
            across_batches=len({each.batch for each in subjects} - {None}) > 1,
        )
