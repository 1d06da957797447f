"""Attention, forward and backward: fused, or on PyTorch's math back end."""

from cudnnaudit.families.attention import operators
from cudnnaudit.families.attention.problem import MATH, Attention
from cudnnaudit.families.cudnn import judge_sequence_layer
from cudnnaudit.families.family import Family
from cudnnaudit.model.operations import Observation


def _hands_to_cublas(op: Observation, product: Observation) -> bool:
    """The math back end's products are batched over the heads, and have both sequences' lengths among their sizes."""
    if not (op.backend == MATH and isinstance(op.problem, Attention) and op.x and op.y):
        return False
    queries, head, value_head = *op.x.dims[-2:], op.y.dims[-1]
    sizes = sorted(size or 0 for size in (product.m, product.n, product.k))
    is_batched_alike = product.batch == op.x.elements // (queries * head)
    return is_batched_alike and any(sizes == sorted((queries, op.problem.keys, each)) for each in (head, value_head))


FAMILY = Family(
    Attention,
    judge_sequence_layer,
    operators=r"aten::_?(?:scaled_dot_product_\w*attention|cudnn_attention)",
    outermost=frozenset(operators.SIGNATURES),
    from_operators=operators.traced_calls,
    hands_to_cublas=_hands_to_cublas,
)
