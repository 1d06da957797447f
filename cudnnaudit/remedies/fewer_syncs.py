"""Leaves results on the GPU, so that the host can run ahead of it."""

from __future__ import annotations

from cudnnaudit.model.names import PYTORCH
from cudnnaudit.remedies.remedy import ELSEWHERE, Remedy, any_gpu

FEWER_SYNCS = Remedy(
    "fewer-syncs",
    "keep results on the GPU, and read them back rarely",
    code=lambda _: {
        PYTORCH: "total += value.detach() in place of value.item(); torch.where in place of `if tensor`",
        ELSEWHERE: "gather results in GPU memory, and copy them once",
    },
    is_supported=any_gpu,
    step_after=lambda prospect: prospect.pace.step_us - prospect.pace.sync_us,
)
