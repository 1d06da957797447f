"""Stores images as NHWC, which Tensor Core kernels read without a conversion."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from cudnnaudit.evidence.estimates.gains import GainEstimator, loose_us
from cudnnaudit.evidence.estimates.pace import is_limited_by_launches
from cudnnaudit.families.convolution import support
from cudnnaudit.families.convolution.case import ConvolutionCase
from cudnnaudit.model.audit import Run
from cudnnaudit.model.names import CONVOLUTION, MXNET, ONNX_RUNTIME, PYTORCH, TENSORFLOW, Fix, KernelRole, Layout
from cudnnaudit.model.operations import Observation
from cudnnaudit.model.survey import SeenModel
from cudnnaudit.remedies.remedy import ELSEWHERE, FixRole, Remedy, ReplayFix, Scope
from cudnnaudit.remedies.trial import Candidate, Change, Program, Stage

_SWITCHES = {
    MXNET: 'layout="NHWC" in convolutions and pooling, and axis=3 in batch norm',
    ONNX_RUNTIME: 'the provider option prefer_nhwc="1"',
    TENSORFLOW: 'data_format="channels_last"',
}
_NCHW_BATCH_NORM = re.compile(r"bn_(?:fw_tr|bw)_1C11")
"""cuDNN's kernels for training."""
_NORM_SAVED = 0.5
"""In an FP16 ResNet-50 they fell from 8.5 to 4.2 ms."""
_MOST_NETWORKS = 3
_SAFETENSORS = "safetensors' `save_file` refuses such weights: use `save_model`, or make them `.contiguous()`."


def _code(scope: Scope) -> Mapping[str, str]:
    three_d = [op.problem.is_3d for op in scope.operations]
    memory_format = "channels_last_3d" if three_d and all(three_d) else "channels_last"
    pytorch = f"convert the model and its input with .to(memory_format=torch.{memory_format})"
    if any(three_d) and not all(three_d):
        pytorch += ", 3-D layers with channels_last_3d"
    if any(map(_is_1d, scope.operations)):
        pytorch += ", a Conv1d as a Conv2d of height 1"
    return {PYTORCH: pytorch, ELSEWHERE: "layout NHWC", **scope.own(_SWITCHES)}


def _is_1d(op: Observation) -> bool:
    if not (op.x and op.x.dims and op.w) or op.problem.is_3d:
        return False
    return op.x.dims[2] == op.w.dims[2] == 1


def _converted(case: ConvolutionCase) -> ConvolutionCase:
    return replace(case, channels_last=True, strides=())


def _loses(run: Run) -> bool:
    """With channel counts that are no multiple of 8, cuDNN pads where it used to transpose."""
    unaligned = [op for op in run.convolutions if not op.problem.is_thin and support.unaligned_channels(op.problem)]
    return run.summary.share(unaligned) > 0.5 or is_limited_by_launches(run)


def _step_after(estimator: GainEstimator) -> float:
    layout_us = sum(op.layout_us for op in estimator.operations)
    layout_us += sum(kernel.unclaimed_us for kernel in estimator.kernels if kernel.role is KernelRole.LAYOUT)
    norm_us = loose_us(estimator.run, lambda kernel: bool(_NCHW_BATCH_NORM.search(kernel.name)))
    return estimator.step_after(layout_us + _NORM_SAVED * norm_us) if layout_us else estimator.pace.step_us


def _is_converted(model: SeenModel) -> bool:
    return bool(model.image_dims) and not model.is_channels_last


def _for_model(model: SeenModel, name: str) -> list[str]:
    """A convolution takes its weight's layout, so the input needs no line."""
    layout = "channels_last_3d" if model.image_dims == 5 else "channels_last"
    return [f"{name}.to(memory_format=torch.{layout})"] if _is_converted(model) else []


def _with_visible_images(models: Sequence[SeenModel]) -> list[SeenModel]:
    """A loss or a metric may call `.view` on these. Many are blocks of one network, which feed each other."""
    found = [model for model in models if _is_converted(model) and model.returns_images]
    return found if len(found) <= _MOST_NETWORKS else found[-1:]


def _candidates(program: Program) -> Iterator[Candidate]:
    seen = program.seen
    if program.has_tensor_cores and any(map(_is_converted, seen.models)):
        by_hand = _SAFETENSORS if seen.saves_safetensors else ""
        visible = _with_visible_images(seen.models)

        def for_outputs(model: SeenModel) -> str:
            return "memory_format=torch.contiguous_format" if any(model is each for each in visible) else ""

        change = Change(CHANNELS_LAST, Stage.LAYERS, for_model=_for_model, for_outputs=for_outputs, by_hand=by_hand)
        # The program would fail at its first checkpoint, which may come hours after all that `tune` has run.
        yield program.for_kernels(change, is_promising=program.convolutions_matter and not seen.saves_safetensors)


CHANNELS_LAST = Remedy(
    "channels-last",
    "keep the data channels-last",
    code=_code,
    is_in_use=lambda op: op.layout is Layout.CHANNELS_LAST,
    loses=_loses,
    step_after=_step_after,
    fixes=(ReplayFix(Fix.CHANNELS_LAST, CONVOLUTION, FixRole.SHAPING, _converted),),
    candidates=_candidates,
    why_untried=lambda seen: _SAFETENSORS.rstrip(".") if seen.saves_safetensors else None,
)
