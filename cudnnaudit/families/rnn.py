"""Recurrent layers. Only a cuDNN log shows their shapes: x and y are steps, batch and width."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from math import prod

from cudnnaudit.families.cudnn import judge_sequence_layer
from cudnnaudit.families.family import Family
from cudnnaudit.model.names import RNN, Purpose
from cudnnaudit.model.operations import Observation
from cudnnaudit.model.problems import MOST_WORK, Dims, Problem

GATES = {"LSTM": 4, "GRU": 3, "RNN_RELU": 1, "RNN_TANH": 1}
"""By cuDNN's name for the cell."""


@dataclass(frozen=True)
class Rnn(Problem):
    family = RNN
    noun = "RNN operation"
    purpose = Purpose.RNN

    gate_width: int = field(default=0, kw_only=True)
    """The hidden size times the cell's gates; 0 for a cell that we do not know."""
    layers: int = field(default=1, kw_only=True)
    directions: int = field(default=1, kw_only=True)

    @property
    def flops(self) -> int:
        """Each of the three passes multiplies every weight with every position once."""
        if not (self.x and self.y):
            return 0
        state = self.y.dims[-1] // self.directions
        first, later = self.x.dims[-1] + state, self.y.dims[-1] + state
        weights = self.directions * self.gate_width * (first + (self.layers - 1) * later)
        return min(max(2 * prod(self.x.dims[:-1]) * weights, 0), MOST_WORK)

    def _shape_parts(self) -> list[str]:
        return [*super()._shape_parts(), self.detail]

    def likeness(self, *, any_batch: bool = False) -> Hashable:
        sizes = self.x.dims if self.x else ()
        without_batch = (*sizes[:1], *sizes[2:])
        return self.kind, without_batch if any_batch else sizes, self.detail

    @property
    def layer(self) -> tuple[Dims, str]:
        return (), self.detail


def _hands_to_cublas(op: Observation, product: Observation) -> bool:
    """cuDNN multiplies all gates' weights at once with an input or a state."""
    if not (isinstance(op.problem, Rnn) and op.x and op.y):
        return False
    sizes = {product.m, product.n, product.k}
    widths = {op.x.dims[-1], op.y.dims[-1], op.y.dims[-1] // op.problem.directions}
    return op.problem.gate_width in sizes and not sizes.isdisjoint(widths)


FAMILY = Family(Rnn, judge_sequence_layer, operators=r"aten::.*cudnn_rnn", hands_to_cublas=_hands_to_cublas)
