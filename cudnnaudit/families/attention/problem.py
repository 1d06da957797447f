"""An attention call's sizes, and what follows from them."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from math import prod

from cudnnaudit.model.names import ATTENTION, Kind, Purpose
from cudnnaudit.model.problems import MOST_WORK, Dims, Problem, Tensor
from cudnnaudit.model.wording import dims

FLASH, EFFICIENT, CUDNN, MATH = "flash", "efficient", "cudnn", "math"
"""The back ends of PyTorch's `scaled_dot_product_attention`."""
_BACKWARD_COST = 2.5
"""Five products against the forward pass's two: the scores once more, and four gradients."""


@dataclass(frozen=True)
class Attention(Problem):
    """x is Q, as batch, heads, queries and head size; w is K, and y the result.

    A cuDNN graph may give K transposed. cuDNN's legacy multi-head attention has other dims, and no `keys`.
    """

    family = ATTENTION
    noun = "attention operation"
    purpose = Purpose.ATTENTION

    keys: int = field(default=0, kw_only=True)
    """The length of K's sequence; 0 where it is not known."""
    v: Tensor | None = field(default=None, kw_only=True)
    mask: Tensor | None = field(default=None, kw_only=True)
    is_causal: bool = field(default=False, kw_only=True)
    has_dropout: bool = field(default=False, kw_only=True)

    @property
    def flops(self) -> int:
        """Of its matrix products, without the scores that a causal mask makes needless."""
        if not (self.keys and self.x and len(self.x.dims) > 1):
            return 0
        *outer, queries, head = self.x.dims
        scores = queries * self.keys
        if self.is_causal:
            side = min(queries, self.keys)
            scores = side * (side + 1) // 2 + (queries - side) * side
        value_head = self.v.dims[-1] if self.v else head
        forward = min(2 * prod(outer) * scores * (head + value_head), MOST_WORK)
        return forward if self.kind is Kind.ATTENTION_FWD else int(_BACKWARD_COST * forward)

    @property
    def bytes(self) -> int:
        """Q, K, V and the result; the backward pass moves their gradients too."""
        operands = (self.x, self.w, self.v or self.w, self.y)
        forward = min(sum(tensor.bytes for tensor in operands if tensor), MOST_WORK)
        return forward if self.kind is Kind.ATTENTION_FWD else 2 * forward

    @property
    def lacks_shapes(self) -> bool:
        return self.x is None or not self.x.dims

    @property
    def samples(self) -> int | None:
        """With fewer dims than four, the batch and the heads may be one."""
        return self.x.dims[0] if self.keys and self.x and len(self.x.dims) == 4 else None

    def _shape_parts(self) -> list[str]:
        """`16×12×512×64  causal`, with K only where it differs from Q."""
        if not (self.x and self.w and self.keys):
            return super()._shape_parts()
        is_like_q = self.w.dims[:-2] == self.x.dims[:-2] and self.keys == self.x.dims[-2]
        return [
            dims(self.x.dims),
            "" if is_like_q else f"keys {dims(self.w.dims)}",
            "causal" if self.is_causal else "",
            "masked" if self.mask else "",
        ]

    def likeness(self, *, any_batch: bool = False) -> Hashable:
        return super().likeness(any_batch=any_batch), self.keys

    @property
    def layer(self) -> tuple[Dims, str]:
        """The heads and their size."""
        if not (self.keys and self.x):
            return super().layer
        return (*self.x.dims[-3:-2], self.x.dims[-1]), ""
