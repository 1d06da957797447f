"""Stores images as NHWC, which Tensor Core kernels read without a conversion."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from cudnnaudit.families.convolution.case import ConvolutionCase
from cudnnaudit.model.names import CONVOLUTION, MXNET, ONNX_RUNTIME, PYTORCH, TENSORFLOW, Fix, Layout
from cudnnaudit.model.operations import Observation
from cudnnaudit.remedies.remedy import (
    ELSEWHERE,
    FixRole,
    Remedy,
    ReplayFix,
    Scope,
)

_SWITCHES = {
    MXNET: 'layout="NHWC" in convolutions and pooling, and axis=3 in batch norm',
    ONNX_RUNTIME: 'the provider option prefer_nhwc="1"',
    TENSORFLOW: 'data_format="channels_last"',
}


def _code(scope: Scope) -> Mapping[str, str]:
    three_d = [op.problem.is_3d for op in scope.operations]
    memory_format = "channels_last_3d" if three_d and all(three_d) else "channels_last"
    pytorch = f"convert the model and its input with .to(memory_format=torch.{memory_format})"
    if any(three_d) and not all(three_d):
        pytorch += ", 3-D layers with channels_last_3d"
    if any(map(_is_1d, scope.operations)):
        pytorch += ", a Conv1d as a Conv2d of height 1"
    return {PYTORCH: pytorch, ELSEWHERE: "layout NHWC", **scope.own(_SWITCHES)}


def _is_1d(op: Observation) -> bool:
    if not (op.x and op.x.dims and op.w) or op.problem.is_3d:
        return False
    return op.x.dims[2] == op.w.dims[2] == 1


def _converted(case: ConvolutionCase) -> ConvolutionCase:
    return replace(case, channels_last=True, strides=())


CHANNELS_LAST = Remedy(
    "channels-last",
    "keep the data channels-last",
    code=_code,
    is_in_use=lambda op: op.layout is Layout.CHANNELS_LAST,
    fixes=(ReplayFix(Fix.CHANNELS_LAST, CONVOLUTION, FixRole.SHAPING, _converted),),
)
