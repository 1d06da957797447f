"""Computes in FP16 or BF16, and keeps the weights in FP32."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from cudnnaudit.families.convolution.case import ConvolutionCase
from cudnnaudit.model import plans
from cudnnaudit.model.names import CONVOLUTION, PYTORCH, TENSORRT, Fix
from cudnnaudit.remedies.remedy import (
    FixRole,
    Operations,
    Remedy,
    ReplayFix,
    framework_of,
    has_tf32,
)


def _code(operations: Operations) -> Mapping[str, str]:
    if framework_of(operations) == TENSORRT:
        return {TENSORRT: "--fp16"}
    return {PYTORCH: 'torch.autocast("cuda", dtype=torch.float16)'}


def _in_half(case: ConvolutionCase, dtype: str) -> ConvolutionCase:
    return replace(case, dtype=dtype).with_math(plans.TENSOR_OP_MATH) if case.dtype == "float32" else case


MIXED_PRECISION = Remedy(
    "mixed-precision",
    "use mixed precision",
    code=_code,
    is_in_use=lambda op: op.problem.is_half,
    changes_numerics=True,
    fixes=(
        ReplayFix(Fix.FP16, CONVOLUTION, FixRole.ENABLING, lambda case: _in_half(case, "float16")),
        # It tunes as FP16 does.
        ReplayFix(
            Fix.BF16,
            CONVOLUTION,
            FixRole.ENABLING,
            lambda case: _in_half(case, "bfloat16"),
            has_tf32,
            is_worth_tuning=False,
        ),
    ),
)
