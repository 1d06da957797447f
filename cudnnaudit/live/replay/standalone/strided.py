from __future__ import annotations

from collections.abc import Sequence

import torch


def span(dims: Sequence[int], strides: Sequence[int]) -> int:
    return 1 + sum((size - 1) * step for size, step in zip(dims, strides, strict=True))


def random_strided(dims: Sequence[int], strides: Sequence[int], dtype: str, source: torch.Generator) -> torch.Tensor:
    memory = torch.randn(span(dims, strides), generator=source, device=source.device, dtype=getattr(torch, dtype))
    return memory.as_strided(dims, strides)


def laid_out(
    value: torch.Tensor, dims: Sequence[int], strides: Sequence[int], dtype: str, offset: int = 0
) -> torch.Tensor:
    """A copy, zero-padded to `dims`, that starts `offset` bytes from an aligned address."""
    element = torch.zeros((), dtype=getattr(torch, dtype), device=value.device)
    start = offset // element.element_size()
    tensor = element.new_zeros(start + span(dims, strides)).as_strided(dims, strides, start)
    # Along an axis with a stride of 0 there is only one element to write.
    filled = tuple(slice(size if step else 1) for size, step in zip(value.shape, strides, strict=True))
    tensor[filled] = value[filled]
    return tensor


def first_matrix(tensor: torch.Tensor) -> torch.Tensor:
    return tensor[(0,) * max(tensor.dim() - 2, 0)]


def corner_error(_case: object, result: torch.Tensor, exact: torch.Tensor) -> float:
    """In the L2 norm, over the corner of the result's first matrix that `exact` covers."""
    corner = first_matrix(result.detach())[: exact.shape[0], : exact.shape[1]]
    return float((corner.double() - exact).norm() / exact.norm().clamp(min=1e-30))
