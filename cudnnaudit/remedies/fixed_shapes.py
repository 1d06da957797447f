"""Stops autotuning from starting again for every new input size."""

from __future__ import annotations

from cudnnaudit.model.names import PYTORCH
from cudnnaudit.remedies.remedy import (
    Remedy,
    any_gpu,
)

FIXED_SHAPES = Remedy(
    "fixed-shapes",
    "pad or bucket the inputs to a few sizes, or turn autotuning off",
    code=lambda _: {PYTORCH: "torch.backends.cudnn.benchmark = False"},
    is_in_use=lambda op: not op.tuned,
    is_supported=any_gpu,
)
