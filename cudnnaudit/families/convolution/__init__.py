"""Convolutions: forward, backward data and backward filter."""

from cudnnaudit.families.convolution import aten, operators, verdicts
from cudnnaudit.families.convolution.problem import Convolution
from cudnnaudit.families.family import Family

FAMILY = Family(
    Convolution,
    verdicts.judge,
    operators=r"aten::.*conv(?!ert)",
    outermost=frozenset(aten.SIGNATURES),
    from_operators=operators.traced_calls,
)
