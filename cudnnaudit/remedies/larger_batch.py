"""Gives each launch more work. A step then takes about as long, and does more; so it has no estimate."""

from __future__ import annotations

from cudnnaudit.remedies.remedy import Remedy, any_gpu

LARGER_BATCH = Remedy(
    "larger-batch",
    "use a larger batch, where latency and training allow it",
    code=lambda _: {},
    is_supported=any_gpu,
    edit="double the batch size until a step takes clearly longer",
)
