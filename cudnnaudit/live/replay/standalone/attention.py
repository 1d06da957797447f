from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from math import inf
from typing import Any

import torch

from cudnnaudit.families.attention.case import BY_HAND, AttentionCase
from cudnnaudit.live.replay.standalone.recipe import Recipe
from cudnnaudit.live.replay.standalone.strided import corner_error, first_matrix, laid_out, random_strided

BACKENDS = {"flash": "FLASH_ATTENTION", "efficient": "EFFICIENT_ATTENTION", "cudnn": "CUDNN_ATTENTION", "math": "MATH"}


def describe(case: AttentionCase) -> str:
    return f"{case.kind} {case.dtype} q={case.q} k={case.k} mask={case.mask} causal={case.is_causal} ({case.backend})"


def random_values(case: AttentionCase, device: str = "cuda") -> list[torch.Tensor]:
    """q, k, v, the result's gradient, and the mask if there is one."""
    source = torch.Generator(device).manual_seed(0)
    layouts = zip((case.q, case.k, case.v), case.strides, strict=True)
    values = [random_strided(dims, strides, case.dtype, source) for dims, strides in layouts]
    values.append(torch.randn((*case.q[:-1], case.v[-1]), generator=source, device=device, dtype=values[0].dtype))
    if case.mask and case.mask_dtype == "bool":
        values.append(random_strided(case.mask, case.mask_strides, "float32", source) > -1)
        values[-1][..., 0] = True  # A query without any key has no result.
    elif case.mask:
        values.append(random_strided(case.mask, case.mask_strides, case.mask_dtype, source))
    return values


def by_hand(case: AttentionCase, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, mask: Any) -> torch.Tensor:
    scores = q @ k.transpose(-2, -1) * case.q[-1] ** -0.5
    if case.is_causal:
        scores = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -inf)
    if mask is not None:
        scores = scores.masked_fill(~mask, -inf) if mask.dtype == torch.bool else scores + mask
    result: torch.Tensor = scores.softmax(-1) @ v
    return result


def only_backend(name: str | None) -> AbstractContextManager[Any]:
    if name is None:
        return nullcontext()
    from torch.nn.attention import SDPBackend, sdpa_kernel

    return sdpa_kernel(getattr(SDPBackend, BACKENDS[name]))


def attend(case: AttentionCase, q: Any, k: Any, v: Any, mask: Any) -> torch.Tensor:
    """The forward pass, with the case's edits."""
    options: dict[str, Any] = {"dropout_p": case.dropout, "is_causal": case.is_causal}
    if case.repeats_heads:
        k, v = (each.repeat_interleave(case.q[-3] // case.k[-3], dim=-3) for each in (k, v))
    elif case.is_grouped:
        options["enable_gqa"] = True
    if case.head_multiple > 1:
        q, k, v = (torch.nn.functional.pad(each, (0, -each.shape[-1] % case.head_multiple)) for each in (q, k, v))
        options["scale"] = case.q[-1] ** -0.5
    if case.makes_contiguous:
        q, k, v, mask = (
            each if each is None or each.stride(-1) == 1 else each.contiguous() for each in (q, k, v, mask)
        )
    if case.adds_dims:
        q, k, v, mask = (each if each is None else each[(None,) * (4 - each.dim())] for each in (q, k, v, mask))
    if case.backend == BY_HAND:
        result = by_hand(case, q, k, v, mask)
    else:
        with only_backend(case.backend):
            result = torch.nn.functional.scaled_dot_product_attention(q, k, v, mask, **options)
    if case.head_multiple > 1:
        result = result[..., : case.v[-1]]
    return result.reshape(*case.q[:-1], -1) if case.adds_dims else result


def prepared_call(case: AttentionCase, values: list[torch.Tensor]) -> Callable[[], torch.Tensor]:
    """A backward call computes all three gradients, and returns that of q."""
    is_backward = case.kind == "attention_bwd"
    q, k, v = (
        laid_out(value, value.shape, strides, case.dtype).requires_grad_(is_backward)
        for value, strides in zip(values[:3], case.strides, strict=True)
    )
    mask = laid_out(values[4], case.mask, case.mask_strides, case.mask_dtype) if case.mask else None

    def forward() -> torch.Tensor:
        torch.backends.cuda.matmul.allow_tf32 = case.tf32
        return attend(case, q, k, v, mask)

    result = with_refusals(forward)
    if not is_backward:
        return forward
    gradient = values[3].to(result.dtype)

    def backward() -> torch.Tensor:
        torch.backends.cuda.matmul.allow_tf32 = case.tf32
        return torch.autograd.grad(result, (q, k, v), gradient, retain_graph=True)[0]

    return backward


def with_refusals(call: Callable[[], torch.Tensor]) -> torch.Tensor:
    """PyTorch tells only in warnings why a back end refuses. This puts the reason into the error."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return call()
        except RuntimeError as error:
            texts = (str(each.message).partition(" (Triggered internally")[0] for each in caught)
            reasons = [text for text in texts if "not used because" not in text and "runtime disabled" not in text]
            if reasons and "kernel" in str(error):
                raise RuntimeError(reasons[0]) from error
            raise


def exact_result(case: AttentionCase, values: list[torch.Tensor]) -> torch.Tensor | None:
    """Of the first head, in FP64. Dropout makes a result random, so then there is none."""
    if case.dropout:
        return None
    q, k, v, gradient = (first_matrix(value).double().detach() for value in values[:4])
    result = by_hand(case, q.requires_grad_(), k, v, first_matrix(values[4]) if case.mask else None)
    return torch.autograd.grad(result, q, gradient)[0] if case.kind == "attention_bwd" else result.detach()


RECIPE = Recipe(describe, random_values, prepared_call, exact_result, corner_error, is_traced_with_preparation=True)
