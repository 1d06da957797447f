"""Holds a changed model's outputs and gradients against the plain one's, on the same weights and batch."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import NamedTuple

import torch
from torch.utils._pytree import tree_flatten

from .capture import KeptCall, loss_in, replaced

DEFAULT_MAX_ERROR = 0.05
_NOISE_FACTOR = 2
_ROUNDING_FACTOR = 3
"""A trial rounds each layer's input too, and not only the weights."""
_MOST_ERROR = 0.75
"""An unrelated result differs by 1.4, and zeros by 1. A limit beyond this would tell nothing."""
_MOST_SIZE_RATIO = 2
_MOST_VALUES = 1 << 18
"""Of one tensor. More would cost the memory that a trial needs."""
_LOSS_SCALES = (2.0**16, 2.0**12, 2.0**8, 2.0**4, 1.0)


class _Sample(NamedTuple):
    outputs: list[torch.Tensor]
    gradients: list[torch.Tensor]
    """All in one tensor; or none."""
    infinite_outputs: int
    infinite_gradients: int


class Errors(NamedTuple):
    output: float | None = None
    gradient: float | None = None
    wrong: str | None = None
    remark: str | None = None


class Reference:
    """The plain run's results, and how far they move by themselves. It must be made before anything is changed."""

    def __init__(self, calls: Sequence[KeptCall], max_error: float | None, rounding: float) -> None:
        self._calls = calls
        self.is_random = any(map(_draws_random_numbers, calls))
        self._plain = self._samples()
        noise = self._distances(self._samples(seed=1))
        self._moved: tuple[float | None, ...] = (None, None)
        self._limits = [max(max_error or DEFAULT_MAX_ERROR, _NOISE_FACTOR * (each or 0)) for each in noise]
        if max_error is None:
            # A deep network that is still near its start blows any rounding up, the plain run's own too.
            with _rounded(calls, rounding):
                self._moved = self._distances(self._samples())
            allowed = (_ROUNDING_FACTOR * (each or 0) for each in self._moved)
            self._limits = [max(pair) for pair in zip(self._limits, allowed)]

    def errors(self, *, scales_loss: bool) -> Errors:
        """Of the models as they are now."""
        samples = self._samples(scales_loss=scales_loss)
        for plain, sample in zip(self._plain, samples):
            if [each.shape for each in plain.outputs] != [each.shape for each in sample.outputs]:
                return Errors(wrong="its outputs have other shapes")
            if sample.infinite_outputs > plain.infinite_outputs:
                return Errors(wrong="its outputs are not finite")
            if any(own.any() and not other.any() for own, other in zip(plain.outputs, sample.outputs)):
                return Errors(wrong="its outputs are rounded to 0")
            if sample.infinite_gradients > plain.infinite_gradients:
                return Errors(wrong="its gradients are not finite")
        errors = self._distances(samples)
        remark = None
        for name, error, limit, moved in zip(("outputs", "gradients"), errors, self._limits, self._moved):
            if error is not None and error > limit:
                return Errors(*errors, f"its {name} differ by {error:.2g}, past the limit of {limit:.2g}")
            if moved and limit > _MOST_ERROR:
                plain_size, size = (_size(each, name) for each in (self._plain, samples))
                if not plain_size / _MOST_SIZE_RATIO <= size <= plain_size * _MOST_SIZE_RATIO:
                    return Errors(*errors, f"its {name} have a norm of {size:.2g}, for the plain {plain_size:.2g}")
            if moved and error and error > DEFAULT_MAX_ERROR:
                remark = f"Rounding the weights alone moves the plain run's {name} by {moved:.2g}"
                remark += ", so only their size was checked." if limit > _MOST_ERROR else "."
        return Errors(*errors, remark=remark)

    def _samples(self, seed: int = 0, *, scales_loss: bool = False) -> list[_Sample]:
        samples = []
        for call in self._calls:
            for scale in _LOSS_SCALES if scales_loss else (1.0,):
                with _undisturbed(call, seed), _without_dropout(call.model, self.is_random):
                    sample = _sample(call, scale)
                if not sample.infinite_gradients or sample.infinite_outputs:
                    break
            samples.append(sample)
        return samples

    def _distances(self, samples: Sequence[_Sample]) -> tuple[float | None, float | None]:
        outputs: list[float] = []
        gradients: list[float] = []
        for plain, sample in zip(self._plain, samples):
            outputs += map(_distance, plain.outputs, sample.outputs)
            gradients += map(_distance, plain.gradients, sample.gradients)
        return max(outputs, default=None), max(gradients, default=None)


