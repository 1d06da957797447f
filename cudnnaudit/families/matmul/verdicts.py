"""Judges from cuBLAS's logs alone whether a matrix product ran on Tensor Cores."""

from __future__ import annotations

from cudnnaudit.families.cudnn import UNTOLD
from cudnnaudit.model.operations import Judgement, Observation


def judge(op: Observation) -> Judgement:
    return UNTOLD
