from __future__ import annotations

from collections.abc import Iterator

from cudnnaudit.model.audit import Operation, Run
from cudnnaudit.model.names import Evidence, KernelRole, Layout, Purpose, Severity, Verdict
from cudnnaudit.model.wording import percent
from cudnnaudit.rules import advice
from cudnnaudit.rules.rule import Cause, advisable, rule, subject

_NOTICEABLE = 0.02


@rule("layout-transposes", Severity.WARNING)
def layout_transposes(run: Run) -> Iterator[Cause]:
    """Tensor Core convolutions pay for conversions between NCHW and NHWC.

    Tensor Core kernels work on channels-last data, so for NCHW tensors cuDNN transposes the inputs before each call,
    and often the output after it.

    Keep the whole model channels-last. In PyTorch, convert both the model and its input with
    `.to(memory_format=torch.channels_last)` (`channels_last_3d` for 3-D). Batch normalisation gains from it too.
    Measure the change: with channel counts that are no multiple of 8 it can lose.

    1×1 convolutions that cuDNN hands to cuBLAS need no conversion, and are not counted. With a profile,
    the finding costs what the layout kernels took, and only convolutions that launched a transpose count. Under
    2% of the GPU's time it is a note.
    """
    ops = [op for op in advisable(run.convolutions) if op.on_tensor_cores and _is_transposed(op)]
    why = "Tensor Core kernels work on NHWC, so cuDNN converts these tensors on every call"
    message = f"{subject(ops)} on Tensor Cores with NCHW data" if ops else ""
    ops = ops if any(not op.problem.is_thin for op in ops) else []
    names = {name for op in ops for name in op.kernels}
    kernels = [k for k in run.kernels if k.role is KernelRole.LAYOUT and (k.name in names or k.unclaimed_calls)]
    loose_us = sum(kernel.unclaimed_us for kernel in kernels if kernel.purpose is Purpose.TRANSPOSE)
    if not ops and loose_us > _NOTICEABLE * run.gpu_time_us and _has_loose_tensor_kernels(run):
        message = "Tensor Core convolutions convert their data between NCHW and NHWC"
    elif not ops:
        return
    if cost := sum(op.layout_us for op in ops) + sum(kernel.unclaimed_us for kernel in kernels):
        message += f": layout kernels take {percent(cost / run.gpu_time_us)} of the GPU's time"
    severity = Severity.NOTE if 0 < cost < _NOTICEABLE * run.gpu_time_us else None
    yield Cause(message, why, _fix(ops), ops, severity, kernels=kernels, cost_us=cost or None)


def _has_loose_tensor_kernels(run: Run) -> bool:
    return any(k.unclaimed_calls and k.purpose.is_convolution and k.tensor_cores is Verdict.YES for k in run.kernels)


def _is_transposed(op: Operation) -> bool:
    if op.timed_calls:
        return op.is_transposed and op.problem.layout is not Layout.CHANNELS_LAST
    if op.problem.layout is not Layout.CHANNELS_FIRST or op.x is None or set(op.x.dims[2:]) == {1}:
        return False
    if op.problem.is_3d and op.version and op.version.major < 8:
        return False  # NCDHW is the only layout that these versions put on Tensor Cores.
    return not (op.evidence is Evidence.ENGINE and op.tensor_cores is Verdict.LIKELY)


def _fix(ops: list[Operation]) -> str:
    three_d = {op.problem.is_3d for op in ops}
    pytorch = (
        f"convert the model and its input with .to(memory_format=torch.channels_last{'_3d' * (three_d == {True})})"
    )
    if len(three_d) > 1:
        pytorch += ", 3-D layers with channels_last_3d"
    if any(op.x and op.w and op.x.dims and op.x.dims[2] == op.w.dims[2] == 1 and not op.problem.is_3d for op in ops):
        pytorch += ", a Conv1d as a Conv2d of height 1"
    return f"keep the data channels-last ({advice.in_framework(ops, pytorch=pytorch, others='elsewhere: layout NHWC')})"
