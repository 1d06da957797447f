from __future__ import annotations

from collections.abc import Iterator

from cudnnaudit.evidence.pace import is_limited_by_launches
from cudnnaudit.families.convolution import support
from cudnnaudit.model.audit import Operation, Run
from cudnnaudit.model.names import Api, Severity, Verdict
from cudnnaudit.model.wording import duration, percent
from cudnnaudit.remedies.autotune import AUTOTUNE
from cudnnaudit.remedies.channels_last import CHANNELS_LAST
from cudnnaudit.remedies.mixed_precision import MIXED_PRECISION
from cudnnaudit.remedies.pad import PAD
from cudnnaudit.remedies.rebuild_engine import REBUILD_ENGINE
from cudnnaudit.remedies.remedy import Remedy, Scope
from cudnnaudit.rules.convolution import suspects
from cudnnaudit.rules.rule import Cause, Gate, rule
from cudnnaudit.rules.selection import advisable, layers
from cudnnaudit.rules.tensorrt.options import in_half
from cudnnaudit.rules.worthwhile import may_gain_from_channels_last

_LARGE_SHARE = 0.1
_SMALLER_FILTER = "replace the large filter with separable ones or an FFT"

_Option = tuple[str, tuple[Remedy, ...]]
"""A change in words, and its remedies."""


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
            options = list(_in_engine(run, op) if op.api is Api.TENSORRT else _options(run, op))
            fix = "; or ".join(words for words, _ in options) or "change the layer's shape: no setting is left to try"
            remedies = list(dict.fromkeys(remedy for _, own in options for remedy in own))
            message = f"one convolution takes {percent(share)} of the GPU's time"
            yield Cause(message, why, fix, [op], remedies=remedies)


def _in_engine(run: Run, op: Operation) -> Iterator[_Option]:
    scope = Scope.of_run(run, [op])
    if support.has_huge_filter(op.problem):
        yield _SMALLER_FILTER, ()
    elif op.dtype == "float32":
        yield in_half(scope), (MIXED_PRECISION,)
    elif op.dtype == "int8":
        yield f"leave this layer unquantised and {in_half(scope)}", (REBUILD_ENGINE,)
    else:
        yield "rebuild with more workspace", (REBUILD_ENGINE,)
    if op.dtype != "float32" and op.problem.is_thin and op.groups == 1:
        yield "pad its input channels", (PAD,)


def _options(run: Run, op: Operation) -> Iterator[_Option]:
    is_huge = support.has_huge_filter(op.problem)
    if is_huge:
        yield _SMALLER_FILTER, ()
        if op.problem.is_half:
            yield "time this layer in FP32, in which a 51×51 filter was 60 times faster", ()
    if not AUTOTUNE.is_in_use(op):
        yield AUTOTUNE.advise([op]), (AUTOTUNE,)
    if suspect := suspects.likeliest(op):
        yield suspect.fix, suspect.remedies
    if is_huge:
        return
    if op.problem.is_thin and op.problem.groups == 1:
        yield "pad the input channels to 8", (PAD,)
    if not MIXED_PRECISION.is_in_use(op):
        if not is_limited_by_launches(run):
            yield "try half precision", (MIXED_PRECISION,)
    elif may_gain_from_channels_last(run, [op]):
        yield "try channels-last data", (CHANNELS_LAST,)
