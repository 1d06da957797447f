"""Recurrent layers. Only a cuDNN log shows their shapes: x and y are steps, batch and width."""

from __future__ import annotations

from collections.abc import Hashable

from cudnnaudit.families.cudnn import judge_sequence_layer
from cudnnaudit.families.family import Family
from cudnnaudit.model.names import RNN, Purpose
from cudnnaudit.model.problems import Dims, Problem


class Rnn(Problem):
    family = RNN
    noun = "RNN operation"
    purpose = Purpose.RNN

    def _shape_parts(self) -> list[str]:
        return [*super()._shape_parts(), self.detail]

    def likeness(self, *, any_batch: bool = False) -> Hashable:
        sizes = self.x.dims if self.x else ()
        without_batch = (*sizes[:1], *sizes[2:])
        return self.kind, without_batch if any_batch else sizes, self.detail

    @property
    def layer(self) -> tuple[Dims, str]:
        return (), self.detail


FAMILY = Family(Rnn, judge_sequence_layer, operators=r"aten::.*cudnn_rnn")
