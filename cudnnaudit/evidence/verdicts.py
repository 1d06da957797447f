"""Judges from a log alone whether an operation ran on Tensor Cores."""

from __future__ import annotations

from typing import NamedTuple

from cudnnaudit.evidence import support
from cudnnaudit.model.audit import Operation
from cudnnaudit.model.names import Api, Evidence, Layout, Verdict
from cudnnaudit.model.plans import ALLOW_CONVERSION, FMA_MATH, PLAIN_MATH_TYPES, TENSOR_MATH_TYPES


class Judgement(NamedTuple):
    verdict: Verdict
    evidence: Evidence
    reason: str


def judge(op: Operation) -> Judgement:
    if op.gpu and not op.gpu.has_tensor_cores:
        return _no(f"{op.gpu.name} has no Tensor Cores")
    if op.plan.notes is not None:
        return _by_engine(op, op.plan.notes)
    if op.plan.api is Api.TENSORRT:
        why = "its tactic's name does not tell" if op.kernels else "its tactic is not named"
        return Judgement(Verdict.UNKNOWN, Evidence.NONE, why)
    if op.plan.api is not Api.LEGACY:
        return Judgement(Verdict.UNKNOWN, Evidence.NONE, "the input names no engine or kernel that would tell")
    return _by_type(op) or (_convolution(op) if op.kind.is_convolution else _recurrent(op))


def _by_engine(op: Operation, notes: frozenset[str]) -> Judgement:
    def by_engine(verdict: Verdict, reason: str) -> Judgement:
        return Judgement(verdict, Evidence.ENGINE, reason)

    if "TENSOR_CORE" not in notes:
        return by_engine(Verdict.NO, "the engine has no Tensor Core note")
    if op.failed_calls == op.calls:
        return by_engine(Verdict.UNKNOWN, "every call failed")
    if op.problem.operand_type == "float32" and op.plan.tf32_disabled:
        return by_engine(Verdict.UNKNOWN, "the engine can use Tensor Cores, but NVIDIA_TF32_OVERRIDE turns TF32 off")
    # The engines that call cuBLAS carry the note whichever kernel cuBLAS picks. Their numbers change between
    # versions; their mark is that they have no tile to choose.
    if op.kind.is_convolution and {name for name, _ in op.plan.knobs} <= {"WORKSPACE"}:
        return by_engine(Verdict.LIKELY, "the engine permits Tensor Cores, and leaves the kernel to cuBLAS")
    return by_engine(Verdict.YES, "the engine is a Tensor Core engine")


def _by_type(op: Operation) -> Judgement | None:
    """What the data type and math type decide. None where they permit Tensor Cores."""
    dtype, math = op.problem.operand_type, op.math_type
    if math == FMA_MATH and (op.kind.is_convolution or not op.problem.is_half):
        return _no(f"{math} forbids them")
    if op.problem.is_half and math in PLAIN_MATH_TYPES:
        # The documents put RNNs under the same rule, but 9.19 ran them on Tensor Cores at every math type.
        if op.kind.is_convolution or (op.version and op.version.major < 8):
            return _no(f"{math} excludes them for half-precision data")
        return _unknown(f"{math} does not ask for them")
    if op.problem.is_half or (dtype == "float32" and math == ALLOW_CONVERSION):
        return None if math in TENSOR_MATH_TYPES else _unknown(f"{math} is a math type that we do not know")
    if dtype in ("float32", "float64"):
        if op.version and op.version < support.FIRST_TF32:
            return _no(f"cuDNN {op.version} has no Tensor Core kernels for {dtype} data")
        if op.gpu and not op.gpu.has_tf32:
            return _no(f"the Tensor Cores of {op.gpu.name} do not take {dtype} data")
    if dtype == "float32" and op.plan.tf32_disabled:
        return _no("NVIDIA_TF32_OVERRIDE=0 turns TF32 off")
    if dtype == "float32" and op.gpu:
        return None
    if support.lacks_tensor_form(op.algo):
        return _no("the algorithm has no Tensor Core form")
    if dtype == "float32":
        return _unknown("TF32 is permitted, and needs an Ampere or newer GPU")
    return _unknown(f"the descriptors do not tell for {dtype} data")


def _convolution(op: Operation) -> Judgement:
    problem = op.problem
    if support.lacks_tensor_form(op.algo):
        return _no("the algorithm has no Tensor Core form")
    if obstacle := support.obstacle_3d(problem, op.version, op.gpu):
        return _no(obstacle)
    if support.refuses_channels(problem, op.version):
        return _no(f"cuDNN {op.version} needs channel counts that are multiples of 8 in this layout")
    algorithms = support.TENSOR_ALGORITHMS[op.kind]
    doubts = {
        f"{op.algo} is an algorithm that we do not know": op.algo not in algorithms,
        "it needs a Volta GPU in this version": problem.is_3d and not op.gpu and _is_before_8(op),
        "non-fused Winograd is permitted Tensor Cores, and was measured without": (
            op.algo == algorithms[1] and not _is_before_8(op)
        ),
        "depthwise and thinly grouped convolutions mostly run without": problem.is_thin and problem.groups != 1,
        "this version does not pad its channels": (
            bool(support.unaligned_channels(problem, 8)) and not support.pads_channels(problem, op.version)
        ),
        "its tensors are not packed": problem.layout is Layout.STRIDED,
        "a pointer is not 16-byte aligned": (op.alignment or 16) < 16,
        "every call failed": op.failed_calls == op.calls,
    }
    doubt = next((doubt for doubt, applies in doubts.items() if applies), None)
    return _unknown(doubt) if doubt else _likely("the math type and algorithm permit them")


def _recurrent(op: Operation) -> Judgement:
    widths = [tensor.dims[-1] for tensor in (op.x, op.y) if tensor]
    if op.failed_calls == op.calls:
        return _unknown("every call failed")
    if any(width % 8 for width in widths):
        return _unknown("its sizes are not multiples of 8")
    return _likely("the math type permits them")


def _is_before_8(op: Operation) -> bool:
    return op.version is not None and op.version.major < 8


def _no(reason: str) -> Judgement:
    return Judgement(Verdict.NO, Evidence.DESCRIPTOR, reason)


def _likely(reason: str) -> Judgement:
    return Judgement(Verdict.LIKELY, Evidence.DESCRIPTOR, reason)


def _unknown(reason: str) -> Judgement:
    return Judgement(Verdict.UNKNOWN, Evidence.DESCRIPTOR, reason)
