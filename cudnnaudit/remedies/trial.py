"""A remedy as `tune` tries it. The lines that a trial runs are the lines that the user gets."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import TYPE_CHECKING, NamedTuple

from cudnnaudit.evidence.estimates.pace import is_limited_by_launches, pace_of
from cudnnaudit.model.older_pytorch import Release, release_of
from cudnnaudit.model.steps import Idle
from cudnnaudit.model.whole_loop import WholeLoop

if TYPE_CHECKING:
    from cudnnaudit.model.audit import Audit
    from cudnnaudit.model.kernels import Kernel
    from cudnnaudit.model.survey import SeenModel, Survey
    from cudnnaudit.remedies.edits import Edit
    from cudnnaudit.remedies.remedy import Remedy

ForModel = Callable[["SeenModel", str], list[str]]
LIGHTNING, TRAINER = "lightning", "trainer"
VOLTA, AMPERE = (7, 0), (8, 0)
WORTH_A_TRIAL = 0.03
"""Of the kernels' time, or of the step. A smaller gain would be lost in the noise."""
_CONVOLUTIONS_MATTER = 0.15
_WAITS_FOR_DATA = 0.5
_ONLY_LAUNCHES = 0.6
"""Of a step. Below it, the kernels are long enough to matter once a CUDA graph has taken the host out."""


class Stage(IntEnum):
    """The order in which the lines of several changes run."""

    SWITCHES = auto()
    LAYERS = auto()
    WRAPPERS = auto()
    LOOP = auto()
    LOADER = auto()
    START = auto()
    """It must be there from the program's start, so its trial takes a process of its own."""
    COMPILER = auto()


@dataclass(frozen=True, eq=False)
class Change:
    remedy: Remedy
    stage: Stage
    once: str = ""
    """Lines for the whole program."""
    for_model: ForModel = lambda _model, _name: []
    """Lines for a model of this name."""
    for_outputs: Callable[[SeenModel], str] = lambda _model: ""
    """The argument of `Tensor.to` that makes an output `x` of the model fit for the program's own code again."""
    undo: str = ""
    undo_for_model: ForModel = lambda _model, _name: []
    """These take it back after a trial. Precision, layouts, hooks and `forward` methods are put back anyway."""
    by_hand: str = ""
    """What to do or to mind beside its lines."""
    edits: tuple[Edit, ...] = ()
    """Those that a patch makes, and that no added line can."""
    from_outside: Mapping[str, object] = field(default_factory=dict)
    """The fields of a `TrialRequest` by which a trial does the same as those edits."""
    arguments: Mapping[str, str] = field(default_factory=dict)
    """By harness, the arguments that take the place of all of the above."""
    dtype: str | None = None
    needs: tuple[str, ...] = ()
    """Remedies that it is always tried with, where those are tried at all."""
    pairs_with: tuple[str, ...] = ()
    """Those that it is also tried with, since neither need gain alone."""
    is_fallback: bool = False
    """A way to compile that is tried only where all others fail."""
    remark: str = ""
    """What the report must say of it."""

    def touches(self, model: SeenModel) -> bool:
        return bool(self.for_model(model, "model") or self.for_outputs(model))

    @property
    def compiles(self) -> bool:
        return self.stage is Stage.COMPILER

    @property
    def slot(self) -> object:
        """Two changes of one slot exclude each other."""
        if self.remedy.changes_numerics:
            return "precision"
        return self.stage if self.stage in (Stage.LOADER, Stage.COMPILER) else self.remedy.name


class Candidate(NamedTuple):
    """A change that applies to the program."""

    change: Change
    is_promising: bool
    """The audit expects something of it."""


class Program(NamedTuple):
    """What is known of the one that is tuned. Without an audit that has times, every share counts as large."""

    seen: Survey
    audit: Audit | None
    loop: WholeLoop = WholeLoop()

    @property
    def capability(self) -> tuple[int, int]:
        return self.seen.capability or AMPERE

    @property
    def pytorch(self) -> Release | None:
        return release_of(self.seen.torch_version)

    @property
    def has_tensor_cores(self) -> bool:
        gpus = [source.gpu for source in self.audit.inputs if source.gpu] if self.audit else []
        return self.capability >= VOLTA and all(gpu.has_tensor_cores for gpu in gpus)

    @property
    def waits_for_launches(self) -> bool:
        return self.audit is not None and is_limited_by_launches(self.audit)

    @property
    def waits_for_data(self) -> bool:
        pace = pace_of(self.audit) if self.audit else None
        return pace is not None and pace.share(Idle.LOADER, Idle.COPIES) > _WAITS_FOR_DATA

    @property
    def convolution_share(self) -> float:
        return self.audit.convolution_time_us / self.audit.gpu_time_us if self.audit else 1

    @property
    def convolutions_matter(self) -> bool:
        return self.convolution_share > _CONVOLUTIONS_MATTER

    def kernel_share(self, is_counted: Callable[[Kernel], bool]) -> float:
        if self.audit is None:
            return 1
        return sum(each.gpu_time_us or 0 for each in self.audit.kernels if is_counted(each)) / self.audit.gpu_time_us

    def idle_share(self, cause: Idle) -> float:
        pace = pace_of(self.audit) if self.audit else None
        return pace.share(cause) if pace else 1

    def for_kernels(self, change: Change, *, is_promising: bool) -> Candidate:
        """Faster kernels would only wait longer for their launches."""
        return Candidate(change, is_promising and not (self.audit and self.idle_share(Idle.LAUNCHES) > _ONLY_LAUNCHES))


def wrapping(model: SeenModel, name: str, wrapper: str) -> str:
    """`wrapper` has `{}` for the function. It stays a method, which a deep copy binds anew and a pickle leaves out.

    Wrapped as a bound one, it would make a copy such as an EMA run on the original's weights.
    """
    if model.forward_is_method:
        return f"{name}.forward = MethodType({wrapper.format(f'{name}.forward.__func__')}, {name})"
    return f"{name}.forward = {wrapper.format(f'{name}.forward')}"
