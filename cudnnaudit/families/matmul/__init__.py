"""Matrix products, single and batched."""

from cudnnaudit.families.family import Family
from cudnnaudit.families.matmul import verdicts
from cudnnaudit.families.matmul.problem import Matmul

FAMILY = Family(Matmul, verdicts.judge, operators=r"aten::mm$")
