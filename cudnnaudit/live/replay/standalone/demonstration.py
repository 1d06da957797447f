from __future__ import annotations

import statistics
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from cudnnaudit.live.replay.standalone.measuring import interleaved
from cudnnaudit.live.replay.standalone.recipe import Recipe


def demonstrate(case: Any, fixes: Mapping[str, Mapping[str, Any]], recipe: Recipe) -> None:
    """Prints the time, error and kernels of a case, and of each fix."""
    print(f"\n{recipe.describe(case)}")
    values, calls = recipe.random_values(case), {}
    for label, changes in {"as it ran": {}, **fixes}.items():
        try:
            call = recipe.prepared_call(replace(case, **changes), values)
            call()
            calls[label] = call
        except (RuntimeError, OSError) as error:
            print(f"  {label}: {str(error).splitlines()[0]}")
    try:
        exact = recipe.exact_result(case, values)
    except RuntimeError:  # It needs more memory than the case does.
        exact = None
    for (label, call), samples in zip(calls.items(), interleaved(list(calls.values())), strict=True):
        with torch.profiler.profile() as profile:
            result = call()
            torch.cuda.synchronize()
        low, median, high = statistics.quantiles(samples)
        distance = "unknown" if exact is None else f"{recipe.relative_error(case, result, exact):.1e}"
        print(f"  {label}: {median:.1f} us ({low:.1f} to {high:.1f}), error {distance}")
        for event in profile.events() or ():
            if event.device_type.name == "CUDA":
                print(f"      {event.name[:150]}")
