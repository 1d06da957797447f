"""Decides from a replay's own log and kernels whether a finding came back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cudnnaudit.evidence.classifier import classify_kernel
from cudnnaudit.live.replay.cases import has_strides
from cudnnaudit.model.audit import Operation, Run
from cudnnaudit.model.names import PYTORCH, Api, Purpose, Verdict
from cudnnaudit.model.reproduction import Machine, Outcome, Replay
from cudnnaudit.model.wording import counted, listed
from cudnnaudit.rules.rule import Symptom

YES, NO, CANNOT = Outcome.REPRODUCED, Outcome.NOT_REPRODUCED, Outcome.NOT_REPLAYABLE
_NO_KERNELS = CANNOT, "the profiler shows no kernels here"


def judge(symptom: Symptom, op: Operation, seen: Operation, *, padding_wins: bool = False) -> tuple[Outcome, str]:
    """`op` is the operation as the input shows it, and `seen` as its replay does."""
    if not is_same_problem(op, seen):
        return CANNOT, "PyTorch poses it to cuDNN in another layout or shape"
    is_bypassed = seen.api is Api.FRAMEWORK
    if symptom is Symptom.BYPASS:
        return (YES, "PyTorch's own fallback runs it here too") if is_bypassed else (NO, "here it reaches cuDNN")
    if op.api and (op.api is Api.FRAMEWORK) != is_bypassed:
        return CANNOT, f"PyTorch {'does not give' if is_bypassed else 'gives'} it to cuDNN here"
    if symptom is Symptom.TRANSPOSES:
        return _by_transposes(seen)
    if symptom is Symptom.UNALIGNED and op.tensor_cores is not Verdict.NO:
        return _by_padding(seen, padding_wins=padding_wins)
    if seen.tensor_cores is Verdict.NO:
        return YES, "it runs without Tensor Cores here too"
    if seen.tensor_cores is Verdict.YES:
        return NO, "here it runs on Tensor Cores"
    return CANNOT, "neither its log nor its kernels tell here whether it uses Tensor Cores"


def _by_transposes(seen: Operation) -> tuple[Outcome, str]:
    if not seen.kernels:
        return _NO_KERNELS
    if seen.is_transposed:
        return YES, "it launches layout conversions here too"
    return NO, "no layout conversion runs here"


def _by_padding(seen: Operation, *, padding_wins: bool) -> tuple[Outcome, str]:
    if not seen.kernels:
        return _NO_KERNELS
    if any(classify_kernel(name).purpose is Purpose.CONVERSION for name in seen.kernels):
        return YES, "cuDNN pads a copy here too"
    if padding_wins:
        return YES, "padded channels are faster here"
    return NO, "its channel counts cost nothing here"


def with_pytorchs_choice(
    symptom: Symptom, op: Operation, run: Run, exact: tuple[Outcome, str], chosen: Operation
) -> tuple[Outcome, str]:
    """Forcing a plan proves little of a finding whose cause was that PyTorch, or cuDNN for it, chose that plan."""
    outcome, reason = judge(symptom, op, chosen)
    if symptom is Symptom.BYPASS:
        was_switched_off = all(each.api is Api.FRAMEWORK for each in run.convolutions)
        return (YES, "it does so with cuDNN switched off") if was_switched_off and outcome is NO else (outcome, reason)
    if op.tensor_cores is not Verdict.NO or chosen.tensor_cores is not Verdict.YES or outcome is CANNOT:
        return exact
    choice = "left to choose, PyTorch's legacy path uses Tensor Cores here"
    if op.framework == PYTORCH and op.tensor_math_asked and exact[0] is YES:
        return NO, f"{choice}: cuDNN does not decline. It runs without them only if the logged plan is forced"
    return (YES, f"under the logged plan {exact[1]}; {choice}") if exact[0] is YES else exact


def is_same_problem(op: Operation, seen: Operation) -> bool:
    """Apart from fused steps and the type of the sums, which `differences` names."""
    one, other = op.problem, seen.problem
    geometries = {(p.kind, p.operand_type, p.stride, p.padding, p.dilation, p.groups) for p in (one, other)}
    pairs = ((one.x, other.x), (one.w, other.w), (one.y, other.y))
    return len(geometries) == 1 and all(a and b and a.dims == b.dims and has_strides(a, b.strides) for a, b in pairs)


def overall(replays: Sequence[Replay], flagged: int) -> tuple[Outcome, str]:
    """A finding is reproduced if any of its convolutions is."""
    outcome = next(each for each in Outcome if any(replay.outcome is each for replay in replays))
    reasons = [replay.reason for replay in replays if replay.outcome is outcome]
    reason = max(reasons, key=reasons.count)
    if flagged == 1:
        return outcome, reason
    chosen = "" if len(replays) == flagged else f" (the costliest of {flagged})"
    return outcome, f"{len(reasons)} of {counted(len(replays), 'replay')}{chosen}: {reason}"


def differences(replays: Sequence[Replay], machine: Machine) -> Iterator[str]:
    operations = [replay.operation for replay in replays]
    gpus = [op.gpu.name for op in operations if op.gpu and op.gpu.name != machine.gpu.name]
    if gpus:
        yield f"GPU {machine.gpu.name}, not {listed(gpus)}"
    elif any(op.gpu is None for op in operations):
        yield f"perhaps the GPU, which is {machine.gpu.name} and not named in the input"
    versions = [op.version for op in operations if op.version and op.version != machine.cudnn]
    if versions:
        yield f"cuDNN {machine.cudnn}, not {listed(versions)}"
    pairs = [(replay.operation, replay.seen) for replay in replays if replay.seen]
    for op, seen in pairs:
        if {op.api, seen.api} == {Api.LEGACY, Api.GRAPH}:
            yield f"the {seen.api} API, not the {op.api} API"
            break
    if any(op.problem.fused for op, _ in pairs):
        yield "fused steps are left out"
    if any(op.problem.compute_type != seen.problem.compute_type for op, seen in pairs):
        yield "PyTorch sums in another type"
