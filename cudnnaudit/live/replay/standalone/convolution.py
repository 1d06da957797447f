from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import torch

from cudnnaudit.families.convolution.case import ConvolutionCase
from cudnnaudit.live.replay.standalone.c_call import c_call
from cudnnaudit.live.replay.standalone.operands import OUTPUT, operands, random_values, with_channels
from cudnnaudit.live.replay.standalone.pytorch_call import pytorch_call
from cudnnaudit.live.replay.standalone.recipe import Recipe


def describe(case: ConvolutionCase) -> str:
    return f"{case.kind} {case.dtype} x={case.x} w={case.w} stride={case.stride} groups={case.groups}"


def prepared_call(case: ConvolutionCase, values: list[torch.Tensor]) -> Callable[[], torch.Tensor]:
    make_call = c_call if case.math_type else pytorch_call
    return make_call(case, *operands(case, values))


def exact_result(case: ConvolutionCase, values: list[torch.Tensor]) -> torch.Tensor:
    """In FP32 without TF32 for half-precision data, and else in FP64."""
    x, w, y = (value.float() if case.dtype.endswith("16") else value.double() for value in values)
    spatial = list(range(2, w.dim())) if case.flips_filter else []
    result = pytorch_call(replace(case, tf32=False, autotune=False, cudnn=True), x, w.flip(spatial), y)()
    return result.flip(spatial) if case.kind == "conv_bwd_filter" else result


def relative_error(case: ConvolutionCase, result: torch.Tensor, exact: torch.Tensor) -> float:
    """In the L2 norm, over the channels of `case`."""
    return float((with_channels(case, OUTPUT[case.kind], result) - exact).norm() / exact.norm())


RECIPE = Recipe(describe, random_values, prepared_call, exact_result, relative_error)
