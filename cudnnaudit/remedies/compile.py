"""Fuses neighbouring elementwise operations, so that their data passes through memory once."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from cudnnaudit.evidence.estimates.gains import GainEstimator, is_of_optimizer, loose_us
from cudnnaudit.evidence.estimates.in_use import is_compiled
from cudnnaudit.model.audit import Run
from cudnnaudit.model.names import PYTORCH, KernelRole, Purpose
from cudnnaudit.model.survey import SeenModel, Survey
from cudnnaudit.remedies.remedy import Remedy
from cudnnaudit.remedies.trial import TRAINER, VOLTA, WORTH_A_TRIAL, Candidate, Change, Program, Stage, wrapping

if TYPE_CHECKING:
    from cudnnaudit.model.kernels import Kernel

_FUSABLE = (Purpose.ELEMENTWISE, Purpose.NORMALISATION, Purpose.COPY, Purpose.REDUCTION)
_CUDNN_BATCH_NORM = re.compile(r"bn_(?:fw|bw)_|batchnorm_")
"""Compiling a ResNet-50 whose batch norm was cuDNN's gained nothing."""
_SAVED = 0.45
"""Of their time. It was 44% in a BF16 ResNet-50, and more in GPT-2."""
_LEADING_SHARE = 0.4
_HOST_FACTOR = 0.7
_NO_TRACING = "`torch.jit.trace` refuses a compiled `forward`: before you export the model, `del` that attribute."


def _is_fusable(kernel: Kernel) -> bool:
    return kernel.purpose in _FUSABLE and not is_of_optimizer(kernel) and not _CUDNN_BATCH_NORM.search(kernel.name)


def can_compile(run: Run) -> bool:
    """It is PyTorch, not compiled yet, on a GPU that Triton supports."""
    is_too_old = any(source.gpu and source.gpu.capability < (7, 0) for source in run.inputs)
    return run.framework == PYTORCH and not is_compiled(run) and not is_too_old


def fusion_saving_us(run: Run) -> float:
    return _SAVED * loose_us(run, _is_fusable) if can_compile(run) else 0.0


def _suits(run: Run) -> bool:
    """A run without math is no network, and one that replays graphs may have been tuned by hand."""
    if not run.work.kernels or run.replayed_share:
        return False
    return can_compile(run) and loose_us(run, _is_fusable) > _LEADING_SHARE * run.gpu_time_us


def _step_after(estimator: GainEstimator) -> float:
    return estimator.step_after(fusion_saving_us(estimator.run), _HOST_FACTOR)


def remark_on_export(seen: Survey) -> str:
    """That comes at the program's end, which `tune` never reaches."""
    return _NO_TRACING if seen.exports else ""


def compiling(remedy: Remedy, seen: Survey, mode: str = "") -> Change:
    """The method is compiled, and not the module, so that checkpoints keep their keys."""
    # Models of one class share their compiled code, and would pass for one model whose shapes change.
    is_shared = len({model.kind for model in seen.models}) < len(seen.models)
    # In inference, each graph's run overwrites the outputs of all others. So only the busiest model gets one.
    busiest = max(seen.models, key=lambda model: model.calls)

    def is_done(model: SeenModel) -> bool:
        return model.is_compiled or model.generates

    def has_graph(model: SeenModel) -> bool:
        return bool(mode) and (seen.trains or model is busiest) and not is_done(model)

    def for_model(model: SeenModel, name: str) -> list[str]:
        settings = f', mode="{mode}"' if has_graph(model) else ""
        settings += ", dynamic=False" if is_shared else ""
        return [] if is_done(model) else [wrapping(model, name, f"torch.compile({{}}{settings})")]

    def for_outputs(model: SeenModel) -> str:
        """A graph's next run overwrites them, and the program may keep them."""
        return "copy=True" if has_graph(model) else ""

    arguments = f'torch_compile=True, torch_compile_mode="{mode}"' if mode else "torch_compile=True"
    return Change(
        remedy,
        Stage.COMPILER,
        for_model=for_model,
        for_outputs=for_outputs,
        arguments={TRAINER: arguments},
        remark=remark_on_export(seen),
    )


def has_uncompiled_model(program: Program) -> bool:
    """One that generates has a growing cache, and is compiled through a static one."""
    return program.capability >= VOLTA and not all(
        model.is_compiled or model.generates for model in program.seen.models
    )


def can_gain(program: Program) -> bool:
    fusable = program.kernel_share(lambda each: each.role is not KernelRole.MATH and not is_of_optimizer(each))
    return fusable > WORTH_A_TRIAL and not (program.audit and is_compiled(program.audit))


def _candidates(program: Program) -> Iterator[Candidate]:
    if has_uncompiled_model(program):
        yield Candidate(compiling(COMPILE, program.seen), can_gain(program))


COMPILE = Remedy(
    "compile",
    "fuse the elementwise operations",
    code=lambda _: {PYTORCH: "model = torch.compile(model)"},
    is_supported=lambda gpu: gpu.capability >= (7, 0),
    suits=_suits,
    since_pytorch=(2, 0),
    step_after=_step_after,
    candidates=_candidates,
)
