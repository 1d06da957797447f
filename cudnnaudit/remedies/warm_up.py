"""Keeps first calls out of the profile. It makes no step faster."""

from __future__ import annotations

from cudnnaudit.model.names import PYTORCH
from cudnnaudit.remedies.remedy import ELSEWHERE, Remedy, any_gpu

WARM_UP = Remedy(
    "warm-up",
    "warm up first, then profile again",
    code=lambda _: {
        PYTORCH: "torch.profiler.schedule(wait=5, warmup=2, active=3, repeat=1)",
        ELSEWHERE: "start the capture after the first few steps",
    },
    is_supported=any_gpu,
)