def _sample(call: KeptCall, scale: float) -> _Sample:
    output = call.again()
    leaves = tree_flatten(output)[0]
    tensors = [each for each in leaves if isinstance(each, torch.Tensor) and each.is_floating_point() and each.numel()]
    outputs, infinite = [_thinned(each) for each in tensors], _infinite(tensors)
    loss = loss_in(output)
    ends = [each for each in (tensors if loss is None else [loss]) if each.requires_grad]
    weights = [each for each in call.model.parameters() if each.requires_grad]
    if not (ends and weights):
        return _Sample(outputs, [], infinite, 0)
    with torch.inference_mode(False), torch.autocast(call.device.type, enabled=False):
        found = torch.autograd.grad(ends, weights, [_direction(each) * scale for each in ends], allow_unused=True)
    gradients = [each.to_dense() for each in found if each is not None]
    joined = [torch.cat([_thinned(each) for each in gradients]) / scale] if gradients else []
    return _Sample(outputs, joined, infinite, _infinite(gradients))


def _direction(output: torch.Tensor) -> torch.Tensor:
    """Stands in for the gradient of a loss that is a mean over the output. It is the same each time."""
    if output.numel() == 1:
        return torch.ones(output.shape, device=output.device)
    generator = torch.Generator(output.device).manual_seed(0)
    return torch.randn(output.shape, generator=generator, device=output.device) / output.numel()


def _thinned(tensor: torch.Tensor) -> torch.Tensor:
    """Evenly spaced values, scaled so that their norm stands for the whole tensor's."""
    stride = tensor.numel() // _MOST_VALUES | 1
    positions = torch.arange(0, tensor.numel(), stride, device=tensor.device)
    return tensor.detach().take(positions).cpu().double() * math.sqrt(stride)


def _size(samples: Sequence[_Sample], part: str) -> float:
    tensors = (tensor for sample in samples for tensor in getattr(sample, part))
    return math.sqrt(sum(float(tensor[tensor.isfinite()].square().sum()) for tensor in tensors))


def _infinite(tensors: Sequence[torch.Tensor]) -> int:
    return sum(tensor.numel() - int(tensor.isfinite().sum()) for tensor in tensors)


def _distance(plain: torch.Tensor, other: torch.Tensor) -> float:
    """Relative, in the L2 norm. A mask's infinities are left out."""
    if plain.shape != other.shape:
        return 1.0
    kept = plain.isfinite() & other.isfinite()
    size, difference = float(plain[kept].norm()), float((plain[kept] - other[kept]).norm())
    return difference / size if size else float(difference > 0)


def _draws_random_numbers(call: KeptCall) -> bool:
    def state() -> torch.Tensor:
        return torch.cuda.get_rng_state(call.device) if call.device.type == "cuda" else torch.get_rng_state()

    with _undisturbed(call, 0):
        before = state()
        call.again()
        return not torch.equal(before, state())


@contextmanager
def _undisturbed(call: KeptCall, seed: int) -> Iterator[None]:
    """Leaves the random state and batch norm's statistics as they were."""
    devices = [call.device] if call.device.type == "cuda" else []
    with torch.random.fork_rng(devices), _kept(list(call.model.buffers())):
        torch.default_generator.manual_seed(seed)
        for device in devices:
            torch.cuda.default_generators[device.index].manual_seed(seed)
        yield


@contextmanager
def _kept(tensors: Sequence[torch.Tensor]) -> Iterator[None]:
    """Their versions too: a GAN's generator still awaits its backward pass when the critic's step has ended."""
    values = [tensor.detach().clone() for tensor in tensors]
    keep_version = getattr(torch.autograd.grad_mode, "_unsafe_preserve_version_counter", nullcontext)
    try:
        with ExitStack() as versions:
            for tensor in tensors:
                if not tensor.is_inference():
                    versions.enter_context(keep_version(tensor))
            yield
    finally:
        with torch.inference_mode():
            for tensor, value in zip(tensors, values):
                tensor.data.copy_(value)


@contextmanager
def _rounded(calls: Sequence[KeptCall], rounding: float) -> Iterator[None]:
    weights = {id(each): each for call in calls for each in call.model.parameters() if each.dtype is torch.float32}
    with _kept(list(weights.values())):
        for weight in weights.values():
            generator = torch.Generator(weight.device).manual_seed(0)
            with torch.inference_mode():
                factors = torch.empty_like(weight).uniform_(1 - rounding, 1 + rounding, generator=generator)
                weight.data.mul_(factors)
        yield


@contextmanager
def _without_dropout(model: torch.nn.Module, is_random: bool) -> Iterator[None]:
    """Dropout draws other masks in another type or kernel, whatever the seed."""
    with ExitStack() as undo:
        for part in model.modules() if is_random else ():
            if isinstance(part, torch.nn.RNNBase):  # cuDNN's has a backward pass only in training mode.
                undo.enter_context(replaced(part, "dropout", 0.0))
            elif not isinstance(part, torch.nn.modules.batchnorm._NormBase):
                undo.enter_context(replaced(part, "training", False))
        yield
