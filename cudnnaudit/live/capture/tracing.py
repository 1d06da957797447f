"""Runs torch.profiler, and gives way to the user's own: two at once empty the outer one, or crash."""

from __future__ import annotations

import gc
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.autograd import profiler as autograd_profiler


@contextmanager
def traced(path: str, notes: list[str]) -> Iterator[None]:
    """Leaves a trace at `path`, or a note on why there is none."""
    if _has_other_profiler():
        notes.append("Another profiler is active, so no kernels were traced and the verdicts rest on the log.")
        yield
        return
    profile = torch.profiler.profile(record_shapes=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It warns of schedules, which we do not use.
        profile.start()
    profiler_class: Any = autograd_profiler.profile
    prepare = profiler_class._prepare_trace

    def stop() -> None:
        profiler_class._prepare_trace = prepare
        try:
            profile.stop()
            profile.export_chrome_trace(path)
        except RuntimeError as error:
            notes.append(f"The trace was lost ({str(error).splitlines()[0]}), so the verdicts rest on the log.")

    def give_way(other: object) -> None:
        notes.append("Another profiler took over, so the verdicts on later calls rest on the log.")
        stop()
        prepare(other)

    profiler_class._prepare_trace = give_way  # Every profiler starts here, and nothing public tells us of it.
    try:
        yield
    finally:
        if profiler_class._prepare_trace is give_way:
            stop()


def _has_other_profiler() -> bool:
    # One that is warming up, or belongs to another thread, shows only as an object.
    profiler_class = autograd_profiler.profile
    return torch.autograd._profiler_enabled() or any(  # type: ignore[attr-defined]
        type(each) is profiler_class and getattr(each, "entered", False) and each.kineto_results is None
        for each in gc.get_referrers(profiler_class)
    )
