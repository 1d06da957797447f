from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import torch

from cudnnaudit.families.convolution.case import ConvolutionCase
from cudnnaudit.live.replay.standalone.measuring import exact_result, interleaved, relative_error
from cudnnaudit.live.replay.standalone.operands import operands, random_values


def demonstrate(case: ConvolutionCase, fixes: Mapping[str, Mapping[str, Any]], build: Callable[..., Any]) -> None:
    """Prints the time, error and kernels of a case, and of each fix."""
    print(f"\n{case.kind} {case.dtype} x={case.x} w={case.w} stride={case.stride} groups={case.groups}")
    values, calls = random_values(case), {}
    for label, changes in {"as it ran": {}, **fixes}.items():
        try:
            variant = replace(case, **changes)
            call = build(variant, *operands(variant, values))
            call()
            calls[label] = call
        except (RuntimeError, OSError) as error:
            print(f"  {label}: {str(error).splitlines()[0]}")
    try:
        exact = exact_result(case, values)
    except RuntimeError:  # It needs more memory than the case does.
        exact = None
    for (label, call), samples in zip(calls.items(), interleaved(list(calls.values())), strict=True):
        with torch.profiler.profile() as profile:
            result = call()
            torch.cuda.synchronize()
        low, median, high = statistics.quantiles(samples)
        distance = "unknown" if exact is None else f"{relative_error(case, result, exact):.1e}"
        print(f"  {label}: {median:.1f} us ({low:.1f} to {high:.1f}), error {distance}")
        for event in profile.events() or ():
            if event.device_type.name == "CUDA":
                print(f"      {event.name[:150]}")
