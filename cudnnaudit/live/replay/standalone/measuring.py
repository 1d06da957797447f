from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch

from cudnnaudit.families.convolution.case import ConvolutionCase
from cudnnaudit.live.replay.standalone.operands import OUTPUT, with_channels
from cudnnaudit.live.replay.standalone.pytorch_call import pytorch_call


def microseconds(call: Callable[[], object], repeats: int, host_seconds: float) -> float:
    """GPU time of one call. The GPU spins while the host queues the calls, so that no launch gap is timed."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
    torch.cuda._sleep(int((2e-4 + 2 * repeats * host_seconds) * 2e9))  # type: ignore[no-untyped-call]
    start.record()
    for _ in range(repeats):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1000 / repeats


def interleaved(calls: Sequence[Callable[[], object]]) -> list[list[float]]:
    """Samples of each call's time, taken in turns so that a drifting clock speed touches all alike."""
    plans, round_us = [], 1.0
    for call in calls:
        microseconds(call, 2, 0)
        started = time.perf_counter()
        call()
        host_seconds = min(time.perf_counter() - started, 1e-3)
        once = microseconds(call, 1, host_seconds)
        plans.append((call, max(1, min(int(500 / once), 10)), host_seconds))
        round_us += once
    rounds = [[microseconds(*plan) for plan in plans] for _ in range(max(5, min(int(3e6 / round_us), 21)))]
    return [list(samples) for samples in zip(*rounds, strict=True)]


def exact_result(case: ConvolutionCase, values: list[torch.Tensor]) -> torch.Tensor:
    """In FP32 without TF32 for half-precision data, and else in FP64."""
    x, w, y = (value.float() if case.dtype.endswith("16") else value.double() for value in values)
    spatial = list(range(2, w.dim())) if case.flips_filter else []
    result = pytorch_call(replace(case, tf32=False, autotune=False, cudnn=True), x, w.flip(spatial), y)()
    return result.flip(spatial) if case.kind == "conv_bwd_filter" else result


def relative_error(case: ConvolutionCase, result: torch.Tensor, exact: torch.Tensor) -> float:
    """In the L2 norm, over the channels of `case`."""
    return float((with_channels(case, OUTPUT[case.kind], result) - exact).norm() / exact.norm())
