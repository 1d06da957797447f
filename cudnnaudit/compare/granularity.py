"""How finely some runs can be compared."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from cudnnaudit.compare.subject import KERNELS, Subject


@dataclass(frozen=True, slots=True)
class Granularity:
    """What every one of the runs can tell. What only some of them tell would look like a change."""

    basis: str | None
    """The most telling kind of time that they all have."""
    layers: bool
    """They are TensorRT engines."""
    layer_types: bool
    """They describe their layers, and do not only name them."""
    operations: bool
    """They show operations such as convolutions, and not only kernels."""
    own_operations: bool
    """They show those that never reached cuDNN too, as a log cannot."""
    timed_operations: bool
    """They tell which kernels each operation launched."""
    operation_shapes: bool
    operators: bool
    """They show the framework's operators."""
    operator_shapes: bool
    across_batches: bool
    """Their batch sizes differ, so the batch is left out of the shapes by which items are paired."""

    @property
    def by_layer(self) -> bool:
        """Whether the items are TensorRT layers, whose times are for one inference already."""
        return self.layers and self.basis != KERNELS

    @classmethod
    def of(cls, subjects: Sequence[Subject]) -> Granularity:
        shared_bases = [basis for basis in subjects[0].bases if all(basis in each.bases for each in subjects)]
        basis = shared_bases[0] if shared_bases else None
        problems = [op.problem for each in subjects for op in each.operations]
        batches = {each.batch for each in subjects if each.batch is not None}
        return cls(
            basis,
            layers=all(each.engine for each in subjects),
            layer_types=all(each.engine and any(layer.type for layer in each.engine.layers) for each in subjects),
            operations=all(each.operations for each in subjects),
            own_operations=all(each.profiles for each in subjects),
            timed_operations=basis == KERNELS and all(any(op.launches for op in each.operations) for each in subjects),
            operation_shapes=not any(problem.lacks_shapes for problem in problems),
            operators=all(each.operators for each in subjects),
            operator_shapes=all(any(operator.arguments for operator in each.operators) for each in subjects),
            across_batches=len(batches) > 1,
        )
