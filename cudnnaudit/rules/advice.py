"""Likely causes and fixes that several rules give."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from cudnnaudit.evidence import support
from cudnnaudit.model.audit import Operation
from cudnnaudit.model.names import Layout, Severity
from cudnnaudit.rules.rule import Cause


class Suspect(NamedTuple):
    why: str
    fix: str


WON_AUTOTUNING = Suspect(
    "this plan won autotuning, so no Tensor Core plan that was tried was faster",
    "nothing to change, unless the shape can",
)


def in_framework(operations: Sequence[Operation], *, pytorch: str, others: str = "") -> str:
    """The PyTorch form of a fix if that is what ran, and else each framework's."""
    if operations and all(op.framework == "PyTorch" for op in operations):
        return pytorch
    return "; ".join(filter(None, (f"PyTorch: {pytorch}", others)))


def autotune(operations: Sequence[Operation]) -> str:
    how = in_framework(operations, pytorch="torch.backends.cudnn.benchmark = True")
    return f"let autotuning pick the plan ({how})"


def limit_3d(op: Operation) -> Suspect | None:
    if support.obstacle_3d(op.problem, op.version, op.gpu):
        why = f"cuDNN {op.version} cannot put these 3-D convolutions on this GPU's Tensor Cores"
    elif op.problem.is_3d and op.gpu is None and op.version and op.version < support.GENERAL_3D:
        why = f"cuDNN {op.version} has Tensor Core kernels for 3-D convolutions on Volta only"
    else:
        return None
    return Suspect(why, "upgrade to cuDNN 8 or later")


def suspect(op: Operation) -> Suspect | None:
    """What the input shows that probably made cuDNN pass over Tensor Cores."""
    problem = op.problem
    if limit := limit_3d(op):
        return limit
    if any(t and t.elements >= support.MAX_INDEXABLE_ELEMENTS for t in (problem.x, problem.y)):
        return Suspect(
            "a tensor has 2^31 elements or more, which most Tensor Core kernels cannot index",
            "split the batch so that every tensor stays under 2^31 elements",
        )
    if (op.alignment or 16) < 16:
        return Suspect(
            "a data pointer is not 16-byte aligned",
            "give the tensor an allocation of its own instead of an offset into another (PyTorch: .clone())",
        )
    if problem.layout is Layout.STRIDED:
        return Suspect("the input is neither packed NCHW nor packed NHWC", "copy it into a packed layout first")
    if support.unaligned_channels(problem) and not problem.is_thin:
        multiple = support.CHANNEL_MULTIPLES[problem.operand_type or ""]
        return Suspect(
            f"a channel count is no multiple of {multiple}",
            f"round the channels of each group up to a multiple of {multiple}",
        )
    if _lacks_room_to_transpose(op):
        return Suspect(
            "the workspace is too small for the NHWC copies that a Tensor Core plan makes of NCHW data",
            "raise the framework's cuDNN workspace limit, or use channels-last data, which needs no copies",
        )
    return None


def tuned_or_suspect(op: Operation) -> Suspect | None:
    return WON_AUTOTUNING if op.tuned else suspect(op)


def passed_over(message: str, why: str, found: Suspect | None, operations: Sequence[Operation]) -> Cause:
    """The finding where cuDNN could have used Tensor Cores, and chose not to."""
    if found is WON_AUTOTUNING:
        return Cause(message, f"{why}; {found.why}", found.fix, operations, Severity.NOTE)
    if found:
        return Cause(message, f"{why}. Likely cause: {found.why}", found.fix, operations)
    return Cause(message, why, f"{autotune(operations)}, or try channels-last data", operations)


def _lacks_room_to_transpose(op: Operation) -> bool:
    # A framework sizes the workspace for the plan that it chose, so a small one is a hint and no proof;
    # and no hint in PyTorch, which sets no limit.
    x = op.x
    is_nchw = op.problem.layout is Layout.CHANNELS_FIRST
    return (
        op.framework != "PyTorch"
        and is_nchw
        and x is not None
        and op.workspace is not None
        and op.workspace < x.elements * 2
    )
