"""Turns a logged operation into the `ConvolutionCase` that replays it. Needs no torch."""

from __future__ import annotations

from dataclasses import replace

from cudnnaudit import rules
from cudnnaudit.families.convolution.case import ConvolutionCase
from cudnnaudit.model.audit import Audit, Finding, Operation, Run
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.names import Api, Kind, Layout
from cudnnaudit.model.operations import FULL_ALIGNMENT
from cudnnaudit.model.plans import FMA_MATH, PLAIN_MATH_TYPES, TENSOR_MATH_TYPES
from cudnnaudit.model.problems import Tensor, packed_strides
from cudnnaudit.model.wording import type_name
from cudnnaudit.rules.rule import Symptom

_TYPES = ("float16", "bfloat16", "float32", "float64")
# In the order of their values in cudnn_cnn.h.
_ALGORITHMS: dict[str, str] = {
    Kind.CONV_FWD: "IMPLICIT_GEMM IMPLICIT_PRECOMP_GEMM GEMM DIRECT FFT FFT_TILING WINOGRAD WINOGRAD_NONFUSED",
    Kind.CONV_BWD_DATA: "0 1 FFT FFT_TILING WINOGRAD WINOGRAD_NONFUSED",
    Kind.CONV_BWD_FILTER: "0 1 FFT 3 WINOGRAD WINOGRAD_NONFUSED FFT_TILING",
}


class NotReplayableError(ValueError):
    """Its text says why."""


def convolutions_of(audit: Audit, finding: Finding) -> list[Operation]:
    """The costliest first. Raises `NotReplayableError`."""
    if rules.traits_of(finding).symptom is Symptom.SEQUENCE:
        raise NotReplayableError("it comes of how calls follow each other, which a replay of one cannot show")
    operations = [op for op in audit.operations_of(finding) if op.kind.is_convolution]
    if operations:
        return operations
    if finding.kernels and finding.share is not None:
        raise NotReplayableError("the profile names kernels, and not the shapes that they ran")
    raise NotReplayableError("it concerns no convolution")


def exact_case(op: Operation, run: Run, gpu: Gpu | None = None) -> ConvolutionCase:
    """With every setting forced that can be. Raises `NotReplayableError`."""
    problem, x, w, y = op.problem, op.x, op.w, op.y
    if not (x and w and y and x.dims and y.dims and problem.stride and problem.dilation and problem.groups):
        raise NotReplayableError("the input lacks its shapes; log it, or trace it with record_shapes=True")
    dtype = problem.operand_type or ""
    if dtype not in _TYPES:
        raise NotReplayableError(f"PyTorch has no such convolution of {type_name(dtype)} data")
    if not problem.fused and {x.dtype, w.dtype, y.dtype} != {dtype}:
        raise NotReplayableError("its operands have different types, which PyTorch cannot give cuDNN")
    if problem.padding != problem.padding_after:
        raise NotReplayableError("it pads the two ends of an axis differently, which PyTorch cannot")
    if dtype == "bfloat16" and gpu and gpu.capability < (8, 0):
        raise NotReplayableError(f"{gpu.name} has no BF16")
    channels_last = problem.layout is Layout.CHANNELS_LAST
    is_packed = all(has_strides(t, packed_strides(t.dims, channels_last=channels_last)) for t in (x, w, y))
    case = ConvolutionCase(
        kind=str(op.kind),
        dtype=dtype,
        x=x.dims,
        w=w.dims,
        y=y.dims,
        stride=problem.stride,
        padding=problem.padding,
        dilation=problem.dilation,
        groups=problem.groups,
        channels_last=channels_last,
        strides=() if is_packed else (x.strides, w.strides, y.strides),
        offset=(op.alignment or 0) % FULL_ALIGNMENT,
        tf32=dtype != "float32" or _had_tf32(op, run),
        autotune=op.tuned,
        cudnn=op.plan.api is not Api.FRAMEWORK or problem.is_depthwise,
    )
    return _in_c_api(case, op) if op.plan.api is Api.LEGACY else case


def pytorchs_case(exact: ConvolutionCase, op: Operation, run: Run) -> ConvolutionCase | None:
    """The same convolution with the choice left to PyTorch, where the exact case forces it."""
    if exact.math_type is None and exact.cudnn:
        return None
    is_legacy = any(each.plan.api is Api.LEGACY for each in run.convolutions)
    return replace(exact, math_type=None, cudnn=True, legacy_api=is_legacy, autotune=op.tuned)


def has_strides(tensor: Tensor, strides: tuple[int, ...]) -> bool:
    """The stride of a one-element axis means nothing, and an old trace records none."""
    return all(size == 1 or a == b for size, a, b in zip(tensor.dims, tensor.strides, strides, strict=False))


def _in_c_api(case: ConvolutionCase, op: Operation) -> ConvolutionCase:
    names, algo = _ALGORITHMS[op.kind].split(), (op.algo or "").partition("_ALGO_")[2]
    if algo not in names or op.math_type not in (*PLAIN_MATH_TYPES, *TENSOR_MATH_TYPES):
        raise NotReplayableError(f"we do not know the value of {op.math_type if algo in names else op.algo}")
    if op.problem.compute_type not in _TYPES:
        raise NotReplayableError(f"it computes in {op.problem.compute_type}")
    # The replay runs without NVIDIA_TF32_OVERRIDE, so that it can try TF32; this math type does the same.
    is_overridden = op.plan.tf32_disabled and case.dtype == "float32"
    return replace(
        case,
        autotune=False,
        math_type=FMA_MATH if is_overridden else op.math_type,
        algo=names.index(algo),
        compute_type=op.problem.compute_type or "",
        flips_filter=op.problem.flips_filter,
    )


def _had_tf32(op: Operation, run: Run) -> bool:
    if op.plan.tf32_disabled or op.math_type == FMA_MATH:
        return False
    if op.tf32_allowed is not None:
        return op.tf32_allowed
    if op.plan.api is Api.LEGACY or (op.gpu and not op.gpu.has_tf32):
        return True  # PyTorch's default: nothing shows that it was changed.
    peers = (each for each in run.operations if each.problem.operand_type == "float32" and each.on_tensor_cores)
    return any(each.processes & op.processes or each.problem == op.problem for each in peers)
