"""The registry of remedies: one to a file. Rules point to them, and `reproduce` measures them."""

from __future__ import annotations

from cudnnaudit.remedies.align_pointers import ALIGN_POINTERS
from cudnnaudit.remedies.autotune import AUTOTUNE
from cudnnaudit.remedies.channels_last import CHANNELS_LAST
from cudnnaudit.remedies.enable_cudnn import ENABLE_CUDNN
from cudnnaudit.remedies.fixed_shapes import FIXED_SHAPES
from cudnnaudit.remedies.fused_attention import FUSED_ATTENTION
from cudnnaudit.remedies.mixed_precision import MIXED_PRECISION
from cudnnaudit.remedies.pad import PAD
from cudnnaudit.remedies.rebuild_engine import REBUILD_ENGINE
from cudnnaudit.remedies.remedy import Remedy
from cudnnaudit.remedies.tensor_op_math import TENSOR_OP_MATH
from cudnnaudit.remedies.tf32 import TF32
from cudnnaudit.remedies.upgrade_cudnn import UPGRADE_CUDNN

# A replay applies them in this order.
REMEDIES: dict[str, Remedy] = {
    remedy.name: remedy
    for remedy in (
        ENABLE_CUDNN,
        TENSOR_OP_MATH,
        TF32,
        MIXED_PRECISION,
        ALIGN_POINTERS,
        CHANNELS_LAST,
        PAD,
        FUSED_ATTENTION,
        AUTOTUNE,
        FIXED_SHAPES,
        UPGRADE_CUDNN,
        REBUILD_ENGINE,
    )
}

__all__ = ["REMEDIES", "Remedy"]
