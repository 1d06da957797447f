"""All that a comparison needs to know about convolutions, RNNs and attention in particular."""

from __future__ import annotations

from collections.abc import Hashable

from cudnnaudit.model.names import Layout, Purpose
from cudnnaudit.model.problems import Problem


def geometry(problem: Problem, *, without_batch: bool) -> Hashable:
    """Equal for the same computation in any type and layout."""
    x = problem.x.dims if problem.x else ()
    if without_batch:
        batch_axis = 1 if problem.kind.is_rnn else 0
        x = x[:batch_axis] + x[batch_axis + 1 :]
    if problem.kind.is_convolution:
        w = problem.w.dims if problem.w else None
        return problem.kind, x, w, problem.stride, problem.padding, problem.dilation, problem.groups
    if problem.kind.is_rnn:
        return problem.kind, x, problem.detail
    return problem.kind, x


def purpose(problem: Problem) -> Purpose:
    """The kind of work that its time counts under."""
    if problem.kind.is_convolution:
        return Purpose.CONVOLUTION
    return Purpose.RNN if problem.kind.is_rnn else Purpose.ATTENTION


def shown_batch(problem: Problem) -> int | None:
    """The batch size, where the problem is a good witness of the run's."""
    if problem.kind.is_convolution and problem.x and problem.x.dims:
        return problem.x.dims[0]
    return None


def lacks_shapes(problem: Problem) -> bool:
    """Whether it comes from a trace that was made without `record_shapes`."""
    return problem.kind.is_convolution and problem.w is None


def telling_layout(problem: Problem) -> Layout | None:
    """None for an image of one pixel, which is the same in every layout."""
    if problem.x is None or set(problem.x.dims[2:]) == {1}:
        return None
    return problem.layout


def is_convolution_operator(name: str) -> bool:
    return "conv" in name
