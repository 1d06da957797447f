from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

BY_HAND = "by hand"  # Two products round a softmax, without scaled_dot_product_attention.


@dataclass(frozen=True)
class AttentionCase:
    """One attention call and its settings. Dims are batch, heads, sequence and head size."""

    family = "attention"

    kind: str  # attention_fwd or attention_bwd
    dtype: str
    q: tuple[int, ...]
    k: tuple[int, ...]
    v: tuple[int, ...]
    strides: tuple[tuple[int, ...], ...]  # Of q, k and v.
    mask: tuple[int, ...] = ()
    mask_strides: tuple[int, ...] = ()
    mask_dtype: str = "bool"
    is_causal: bool = False
    dropout: float = 0.0
    tf32: bool = False
    backend: str | None = None  # flash, efficient, cudnn, math or BY_HAND. None leaves the choice to PyTorch.
    # Edits that are made in each call, and timed with it.
    adds_dims: bool = False
    makes_contiguous: bool = False
    repeats_heads: bool = False
    head_multiple: int = 1

    @property
    def traced_kind(self) -> str:
        return "matmul" if self.backend == BY_HAND else self.kind

    @property
    def is_grouped(self) -> bool:
        """Several heads of Q share one of K and V."""
        return min(len(self.q), len(self.k)) > 2 and self.q[-3] > self.k[-3]

    def edited(self, **changes: Any) -> AttentionCase:
        """After an edit PyTorch chooses anew, where it had fallen back."""
        return replace(self, backend=None if self.backend == "math" else self.backend, **changes)
