"""What a family of operations provides, and what it is given."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from cudnnaudit.model.names import KernelRole
from cudnnaudit.model.operations import Judgement, Observation
from cudnnaudit.model.plans import Plan
from cudnnaudit.model.problems import Problem

if TYPE_CHECKING:
    from cudnnaudit.model.kernels import Classification
    from cudnnaudit.model.profiles import Launch, Operator


class LaunchedKernel(NamedTuple):
    launch: Launch
    named: Classification

    @property
    def name(self) -> str:
        return self.launch.name

    @property
    def may_be_math(self) -> bool:
        """An unknown kernel within an operator may be the one that does the work."""
        return self.named.role is KernelRole.MATH or (self.named.family is None and not self.named.in_framework)


class Nest(NamedTuple):
    """One call of a framework's operator in a trace, with all that happened inside it."""

    outer: Operator
    inner: Sequence[Operator]
    kernels: Sequence[LaunchedKernel]


class TracedCall(NamedTuple):
    """One execution of a problem, as a trace shows it."""

    problem: Problem
    plan: Plan
    kernels: Sequence[LaunchedKernel]
    """Those that count as its own."""
    is_trial: bool = False
    is_tuned: bool = False
    tf32_allowed: bool | None = None


def _none(_nests: Sequence[Nest], _operators: Sequence[Operator]) -> Iterable[TracedCall]:
    return ()


@dataclass(frozen=True, slots=True)
class Family:
    problem: type[Problem]
    """It knows the family's name and noun, and a problem's FLOPs, bytes and shape in words."""
    judge: Callable[[Observation], Judgement]
    """What a log's descriptors and plan prove. Kernels and counters overrule it."""
    operators: str
    """A pattern for the names of the framework's operators that a trace's reader must keep."""
    outermost: frozenset[str] = frozenset()
    """Those among them whose call is an operation."""
    from_operators: Callable[[Sequence[Nest], Sequence[Operator]], Iterable[TracedCall]] = _none
    """Given the calls of `outermost` that no log accounts for, and all operators that were kept."""

    @property
    def name(self) -> str:
        return self.problem.family
