"""Rounds sizes up so that each row of a tensor fills whole 16-byte loads."""

from __future__ import annotations

from dataclasses import replace

from cudnnaudit.families.convolution import support
from cudnnaudit.families.convolution.case import ConvolutionCase
from cudnnaudit.model.names import CONVOLUTION, Fix
from cudnnaudit.remedies.remedy import (
    FixRole,
    Remedy,
    ReplayFix,
)


def rounded_up(size: int, multiple: int) -> int:
    return (size + multiple - 1) // multiple * multiple


def round_channels(multiple: int) -> str:
    return f"round the channels of each group up to a multiple of {multiple}"


def _padded(case: ConvolutionCase) -> ConvolutionCase:
    multiple, groups = support.CHANNEL_MULTIPLES.get(case.dtype, 1), case.groups
    if groups > 1 and case.w[1] == 1:  # Padding would multiply a depthwise convolution's work.
        return case
    inputs = rounded_up(case.w[1], multiple)
    outputs = rounded_up(case.w[0] // groups, multiple)
    w = (outputs * groups, inputs, *case.w[2:])
    if w == case.w:
        return case
    return replace(case, x=(case.x[0], inputs * groups, *case.x[2:]), w=w, y=(case.y[0], w[0], *case.y[2:]), strides=())


PAD = Remedy(
    "pad",
    "round the layer's sizes up",
    code=lambda _: {},
    is_in_use=lambda op: not support.unaligned_channels(op.problem),
    fixes=(ReplayFix(Fix.PADDING, CONVOLUTION, FixRole.SHAPING, _padded, is_worth_tuning=False),),
)
