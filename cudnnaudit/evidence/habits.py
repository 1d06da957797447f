"""What a run does already, by its operations or else by its kernels' names. Advice must not repeat it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from cudnnaudit.model.audit import Run
from cudnnaudit.model.names import TENSORRT, KernelRole, Kind, Layout, Purpose

if TYPE_CHECKING:
    from cudnnaudit.model.kernels import Kernel

_NCHW = re.compile(r"nchw|_1C11_", re.I)
_NHWC = re.compile(r"nhwc|channels_last", re.I)
_FIRST_LAYER_SHARE = 0.02
"""A channels-last network may still convert its input."""
_GENERATED = re.compile(r"^triton_(?:poi|red|per|tem)_|^(?:loop|input)_\w*fusion|^tvmgen_|^FusedKernel_")
_BACKWARD = re.compile(r"backward|wgrad|bn_bw|batchnorm_bw", re.I)


def is_channels_last(run: Run) -> bool:
    """Whether most of the convolutions' data is."""
    laid_out = [op for op in run.convolutions if op.layout and op.flops]
    if laid_out:
        last = [op for op in laid_out if op.layout is Layout.CHANNELS_LAST]
        return 2 * sum(op.flops * op.calls for op in last) > sum(op.flops * op.calls for op in laid_out)
    # Tensor Core kernels are named NHWC whatever the data is; but NCHW data also brings kernels that are named so.
    related = [
        kernel
        for kernel in run.kernels
        if kernel.purpose.is_convolution or kernel.role is KernelRole.LAYOUT or kernel.purpose is Purpose.NORMALISATION
    ]
    first = _weight(kernel for kernel in related if _NCHW.search(kernel.name))
    return first < _FIRST_LAYER_SHARE * _weight(kernel for kernel in related if _NHWC.search(kernel.name))


def is_compiled(run: Run) -> bool:
    """Whether a compiler fused its kernels: torch.compile, XLA, TVM, MXNet's or TensorRT's."""
    return run.framework == TENSORRT or any(_GENERATED.search(kernel.name) for kernel in run.kernels)


def is_training(run: Run) -> bool:
    """Whether a backward pass shows."""
    has_gradients = any(op.kind is Kind.CONV_BWD_FILTER for op in run.convolutions)
    return has_gradients or any(_BACKWARD.search(kernel.name) for kernel in run.kernels)


def _weight(kernels: Iterable[Kernel]) -> float:
    return sum(kernel.gpu_time_us or kernel.calls for kernel in kernels)
