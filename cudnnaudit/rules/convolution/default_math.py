from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto

from cudnnaudit.model.audit import Operation, Run
from cudnnaudit.model.names import Severity, Verdict
from cudnnaudit.model.plans import PLAIN_MATH_TYPES
from cudnnaudit.model.wording import listed
from cudnnaudit.rules import advice
from cudnnaudit.rules.advice import Suspect
from cudnnaudit.rules.rule import Cause, advisable, grouped, rule, subject


class _Case(Enum):
    NEVER_ASKED = auto()
    DECLINED = auto()
    OUTRUN = auto()
    THIN = auto()
    RNN = auto()


@rule("default-math", Severity.ERROR, lowered_for_cost=False)
def default_math(run: Run) -> Iterator[Cause]:
    """A half-precision convolution or RNN ran through the legacy API at DEFAULT_MATH or FMA_MATH.

    Both math types keep FP16 convolutions off Tensor Cores, in every cuDNN version. The log shows which of two
    things happened:

    - Never asked for. Call `cudnnSetConvolutionMathType(desc, CUDNN_TENSOR_OP_MATH)`, or turn on the framework's
      Tensor Core switch.
    - Asked for, and cuDNN declined. The caller requested tensor-op math, cuDNN's search answered with a plan at the
      default, and the caller took that. PyTorch's legacy path shows it as DEFAULT, TENSOR_OP, DEFAULT on one thread.
      Setting the math type again changes nothing, so the finding names the likely cause instead.

    It is a note for depthwise convolutions, those with under 8 input channels, and plans that won autotuning against
    Tensor Core plans. The graph API's records print DEFAULT_MATH too; it means nothing there and is not reported.
    RNNs are reported for cuDNN 7 only: 9.19 runs them on Tensor Cores at any math type.
    """
    found = [
        op
        for op in advisable(run.operations)
        if op.problem.is_half
        and op.math_type in PLAIN_MATH_TYPES
        and (op.kind.is_convolution or op.kind.is_rnn)
        and op.tensor_cores is Verdict.NO
    ]
    for (case, suspect), ops in grouped(found, _diagnose):
        why, fix = _explain(case, suspect, ops)
        severity = Severity.NOTE if case in (_Case.THIN, _Case.OUTRUN) else None
        yield Cause(f"{subject(ops)} ran without Tensor Cores", why, fix, ops, severity)


def _diagnose(op: Operation) -> tuple[_Case, Suspect | None]:
    if op.kind.is_rnn:
        return _Case.RNN, None
    if op.problem.is_thin:
        return _Case.THIN, None
    if not op.tensor_math_asked:
        # A small workspace follows from the math type here, so only a 3-D limit is worth naming beside it.
        return _Case.NEVER_ASKED, advice.limit_3d(op)
    return (_Case.OUTRUN, None) if op.tuned else (_Case.DECLINED, advice.suspect(op))


def _explain(case: _Case, suspect: Suspect | None, ops: list[Operation]) -> tuple[str, str]:
    excluded = f"the math type is {listed(op.math_type for op in ops)}, which excludes them"
    if case is _Case.RNN:
        return excluded, "pass CUDNN_TENSOR_OP_MATH to cudnnSetRNNDescriptor_v8 (cuDNN 7: cudnnSetRNNMatrixMathType)"
    if case is _Case.THIN:
        return f"{excluded}; with under 8 input channels a group they would gain little", "nothing to change"
    if case is _Case.OUTRUN:
        return f"{excluded}; {advice.WON_AUTOTUNING.why}", advice.WON_AUTOTUNING.fix
    if case is _Case.NEVER_ASKED:
        ask = "call cudnnSetConvolutionMathType(desc, CUDNN_TENSOR_OP_MATH) before choosing the algorithm"
        why = f"{excluded}, and the log shows no request for tensor-op math"
        return (f"{why}. Also, {suspect.why}", f"{suspect.fix}, and {ask}") if suspect else (why, ask)
    why = f"tensor-op math was asked for and cuDNN declined: its search chose a plan at {ops[0].math_type}"
    if suspect:
        return f"{why}. Likely cause: {suspect.why}", suspect.fix
    return why, f"{advice.autotune(ops)}, or try channels-last data or a newer cuDNN"
