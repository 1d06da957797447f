from __future__ import annotations

import time
from collections.abc import Callable, Sequence

import torch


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
