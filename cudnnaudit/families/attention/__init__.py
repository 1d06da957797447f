"""Attention, forward and backward: fused, or on PyTorch's math back end."""

from cudnnaudit.families.attention.problem import Attention
from cudnnaudit.families.cudnn import judge_sequence_layer
from cudnnaudit.families.family import Family

FAMILY = Family(Attention, judge_sequence_layer, operators=r"aten::.*cudnn_attention")
