"""Judges whether an operation ran on Tensor Cores, by the strongest evidence that there is."""

from __future__ import annotations

from cudnnaudit.families import FAMILIES, cudnn
from cudnnaudit.model.names import Api, Evidence, Verdict
from cudnnaudit.model.operations import Judgement, Measurement, Observation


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
    is_counted = all(evidence is Evidence.COUNTER for _, evidence in measurement.seen)
    evidence = Evidence.COUNTER if is_counted else Evidence.KERNEL
    if len(verdicts) > 1:
        return Judgement(Verdict.UNKNOWN, evidence, "some calls launched a Tensor Core kernel, and some did not")
    if Verdict.YES in verdicts:
        return Judgement(Verdict.YES, evidence, "it launched a Tensor Core kernel")
    return Judgement(Verdict.NO, evidence, "none of its kernels uses Tensor Cores")
