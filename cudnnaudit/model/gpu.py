"""A GPU, as far as verdicts depend on it."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Gpu:
    name: str
    capability: tuple[int, int]
    has_tensor_cores: bool

    @property
    def has_tf32(self) -> bool:
        """Ampere brought TF32, BF16 and FP64 to Tensor Cores."""
        return self.has_tensor_cores and self.capability >= (8, 0)

    @property
    def is_volta(self) -> bool:
        return self.capability in ((7, 0), (7, 2))
