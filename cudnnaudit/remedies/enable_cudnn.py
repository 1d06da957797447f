"""Lets PyTorch give convolutions to cuDNN, in place of its own slow fallback."""

from __future__ import annotations

from dataclasses import replace

from cudnnaudit.families.convolution.case import ConvolutionCase
from cudnnaudit.model.names import CONVOLUTION, PYTORCH, Api, Fix
from cudnnaudit.remedies.remedy import (
    FixRole,
    Remedy,
    ReplayFix,
    any_gpu,
)


def _switched_on(case: ConvolutionCase) -> ConvolutionCase:
    return replace(case, cudnn=True)


ENABLE_CUDNN = Remedy(
    "enable-cudnn",
    "switch cuDNN on",
    code=lambda _: {PYTORCH: "torch.backends.cudnn.enabled = True"},
    is_in_use=lambda op: op.api is not Api.FRAMEWORK,
    is_supported=any_gpu,
    fixes=(ReplayFix(Fix.CUDNN, CONVOLUTION, FixRole.ENABLING, _switched_on, any_gpu),),
)
