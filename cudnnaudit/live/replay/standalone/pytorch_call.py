from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch

from cudnnaudit.families.convolution.case import ConvolutionCase
from cudnnaudit.live.replay.standalone.operands import OUTPUT

# PyTorch keeps each thread's first plan for a problem, whether or not autotuning chose it.
TUNING_THREAD = ThreadPoolExecutor(1)


def pytorch_call(
    case: ConvolutionCase, x: torch.Tensor, w: torch.Tensor, y: torch.Tensor
) -> Callable[[], torch.Tensor]:
    geometry = (case.stride, case.padding, case.dilation, False, [0] * len(case.stride), case.groups)
    output = OUTPUT[case.kind]

    def call() -> torch.Tensor:
        cudnn = torch.backends.cudnn
        cudnn.enabled, cudnn.benchmark, cudnn.allow_tf32 = case.cudnn, case.autotune, case.tf32
        if case.kind == "conv_fwd":
            return torch.convolution(x, w, None, *geometry)
        mask = [output == 0, output == 1, False]
        gradient: torch.Tensor = torch.ops.aten.convolution_backward(y, x, w, None, *geometry, mask)[output]
        return gradient

    return (lambda: TUNING_THREAD.submit(call).result()) if case.autotune else call
