"""Matrix products, single and batched."""

from cudnnaudit.families.family import Family
from cudnnaudit.families.matmul import by_hand, operators, verdicts
from cudnnaudit.families.matmul.problem import Matmul

FAMILY = Family(
    Matmul,
    verdicts.judge,
    operators=f"(?:{'|'.join([*operators.SIGNATURES, by_hand.SOFTMAX])})$",
    outermost=frozenset(operators.SIGNATURES),
    from_operators=operators.traced_calls,
)
