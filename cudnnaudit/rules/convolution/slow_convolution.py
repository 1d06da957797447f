from __future__ import annotations

from collections.abc import Iterator

from cudnnaudit.model.audit import Operation, Run
from cudnnaudit.model.names import Api, Severity, Verdict
from cudnnaudit.model.wording import duration, percent
from cudnnaudit.rules import advice
from cudnnaudit.rules.rule import Cause, advisable, layers, rule

_LARGE_SHARE = 0.1
_LARGE_FILTER = 11 * 11


@rule("slow-convolution", Severity.WARNING)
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
            each = duration(op.call_time_us)
            why = f"it ran without Tensor Cores, {each} a call" + (f" at {op.tflops:.2g} TFLOP/s" if op.tflops else "")
            yield Cause(f"one convolution takes {percent(share)} of the GPU's time", why, _fix(op), [op])


def _fix(op: Operation) -> str:
    if op.plan.api is Api.TENSORRT:
        if op.dtype == "float32":
            return "build with --fp16"
        other = (
            "leave this layer unquantised and build with --fp16"
            if op.dtype == "int8"
            else "rebuild with more workspace"
        )
        return f"{other}; or pad its input channels" if op.problem.is_thin and op.problem.groups == 1 else other
    fixes = [] if op.tuned else [advice.autotune([op])]
    if suspect := advice.suspect(op):
        fixes.append(suspect.fix)
    if op.w and op.w.elements // (op.w.dims[0] * op.w.dims[1]) > _LARGE_FILTER:
        fixes.append("replace the large filter with separable ones or an FFT")
    elif op.problem.is_thin and op.problem.groups == 1:
        fixes.append("pad the input channels to 8")
    fixes.append("try channels-last data" if op.problem.is_half else "try half precision")
    return "; or ".join(fixes)
