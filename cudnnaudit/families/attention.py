"""Attention."""

from __future__ import annotations

from cudnnaudit.families.cudnn import judge_sequence_layer
from cudnnaudit.families.family import Family
from cudnnaudit.model.names import ATTENTION, Purpose
from cudnnaudit.model.problems import Problem


class Attention(Problem):
    family = ATTENTION
    noun = "attention operation"
    purpose = Purpose.ATTENTION


FAMILY = Family(Attention, judge_sequence_layer, operators=r"aten::.*cudnn_attention")
