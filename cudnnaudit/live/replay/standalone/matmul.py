from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from cudnnaudit.families.matmul.case import MatmulCase
from cudnnaudit.live.replay.standalone.recipe import Recipe
from cudnnaudit.live.replay.standalone.strided import corner_error, first_matrix, laid_out, random_strided

CHECKED = 256  # Rows and columns of the result. All of it in FP64 could take many gigabytes.


def describe(case: MatmulCase) -> str:
    return f"matmul {case.dtype} a={case.a} b={case.b} strides={case.a_strides}, {case.b_strides} bias={case.bias}"


def random_values(case: MatmulCase, device: str = "cuda") -> list[torch.Tensor]:
    """a, b and the bias."""
    source = torch.Generator(device).manual_seed(0)
    layouts = ((case.a, case.a_strides), (case.b, case.b_strides), (case.b[-1:], (1,)))
    return [random_strided(dims, strides, case.dtype, source) for dims, strides in layouts]


def prepared_call(case: MatmulCase, values: list[torch.Tensor]) -> Callable[[], torch.Tensor]:
    a = laid_out(values[0], case.a, case.a_strides, case.dtype, case.offset)
    b = laid_out(values[1], case.b, case.b_strides, case.dtype, case.offset)
    bias = laid_out(values[2], case.b[-1:], (1,), case.dtype)
    out: dict[str, Any] = {"out": a.new_empty_strided(case.c, case.c_strides)} if case.c_strides else {}
    plain, with_bias = (torch.bmm, torch.baddbmm) if a.dim() == 3 else (torch.mm, torch.addmm)

    def call() -> torch.Tensor:
        torch.backends.cuda.matmul.allow_tf32 = case.tf32
        result: torch.Tensor = with_bias(bias, a, b, **out) if case.bias else plain(a, b, **out)
        return result

    return call


def exact_result(case: MatmulCase, values: list[torch.Tensor]) -> torch.Tensor:
    a, b, bias = map(first_matrix, values)
    product = a[:CHECKED].double() @ b[:, :CHECKED].double()
    return product + bias[:CHECKED].double() if case.bias else product


RECIPE = Recipe(describe, random_values, prepared_call, exact_result, corner_error)
