from __future__ import annotations

from collections.abc import Iterator

from cudnnaudit.model.audit import Operation, Run
from cudnnaudit.model.names import Evidence, KernelRole, Layout, Purpose, Severity, Verdict
from cudnnaudit.model.wording import percent
from cudnnaudit.remedies.channels_last import CHANNELS_LAST
from cudnnaudit.rules.rule import Cause, Symptom, rule
from cudnnaudit.rules.selection import advisable, subject

_NOTICEABLE = 0.02
"""Of the GPU's time. Below it, the change is not worth a warning."""


@rule("layout-transposes", Severity.WARNING, symptom=Symptom.TRANSPOSES)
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
    if all(op.problem.is_thin for op in ops):
        ops = []
    names = {name for op in ops for name in op.kernels}
    kernels = [k for k in run.kernels if k.role is KernelRole.LAYOUT and (k.name in names or k.unclaimed_calls)]
    loose_us = sum(kernel.unclaimed_us for kernel in kernels if kernel.purpose is Purpose.TRANSPOSE)
    if ops:
        message = f"{subject(ops)} on Tensor Cores with NCHW data"
    elif loose_us > _NOTICEABLE * run.gpu_time_us and _has_loose_tensor_kernels(run):
        message = "Tensor Core convolutions convert their data between NCHW and NHWC"
    else:
        return
    cost = sum(op.layout_us for op in ops) + sum(kernel.unclaimed_us for kernel in kernels)
    if cost:
        message += f": layout kernels take {percent(cost / run.gpu_time_us)} of the GPU's time"
    yield Cause(
        message,
        "Tensor Core kernels work on NHWC, so cuDNN converts these tensors on every call",
        CHANNELS_LAST.advise(ops),
        ops,
        severity=Severity.NOTE if 0 < cost < _NOTICEABLE * run.gpu_time_us else None,
        remedies=(CHANNELS_LAST,),
        kernels=kernels,
        cost_us=cost or None,
    )


def _has_loose_tensor_kernels(run: Run) -> bool:
    return any(k.unclaimed_calls and k.purpose.is_convolution and k.tensor_cores is Verdict.YES for k in run.kernels)


def _is_transposed(op: Operation) -> bool:
    if op.timed_calls:
        return op.is_transposed and not CHANNELS_LAST.is_in_use(op)
    if op.layout is not Layout.CHANNELS_FIRST or op.x is None or set(op.x.dims[2:]) == {1}:
        return False
    if op.problem.is_3d and op.version and op.version.major < 8:
        return False  # NCDHW is the only layout that these versions put on Tensor Cores.
    return not (op.evidence is Evidence.ENGINE and op.tensor_cores is Verdict.LIKELY)
