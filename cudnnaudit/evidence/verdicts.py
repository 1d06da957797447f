"""Judges whether an operation ran on Tensor Cores, by the strongest evidence that there is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cudnnaudit.families import FAMILIES, cudnn
from cudnnaudit.families.convolution import support
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.names import Api, Evidence, Verdict
from cudnnaudit.model.operations import Judgement, Measurement, Observation, Operation
from cudnnaudit.model.readings import Input
from cudnnaudit.model.wording import counted, listed

_ASSUMED_GPUS = (Gpu("V100", (7, 0), True), Gpu("T4", (7, 5), True), Gpu("A100", (8, 0), True))


def judge(op: Observation) -> Judgement:
    return _by_kernels(op.measurement) or judge_by_plan(op)


def judge_by_plan(op: Observation) -> Judgement:
    """What a log alone proves."""
    if op.gpu and not op.gpu.has_tensor_cores:
        return Judgement(Verdict.NO, Evidence.DESCRIPTOR, f"{op.gpu.name} has no Tensor Cores")
    if op.api is Api.TENSORRT:
        why = "its tactic's name does not tell" if op.kernels else "its tactic is not named"
        return Judgement(Verdict.UNKNOWN, Evidence.NONE, why)
    family = FAMILIES.get(op.family)
    return family.judge(op) if family else cudnn.by_engine(op)


def _by_kernels(measurement: Measurement) -> Judgement | None:
    """None where the kernels do not tell, so that the log's verdict stands."""
    verdicts = {verdict for verdict, _ in measurement.seen}
    if not verdicts or Verdict.UNKNOWN in verdicts:
        return None
    evidence = Evidence.weakest(evidence for _, evidence in measurement.seen)
    if len(verdicts) > 1:
        return Judgement(Verdict.UNKNOWN, evidence, "some calls launched a Tensor Core kernel, and some did not")
    if Verdict.YES in verdicts:
        return Judgement(Verdict.YES, evidence, "it launched a Tensor Core kernel")
    return Judgement(Verdict.NO, evidence, "none of its kernels uses Tensor Cores")


def gpu_notes(inputs: Sequence[Input], operations: Sequence[Operation], given: Gpu | None) -> Iterator[str]:
    for gpu in dict.fromkeys(each.gpu for each in inputs if each.gpu):
        if given and (gpu.capability, gpu.has_tensor_cores) != (given.capability, given.has_tensor_cores):
            yield f"The input names {gpu.name}, so --gpu {given.name} is not used for it."
    unplaced = [
        op
        for op in operations
        if op.gpu is None
        and op.plan.api in (Api.LEGACY, Api.GRAPH, Api.CUBLAS, Api.CUBLASLT)
        and not op.trial
        and op.tensor_cores is not Verdict.YES
    ]
    if not unplaced:
        return
    dependent = [op for op in unplaced if op.evidence is Evidence.DESCRIPTOR and _depends_on_gpu(op)]
    conclusions = ["every 'likely', and all advice, assumes a GPU with Tensor Cores"]
    fp32 = [op for op in dependent if op.problem.operand_type == "float32"]
    if fp32:
        conclusions.append(f"whether {counted(len(fp32), 'FP32 operation')} used TF32 depends on it")
    old_3d = [op for op in unplaced if op.problem.is_3d and op.version and op.version < support.GENERAL_3D]
    if old_3d:
        conclusions.append(
            f"{counted(len(old_3d), 'convolution')} in 3-D can use Tensor Cores only on Volta in this cuDNN"
        )
    where = ""
    if any(each.gpu for each in inputs):
        where = f" for the logged calls of {listed(inputs[op.input].path for op in unplaced)}"
    yield f"The GPU is not named{where}: {'; '.join(conclusions)}. Name it with --gpu."


def _depends_on_gpu(op: Operation) -> bool:
    return len({judge_by_plan(op.under(gpu=gpu)).verdict for gpu in _ASSUMED_GPUS}) > 1
