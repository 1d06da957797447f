from __future__ import annotations

from collections.abc import Iterator

from cudnnaudit.model.audit import Operation, Run
from cudnnaudit.model.names import Api, Severity, Verdict
from cudnnaudit.model.wording import duration, percent
from cudnnaudit.remedies.autotune import AUTOTUNE
from cudnnaudit.remedies.mixed_precision import MIXED_PRECISION
from cudnnaudit.rules.convolution import suspects
from cudnnaudit.rules.rule import Cause, Gate, rule
from cudnnaudit.rules.selection import advisable, layers

_LARGE_SHARE = 0.1
_LARGE_FILTER = 11 * 11
"""AlexNet's first, the largest in common use."""


@rule("slow-convolution", Severity.WARNING, gate=Gate.NEVER, yields_to_cause=True, shows_kernels=True)
def slow_convolution(run: Run) -> Iterator[Cause]:
    """By measured time, one convolution off Tensor Cores takes over a tenth of the GPU's time.

    Depthwise convolutions and those with few input channels are not expected on Tensor Cores, and the other rules
    leave them alone. This one reports any shape, because it is where the time goes; unless a warning or error
    already names the cause.

    Let autotuning try other plans. Failing that, change the layer: pad its input channels to 8, or replace a very
    large filter with separable ones or an FFT.
    """
    for op in (*advisable(run.convolutions), *layers(run)):
        share = (op.gpu_time_us or 0) / (run.gpu_time_us or 1)
        # Without shapes, an operation stands for every layer that shares its kernel.
        if op.tensor_cores is Verdict.NO and share > _LARGE_SHARE and op.problem.channels:
            speed = f" at {op.tflops:.2g} TFLOP/s" if op.tflops else ""
            why = f"it ran without Tensor Cores, {duration(op.call_time_us)} a call{speed}"
            fix = _in_engine(op) if op.api is Api.TENSORRT else _fix(op)
            yield Cause(f"one convolution takes {percent(share)} of the GPU's time", why, fix, [op])


def _in_engine(op: Operation) -> str:
    in_half = f"build with {MIXED_PRECISION.how([op])}"
    if op.dtype == "float32":
        return in_half
    rebuild = f"leave this layer unquantised and {in_half}" if op.dtype == "int8" else "rebuild with more workspace"
    return f"{rebuild}; or pad its input channels" if op.problem.is_thin and op.groups == 1 else rebuild


def _fix(op: Operation) -> str:
    fixes = [] if AUTOTUNE.is_in_use(op) else [AUTOTUNE.advise([op])]
    if suspect := suspects.likeliest(op):
        fixes.append(suspect.fix)
    if op.w and op.w.elements // (op.w.dims[0] * op.w.dims[1]) > _LARGE_FILTER:
        fixes.append("replace the large filter with separable ones or an FFT")
    elif op.problem.is_thin and op.problem.groups == 1:
        fixes.append("pad the input channels to 8")
    fixes.append("try channels-last data" if MIXED_PRECISION.is_in_use(op) else "try half precision")
    return "; or ".join(fixes)
