"""What `profile` saw of a program outside its traced steps. It travels in the trace."""

from __future__ import annotations

from typing import NamedTuple

from cudnnaudit.model.steps import Phase

_FEW_SHAPES = 4


class HostLine(NamedTuple):
    """A line of the user's code at which the GPU waits for the host."""

    file: str
    line: int
    code: str
    share: float
    """Of the program's steady time."""
    own_share: float = 0.0
    """The part of that share which is spent outside models, optimizers and loaders."""


class WholeLoop(NamedTuple):
    phases: tuple[Phase, ...] = ()
    host_lines: tuple[HostLine, ...] = ()
    is_on_cpu: bool = False
    has_turned: bool = True
    """Or else the outer loop may hold phases that were never seen."""
    turn_steps: int = 1
    """A short turn of the outer loop is taken as one step. It holds so many of the inner loop's."""
    traced_share: float = 1.0
    """Of the whole time, that of the phases which a step holds."""
    unit_us: float | None = None
    """The whole time, for each call of an optimizer or, without any, of a model."""
    settled_at: int = 0
    """The number of calls after which the steps were known."""
    forward_share: float = 0.0
    padding_share: float = 0.0
    """Of the tokens."""
    trimmable_share: float = 0.0
    """That part of the tokens which lies beyond the longest sequence of its batch."""
    input_shapes: int = 0
    """The most that one model was called with."""
    recomputes: bool = False
    activations_fit: bool = False
    accumulates: bool = False
    """Its one optimizer takes the gradients of several backward passes in each step."""
    keeps_gradients: bool = False
    """It records its models' calls for a backward pass, and makes none."""

    @property
    def has_many_shapes(self) -> bool:
        return self.input_shapes > _FEW_SHAPES
