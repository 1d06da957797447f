"""What a remedy is: one change to a program, in words, as code, and as a replay applies it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.names import CONVOLUTION
from cudnnaudit.model.operations import Observation

Operations = Sequence[Observation]

C_API, ELSEWHERE = "C API", "elsewhere"
"""They stand among the frameworks in a remedy's code."""


def any_gpu(_gpu: Gpu) -> bool:
    return True


def has_tensor_cores(gpu: Gpu) -> bool:
    return gpu.has_tensor_cores


def has_tf32(gpu: Gpu) -> bool:
    return gpu.has_tf32


class Scope(NamedTuple):
    """The work that a remedy is advised for. A profile of kernels alone has no operations."""

    operations: Operations = ()
    families: frozenset[str] = frozenset({CONVOLUTION})
    framework: str | None = None
    """The one that ran all of it, where the input tells."""
    gpu: Gpu | None = None

    @classmethod
    def of(cls, operations: Operations) -> Scope:
        if not operations:
            return cls()
        frameworks, gpus = {op.framework for op in operations}, {op.gpu for op in operations}
        return cls(
            operations,
            families=frozenset(op.family for op in operations),
            framework=frameworks.pop() if len(frameworks) == 1 else None,
            gpu=gpus.pop() if len(gpus) == 1 else None,
        )


class FixRole(Enum):
    """A replay combines one enabling fix with the shaping ones, and then with tuning."""

    ENABLING = auto()
    SHAPING = auto()
    TUNING = auto()
    BACK_END = auto()
    """It excludes the others of its role, and is tried only with the fixes that it `needs`."""


@dataclass(frozen=True, slots=True)
class ReplayFix:
    """A remedy as `reproduce` tries it on one family's cases."""

    label: str
    family: str
    role: FixRole
    apply: Callable[[Any], Any]
    """From a case to a changed one. A case that it does not bear on stays as it is."""
    is_supported: Callable[[Gpu], bool] = has_tensor_cores
    is_worth_tuning: bool = True
    """Autotuning is what takes a replay's time, so it is not tried on top of every fix."""
    needs: tuple[str, ...] = ()
    """The labels of the fixes that let it run, where they bear on the case."""


@dataclass(frozen=True, slots=True)
class Remedy:
    name: str
    words: str
    code: Callable[[Scope], Mapping[str, str]]
    """For each framework that may have run the work, what to write in its version."""
    is_in_use: Callable[[Observation], bool]
    """Whether the input shows that this operation has it already."""
    is_supported: Callable[[Gpu], bool] = has_tensor_cores
    changes_numerics: bool = False
    """By more than the order of a sum does."""
    fixes: tuple[ReplayFix, ...] = ()

    def how(self, work: Scope | Operations) -> str:
        """The code for the framework that ran the work; or else each framework's, under its name."""
        scope = work if isinstance(work, Scope) else Scope.of(work)
        forms = self.code(scope)
        if scope.framework and scope.framework in forms:
            return forms[scope.framework]
        return "; ".join(f"{name}: {code}" for name, code in forms.items())

    def advise(self, work: Scope | Operations) -> str:
        """`allow TF32 (PyTorch: ...)`."""
        how = self.how(work)
        return f"{self.words} ({how})" if how else self.words
