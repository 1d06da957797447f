"""Gives an operation the kernels that it launched, and judges by them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from cudnnaudit.evidence.verdicts import Judgement
from cudnnaudit.model.audit import Operation
from cudnnaudit.model.names import Evidence, KernelRole, Purpose, Verdict

if TYPE_CHECKING:
    from cudnnaudit.evidence.catalog import Catalog
    from cudnnaudit.model.profiles import Launch


def measured(op: Operation, calls: Sequence[Sequence[Launch]], catalog: Catalog) -> Operation:
    """`calls` holds the launches of each traced call."""
    launches = [launch for call in calls for launch in call]
    purposes = [catalog.classification(launch.name).purpose for launch in launches]
    return combined(
        op,
        replace(
            op,
            kernels=tuple(dict.fromkeys(launch.name for launch in launches)),
            gpu_time_us=sum(launch.duration_us for launch in launches),
            timed_calls=len(calls),
            launches=tuple(map(tuple, calls)),
            layout_us=sum(
                k.duration_us for k, p in zip(launches, purposes, strict=True) if p.role is KernelRole.LAYOUT
            ),
            is_transposed=Purpose.TRANSPOSE in purposes,
            seen=frozenset(filter(None, (_call_verdict(call, catalog) for call in calls))),
        ),
    )


def combined(op: Operation, other: Operation) -> Operation:
    """`op`, with the measurements of both."""
    if not other.timed_calls:
        return op
    return replace(
        op,
        kernels=tuple(dict.fromkeys((*op.kernels, *other.kernels))),
        gpu_time_us=(op.gpu_time_us or 0) + (other.gpu_time_us or 0),
        timed_calls=op.timed_calls + other.timed_calls,
        launches=op.launches + other.launches,
        layout_us=op.layout_us + other.layout_us,
        is_transposed=op.is_transposed or other.is_transposed,
        seen=op.seen | other.seen,
    )


def judge_by_kernels(op: Operation) -> Judgement | None:
    """None where the kernels do not tell, so that the log's verdict stands."""
    verdicts = {verdict for verdict, _ in op.seen}
    if not verdicts or Verdict.UNKNOWN in verdicts:
        return None
    evidence = Evidence.COUNTER if all(each is Evidence.COUNTER for _, each in op.seen) else Evidence.KERNEL
    if len(verdicts) > 1:
        return Judgement(Verdict.UNKNOWN, evidence, "some calls launched a Tensor Core kernel, and some did not")
    if Verdict.YES in verdicts:
        return Judgement(Verdict.YES, evidence, "it launched a Tensor Core kernel")
    return Judgement(Verdict.NO, evidence, "none of its kernels uses Tensor Cores")


def _call_verdict(call: Sequence[Launch], catalog: Catalog) -> tuple[Verdict, Evidence] | None:
    found = {catalog.verdict(launch.name) for launch in call}
    for evidence in (Evidence.COUNTER, Evidence.KERNEL):
        if (Verdict.YES, evidence) in found:
            return Verdict.YES, evidence
    if (Verdict.UNKNOWN, Evidence.NONE) in found:
        return Verdict.UNKNOWN, Evidence.NONE
    math = {catalog.verdict(k.name)[1] for k in call if catalog.classification(k.name).role is KernelRole.MATH}
    # With no math kernel at all, the trace began or ended within this call.
    return (Verdict.NO, Evidence.KERNEL if Evidence.KERNEL in math else Evidence.COUNTER) if math else None
