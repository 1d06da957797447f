"""Judges from a cuDNN log alone whether a convolution ran on Tensor Cores."""

from __future__ import annotations

from cudnnaudit.families import cudnn
from cudnnaudit.families.convolution import support
from cudnnaudit.model.names import Api, Evidence, Layout, Verdict
from cudnnaudit.model.operations import Judgement, Observation
from cudnnaudit.model.plans import FMA_MATH


def judge(op: Observation) -> Judgement:
    if op.plan.notes is not None or op.api is not Api.LEGACY:
        return _by_engine(op)
    if op.math_type == FMA_MATH:
        return cudnn.no(f"{FMA_MATH} forbids them")
    by_type = cudnn.by_math_type(op, half_needs_tensor_math=True)
    if by_type and (by_type.verdict is Verdict.NO or op.problem.is_half):
        return by_type
    if support.lacks_tensor_form(op.algo):
        return cudnn.no("the algorithm has no Tensor Core form")
    return by_type or _by_shape(op)


def _by_engine(op: Observation) -> Judgement:
    # The engines that call cuBLAS carry the note whichever kernel cuBLAS picks. Their numbers change between
    # versions; their mark is that they have no tile to choose.
    judgement = cudnn.by_engine(op)
    if judgement.verdict is Verdict.YES and op.knobs.keys() <= {"WORKSPACE"}:
        reason = "the engine permits Tensor Cores, and leaves the kernel to cuBLAS"
        return Judgement(Verdict.LIKELY, Evidence.ENGINE, reason)
    return judgement


def _by_shape(op: Observation) -> Judgement:
    """For a call whose types, math type and algorithm permit Tensor Cores."""
    problem = op.problem
    if obstacle := support.obstacle_3d(problem, op.version, op.gpu):
        return cudnn.no(obstacle)
    if support.refuses_channels(problem, op.version):
        return cudnn.no(f"cuDNN {op.version} needs channel counts that are multiples of 8 in this layout")
    usual, winograd = support.TENSOR_ALGORITHMS[op.kind]
    is_unpadded = bool(support.unaligned_channels(problem, 8)) and not support.pads_channels(problem, op.version)
    doubts = {
        f"{op.algo} is an algorithm that we do not know": op.algo not in (usual, winograd),
        "it needs a Volta GPU in this version": problem.is_3d and not op.gpu and cudnn.is_before_8(op),
        "non-fused Winograd is permitted Tensor Cores, and was measured without": (
            op.algo == winograd and not cudnn.is_before_8(op)
        ),
        "depthwise and thinly grouped convolutions mostly run without": problem.is_thin and problem.groups != 1,
        "this version does not pad its channels": is_unpadded,
        "its tensors are not packed": problem.layout is Layout.STRIDED,
        "a pointer is not 16-byte aligned": op.is_misaligned,
        "every call failed": op.has_failed,
    }
    for doubt, applies in doubts.items():
        if applies:
            return cudnn.unknown(doubt)
    return cudnn.likely("the math type and algorithm permit them")
