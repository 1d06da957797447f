"""Computes attention in one kernel, which keeps the scores out of memory."""

from __future__ import annotations

from cudnnaudit.families.attention.problem import MATH
from cudnnaudit.model.names import PYTORCH
from cudnnaudit.remedies.remedy import Remedy

FUSED_ATTENTION = Remedy(
    "fused-attention",
    "use fused attention",
    code=lambda _: {PYTORCH: "F.scaled_dot_product_attention(q, k, v)"},
    is_in_use=lambda op: op.backend not in (None, MATH),
)
