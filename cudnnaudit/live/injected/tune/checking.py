"""Holds a changed model's outputs and gradients against the plain one's, on the same weights and batch."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any, NamedTuple, Protocol

import torch

from .capture import replaced
from .messages import TrialRequest
from .outputs import loss_in, tensors_in

DEFAULT_MAX_ERROR = 0.05
_NOISE_FACTOR = 2
_ROUNDING_FACTOR = 3
"""A trial rounds each layer's input too, and not only the weights."""
_ROUNDING, _BF16_ROUNDING = 2.0**-11, 2.0**-8
"""The largest relative error of one value: in TF32 and FP16, and in BF16."""
_MOST_ERROR = 0.75
"""An unrelated result differs by 1.4, and zeros by 1. A limit beyond this would tell nothing."""
_MOST_SIZE_RATIO = 2
_OUTPUT_VALUES, _GRADIENT_VALUES = 1 << 18, 1 << 14
"""About as many are compared of one tensor. Gradients come by the hundred, and are judged together."""
_LOSS_SCALES = (2.0**16, 2.0**12, 2.0**8, 2.0**4, 1.0)
_DROPPING = (torch.nn.modules.dropout._DropoutNd, torch.nn.MultiheadAttention, torch.nn.RNNBase)
_DIVERGED = "The plain run's own outputs are not finite, so its numbers were not checked."


class Repeatable(Protocol):
    model: torch.nn.Module
    device: torch.device

    def again(self) -> Any: ...


class _Sample(NamedTuple):
    outputs: list[torch.Tensor]
    gradients: list[torch.Tensor]
    """All in one tensor; or none."""
    infinite_outputs: int
    infinite_gradients: int


class Errors(NamedTuple):
    """Its fields are among those of a `TrialResult`."""

    output_error: float | None = None
    gradient_error: float | None = None
    wrong: str | None = None
    remark: str | None = None


class Reference:
    """The plain run's results, and how far they move by themselves. It must be made before anything is changed."""

    def __init__(self, calls: Sequence[Repeatable], request: TrialRequest) -> None:
        self._calls, self._request, max_error = calls, request, request.max_error
        self.is_random = any(map(_draws_random_numbers, calls))
        self._silenced = [_parts_to_silence(call) if self.is_random else [] for call in calls]
        self._has_gradients = True
        try:
            self._plain = self._samples()
        except RuntimeError as error:
            if "out of memory" in str(error):
                raise
            # Inference without `no_grad` need not have a backward pass. cuDNN's LSTM has none in eval mode.
            self._has_gradients = False
            self._plain = self._samples()
        noise = self._distances(self._samples(seed=1))
        self._moved: tuple[float | None, ...] = (None, None)
        self._limits = [max(max_error or DEFAULT_MAX_ERROR, _NOISE_FACTOR * (each or 0)) for each in noise]
        if max_error is None:
            # A deep network that is still near its start blows any rounding up, the plain run's own too.
            with _rounded(calls, _BF16_ROUNDING if request.dtype == "bfloat16" else _ROUNDING):
                self._moved = self._distances(self._samples())
            allowed = (_ROUNDING_FACTOR * (each or 0) for each in self._moved)
            self._limits = [max(pair) for pair in zip(self._limits, allowed)]

    def errors(self) -> Errors:
        """Of the models as they are now."""
        if any(each.outputs and not any(map(_has_numbers, each.outputs)) for each in self._plain):
            return Errors(remark=_DIVERGED)
        samples = self._samples(scales_loss=self._request.scales_loss)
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
        for call, silenced in zip(self._calls, self._silenced):
            for scale in _LOSS_SCALES if scales_loss else (1.0,):
                with undisturbed(call, seed), _without_dropout(silenced):
                    sample = _sample(
                        call, scale, has_gradients=self._has_gradients, only_loss=self._request.keeps_only_loss
                    )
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


def _sample(call: Repeatable, scale: float, *, has_gradients: bool, only_loss: bool) -> _Sample:
    output = call.again()
    loss = loss_in(output)
    found = [loss] if only_loss and loss is not None else tensors_in(output)
    tensors = [each for each in found if each.is_floating_point() or each.is_complex()]
    if not tensors:  # Labels or tokens are all there is to compare.
        return _Sample([_spaced(each, _OUTPUT_VALUES) for each in found], [], 0, 0)
    tensors = [_real(each) for each in tensors]
    outputs, infinite = [_thinned(each, _OUTPUT_VALUES) for each in tensors], _infinite(tensors)
    ends = [each for each in (tensors if loss is None else [loss]) if each.requires_grad]
    weights = [each for each in call.model.parameters() if each.requires_grad]
    if not (ends and weights and has_gradients):
        return _Sample(outputs, [], infinite, 0)
    with torch.inference_mode(False), torch.autocast(call.device.type, enabled=False):
        gradients = _gradients(ends, weights, [_direction(each) * scale for each in ends])
    joined = [torch.cat([_thinned(each, _GRADIENT_VALUES) for each in gradients]) / scale] if gradients else []
    return _Sample(outputs, joined, infinite, _infinite(gradients))


