"""Builds or times a TensorRT engine again. The options depend on the finding, whose fix names them."""

from __future__ import annotations

from cudnnaudit.remedies.remedy import Remedy, any_gpu

REBUILD_ENGINE = Remedy(
    "rebuild-engine",
    "rebuild the engine",
    code=lambda _: {},
    is_in_use=lambda _: False,
    is_supported=any_gpu,
)
