"""Convolutions: forward, backward data and backward filter."""

from collections import Counter
from math import prod

from cudnnaudit.families.convolution import aten, operators, verdicts
from cudnnaudit.families.convolution.problem import Convolution
from cudnnaudit.families.family import Family
from cudnnaudit.model.operations import Observation

_WINOGRAD_POINTS = 36
"""A tile of 6×6, for 3×3 filters."""


def _hands_to_cublas(op: Observation, product: Observation) -> bool:
    """As a product of the filters with unfolded patches: of the whole batch, of one sample, or of one group."""
    if not (op.w and op.y and op.y.dims and product.flops):
        return False
    samples, groups = op.y.dims[0], op.groups or 1
    # FFT and Winograd engines multiply transformed tiles: one product over the channels for each point of a tile.
    is_of_tiles = (product.dtype or "").startswith("complex") or product.batch == _WINOGRAD_POINTS
    if is_of_tiles and Counter(op.problem.channels) <= Counter((product.m, product.n, product.k)):
        return True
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
