from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from typing import TYPE_CHECKING

from cudnnaudit.evidence import support
from cudnnaudit.model.audit import Operation, Run
from cudnnaudit.model.names import Api, Severity, Verdict
from cudnnaudit.model.plans import FMA_MATH
from cudnnaudit.model.wording import counted, listed
from cudnnaudit.rules import advice
from cudnnaudit.rules.rule import Cause, grouped, layers, low_precisions, missed, missed_kernels, rule, subject

if TYPE_CHECKING:
    from cudnnaudit.model.kernels import Kernel

_ALLOW = "torch.backends.cudnn.allow_tf32 = True"


class _Case(Enum):
    NEEDS_HALF = auto()
    OVERRIDDEN = auto()
    FORBIDDEN = auto()
    SWITCHED_OFF = auto()
    SEEMS_OFF = auto()
    PLAIN_ALGORITHM = auto()
    PASSED_OVER = auto()


@rule("fp32-convolution", Severity.WARNING)
def fp32_convolution(run: Run) -> Iterator[Cause]:
    """FP32 convolutions run without Tensor Cores: TF32 is off, or the GPU needs half precision.

    From Ampere and cuDNN 8 on, Tensor Cores take FP32 data as TF32, which keeps FP32's range and 10 bits of its
    mantissa. `torch.backends.cudnn.allow_tf32 = False`, CUDNN_FMA_MATH and `NVIDIA_TF32_OVERRIDE=0` each turn that
    off. Volta and Turing need FP16 data: use mixed precision (`torch.autocast`).

    Both change the numerics. If you chose full FP32 on purpose, pass `--ignore fp32-convolution`. Where TF32 is on
    and cuDNN preferred a plain kernel for some layers, this is a note.
    """
    on_tf32 = [
        op for op in run.operations if (op.on_tensor_cores or op.tf32_allowed) and op.problem.operand_type == "float32"
    ]
    processes = {process for op in on_tf32 for process in op.processes}
    tried = {op.problem for op in on_tf32 if op.trial}
    found = [op for op in missed(run) if op.problem.operand_type == "float32" and not _is_blocked_otherwise(op)]
    off = {process for op in run.operations if op.tf32_allowed is False for process in op.processes}

    def diagnose(op: Operation) -> _Case:
        case = _diagnose(op, has_tf32=op.processes <= processes or op.problem in tried)
        return _Case.SWITCHED_OFF if case is _Case.SEEMS_OFF and op.processes - processes <= off else case

    for case, ops in grouped(found, diagnose):
        why, fix = _explain(case, ops)
        severity = Severity.NOTE if case is _Case.PASSED_OVER else None
        yield Cause(f"{subject(ops)} ran without Tensor Cores", why, fix, ops, severity)
    if not found and (kernels := missed_kernels(run, ["float32"])):
        yield _by_kernels(run, kernels)
    for engine in run.engines:
        plain = [op for op in layers(run, engine) if op.tensor_cores is Verdict.NO and not op.problem.is_thin]
        if plain and not low_precisions(run, engine):
            why = "the engine is built for FP32, and TensorRT timed no TF32 tactic faster, or had none"
            yield Cause(f"{subject(plain)} ran without Tensor Cores", why, "build with --fp16", plain, Severity.NOTE)


def _by_kernels(run: Run, kernels: list[Kernel]) -> Cause:
    gpu = run.inputs[kernels[0].input].gpu
    message = f"{counted(len(kernels), 'FP32 convolution kernel')} ran without Tensor Cores"
    half = 'use mixed precision (PyTorch: torch.autocast("cuda", dtype=torch.float16))'
    if any(kernel.purpose.is_convolution and kernel.tensor_cores is Verdict.YES for kernel in run.kernels):
        why = "other convolutions do use them, so a plain kernel was probably preferred for these shapes"
        return Cause(message, why, f"for more speed, {half}", severity=Severity.NOTE, kernels=kernels)
    if gpu and not gpu.has_tf32:
        return Cause(message, f"the Tensor Cores of {gpu.name} need half-precision data", half, kernels=kernels)
    why = "no convolution used them, so TF32 is probably off" + ("" if gpu else ", or the GPU predates Ampere")
    return Cause(message, why, f"allow TF32 (PyTorch: {_ALLOW}); or {half}", kernels=kernels)


def _is_blocked_otherwise(op: Operation) -> bool:
    """`bypassed-cudnn` or, where conversion to FP16 was allowed, `conv3d-unsupported` gives the cause."""
    if op.plan.api is Api.FRAMEWORK:
        return True
    converts = (op.math_type or "").endswith("ALLOW_CONVERSION")
    return converts and support.obstacle_3d(op.problem, op.version, op.gpu) is not None


def _diagnose(op: Operation, *, has_tf32: bool) -> _Case:
    if (op.gpu and not op.gpu.has_tf32) or (op.version and op.version < support.FIRST_TF32):
        return _Case.NEEDS_HALF
    if op.plan.tf32_disabled:
        return _Case.OVERRIDDEN
    if op.math_type == FMA_MATH:
        return _Case.FORBIDDEN
    if op.tf32_allowed is False:
        return _Case.SWITCHED_OFF
    if op.plan.api is not Api.LEGACY and not has_tf32 and not op.tf32_allowed:
        return _Case.SEEMS_OFF
    return (
        _Case.PLAIN_ALGORITHM
        if support.lacks_tensor_form(op.algo) and not has_tf32 and not op.tuned
        else _Case.PASSED_OVER
    )


def _explain(case: _Case, ops: list[Operation]) -> tuple[str, str]:
    autocast = advice.in_framework(ops, pytorch='torch.autocast("cuda", dtype=torch.float16)')
    half = f"use mixed precision ({autocast})"
    where = "" if ops[0].gpu else "on Ampere or newer, "
    if case is _Case.NEEDS_HALF:
        gpus = [op.gpu.name for op in ops if op.gpu and not op.gpu.has_tf32]
        limit = f"the Tensor Cores of {listed(gpus)} need" if gpus else f"cuDNN {ops[0].version} has no TF32, and needs"
        return f"{limit} half-precision data, whatever the math type", half
    if case is _Case.OVERRIDDEN:
        return "NVIDIA_TF32_OVERRIDE=0 turns TF32 off", f"unset NVIDIA_TF32_OVERRIDE, or {half}"
    if case is _Case.FORBIDDEN:
        how = advice.in_framework(ops, pytorch=_ALLOW, others="C API: CUDNN_DEFAULT_MATH")
        return f"the math type is {FMA_MATH}, which turns TF32 off", f"{where}allow TF32 ({how}); or {half}"
    if case is _Case.SWITCHED_OFF:
        return "the trace shows that PyTorch has TF32 off", f"allow TF32 ({_ALLOW}); or {half}"
    if case is _Case.SEEMS_OFF:
        how = advice.in_framework(ops, pytorch=_ALLOW, others="JAX: leave the matmul precision at its default")
        return (
            "no FP32 convolution of the process used them, so TF32 is probably off",
            f"{where}allow TF32 ({how}); or {half}",
        )
    if case is _Case.PLAIN_ALGORITHM:
        better = listed(support.TENSOR_ALGORITHMS[op.kind][0] for op in ops)
        return "the algorithm has no TF32 form", f"{where}use {better}; or {half}"
    return "TF32 is allowed, and a plain kernel was preferred for these shapes", f"for more speed, {half}"
