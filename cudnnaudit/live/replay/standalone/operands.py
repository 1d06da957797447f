from __future__ import annotations

import torch

from cudnnaudit.families.convolution.case import ConvolutionCase

OUTPUT = {"conv_bwd_data": 0, "conv_bwd_filter": 1, "conv_fwd": 2}  # Which of x, w and y is computed.


def random_values(case: ConvolutionCase, device: str = "cuda") -> list[torch.Tensor]:
    generator, dtype = torch.Generator(device).manual_seed(0), getattr(torch, case.dtype)
    return [torch.randn(dims, generator=generator, device=device, dtype=dtype) for dims in (case.x, case.w, case.y)]


def with_channels(case: ConvolutionCase, index: int, tensor: torch.Tensor) -> torch.Tensor:
    """Operand `index`, with each group's channels cut or zero-padded to those of the case."""
    dims = (case.x, case.w, case.y)[index]
    for axis, groups in ((0, case.groups), (1, 1)) if index == 1 else ((1, case.groups),):
        if extra := (dims[axis] - tensor.shape[axis]) // groups:
            padding = [0, 0] * (tensor.dim() - axis - 1) + [0, extra]
            grouped = tensor.reshape(*tensor.shape[:axis], groups, -1, *tensor.shape[axis + 1 :])
            tensor = torch.nn.functional.pad(grouped, padding).flatten(axis, axis + 1)
    return tensor


def operands(case: ConvolutionCase, values: list[torch.Tensor]) -> list[torch.Tensor]:
    """Copies of the values with the case's channels, type, strides and alignment."""
    dtype, tensors = getattr(torch, case.dtype), []
    for index, dims in enumerate((case.x, case.w, case.y)):
        strides, step = [0] * len(dims), 1
        for axis in reversed([0, *range(2, len(dims)), 1] if case.channels_last else range(len(dims))):
            strides[axis], step = step, step * dims[axis]
        strides = list(case.strides[index]) if case.strides else strides
        start = case.offset * 8 // torch.finfo(dtype).bits
        size = start + 1 + sum((n - 1) * s for n, s in zip(dims, strides, strict=True))
        memory = torch.empty(size, dtype=dtype, device=values[index].device)
        tensors.append(memory.as_strided(dims, strides, start).copy_(with_channels(case, index, values[index])))
    return tensors
