"""Convolutions: forward, backward data and backward filter."""

from math import prod

from cudnnaudit.families.convolution import aten, operators, verdicts
from cudnnaudit.families.convolution.problem import Convolution
from cudnnaudit.families.family import Family
from cudnnaudit.model.operations import Observation


def _hands_to_cublas(op: Observation, product: Observation) -> bool:
    """As a product of the filters with unfolded patches: of the whole batch, of one sample, or of one group."""
    if not (op.w and op.y and op.y.dims and product.flops):
        return False
    samples, groups = op.y.dims[0], op.groups or 1
    has_filters = {op.problem.channels[1], prod(op.w.dims[1:])} <= {product.m, product.n, product.k}
    return has_filters and any(product.flops * parts == op.flops for parts in (1, samples, groups, samples * groups))


FAMILY = Family(
    Convolution,
    verdicts.judge,
    operators=r"aten::.*conv(?!ert)",
    outermost=frozenset(aten.SIGNATURES),
    from_operators=operators.traced_calls,
    hands_to_cublas=_hands_to_cublas,
)
