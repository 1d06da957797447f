"""Times cuDNN's plans for each shape, in place of trusting its heuristics."""

from __future__ import annotations

from dataclasses import replace

from cudnnaudit.families.convolution.case import ConvolutionCase
from cudnnaudit.model.names import CONVOLUTION, PYTORCH, Fix
from cudnnaudit.remedies.remedy import (
    FixRole,
    Remedy,
    ReplayFix,
    any_gpu,
)


def _tuned(case: ConvolutionCase) -> ConvolutionCase:
    return replace(case, autotune=True) if case.cudnn else case


AUTOTUNE = Remedy(
    "autotune",
    "let autotuning pick the plan",
    code=lambda _: {PYTORCH: "torch.backends.cudnn.benchmark = True"},
    is_in_use=lambda op: op.tuned,
    is_supported=any_gpu,
    fixes=(ReplayFix(Fix.AUTOTUNING, CONVOLUTION, FixRole.TUNING, _tuned, any_gpu),),
)