def _gradients(
    ends: Sequence[torch.Tensor], weights: Sequence[torch.Tensor], directions: Sequence[torch.Tensor]
) -> list[torch.Tensor]:
    """`autograd.grad` runs none of the hooks that act on finished gradients, but reentrant checkpoints refuse it."""
    found: Sequence[torch.Tensor | None]
    if _has_reentrant_checkpoint(ends):
        own = [weight.grad for weight in weights]
        try:
            for weight in weights:
                weight.grad = None
            torch.autograd.backward(ends, directions)
            found = [weight.grad for weight in weights]
        finally:
            for weight, gradient in zip(weights, own):
                weight.grad = gradient
    else:
        found = torch.autograd.grad(ends, weights, directions, allow_unused=True)
    return [_real(each.to_dense()) for each in found if each is not None]


def _real(tensor: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _has_reentrant_checkpoint(ends: Sequence[torch.Tensor]) -> bool:
    waiting, met = [end.grad_fn for end in ends], set()
    while waiting:
        node = waiting.pop()
        if node is not None and node not in met:
            met.add(node)
            waiting += (earlier for earlier, _ in node.next_functions)
    return any(type(node).__name__ == "CheckpointFunctionBackward" for node in met)


def _direction(output: torch.Tensor) -> torch.Tensor:
    """Stands in for the gradient of a loss that is a mean over the output. It is the same each time."""
    if output.numel() == 1:
        return torch.ones(output.shape, device=output.device)
    generator = torch.Generator(output.device).manual_seed(0)
    return torch.randn(output.shape, generator=generator, device=output.device) / output.numel()


def _thinned(tensor: torch.Tensor, values: int) -> torch.Tensor:
    """Evenly spaced values, scaled so that their norm stands for the whole tensor's."""
    return _spaced(tensor, values).double() * math.sqrt(_spacing(tensor, values))


def _spaced(tensor: torch.Tensor, values: int) -> torch.Tensor:
    positions = torch.arange(0, tensor.numel(), _spacing(tensor, values), device=tensor.device)
    return tensor.detach().take(positions).cpu()


def _spacing(tensor: torch.Tensor, values: int) -> int:
    return tensor.numel() // values | 1


def _size(samples: Sequence[_Sample], part: str) -> float:
    tensors = (tensor for sample in samples for tensor in getattr(sample, part))
    return math.sqrt(sum(float(tensor[tensor.isfinite()].square().sum()) for tensor in tensors))


def _has_numbers(tensor: torch.Tensor) -> bool:
    return bool(tensor.isfinite().any())


def _infinite(tensors: Sequence[torch.Tensor]) -> int:
    return sum(tensor.numel() - int(tensor.isfinite().sum()) for tensor in tensors)


def _distance(plain: torch.Tensor, other: torch.Tensor) -> float:
    """Relative, in the L2 norm. A mask's infinities are left out. Of labels, the share that differ."""
    if plain.shape != other.shape:
        return 1.0
    if not plain.is_floating_point():
        return float((plain != other).double().mean())
    kept = plain.isfinite() & other.isfinite()
    size, difference = float(plain[kept].norm()), float((plain[kept] - other[kept]).norm())
    return difference / size if size else float(difference > 0)


def _draws_random_numbers(call: Repeatable) -> bool:
    def state() -> torch.Tensor:
        return torch.cuda.get_rng_state(call.device) if call.device.type == "cuda" else torch.get_rng_state()

    with undisturbed(call, 0):
        before = state()
        call.again()
        return not torch.equal(before, state())


@contextmanager
def undisturbed(call: Repeatable, seed: int) -> Iterator[None]:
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
def _rounded(calls: Sequence[Repeatable], rounding: float) -> Iterator[None]:
    weights = {id(each): each for call in calls for each in call.model.parameters() if each.dtype is torch.float32}
    with _kept(list(weights.values())):
        for weight in weights.values():
            generator = torch.Generator(weight.device).manual_seed(0)
            with torch.inference_mode():
                factors = torch.empty_like(weight).uniform_(1 - rounding, 1 + rounding, generator=generator)
                weight.data.mul_(factors)
        yield


def _parts_to_silence(call: Repeatable) -> list[torch.nn.Module]:
    """All but batch norms, since any part may drop out by itself; unless the model then does another job.

    A detector returns losses in training mode, and boxes otherwise.
    """

    def shapes(silenced: Sequence[torch.nn.Module]) -> list[torch.Size]:
        with undisturbed(call, 0), _without_dropout(silenced):
            return [each.shape for each in tensors_in(call.again())]

    parts = [part for part in call.model.modules() if not isinstance(part, torch.nn.modules.batchnorm._NormBase)]
    in_training = shapes([])
    with suppress(Exception):
        if shapes(parts) == in_training:
            return parts
    return [part for part in parts if isinstance(part, _DROPPING) or "Drop" in type(part).__name__]


@contextmanager
def _without_dropout(parts: Sequence[torch.nn.Module]) -> Iterator[None]:
    """Dropout draws other masks in another type or kernel, whatever the seed."""
    with ExitStack() as undo:
        for part in parts:
            if isinstance(part, torch.nn.RNNBase):  # cuDNN's has a backward pass only in training mode.
                undo.enter_context(replaced(part, "dropout", 0.0))
            else:
                undo.enter_context(replaced(part, "training", False))
        yield
