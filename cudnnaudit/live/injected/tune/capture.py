"""Learns from one step which optimizers it uses, and keeps each model's call so that it can be made again."""

from __future__ import annotations

import copy
import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from types import FrameType
from typing import Any, cast

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils._pytree import tree_map

from ..core.arguments import padding_mask, used_length
from ..core.places import place_of, user_frames
from .generation import GenerationFollower
from .naming import Naming, naming_of
from .outputs import kind_of, tensors_in

_MISSING = object()


class KeptCall:
    def __init__(
        self,
        model: torch.nn.Module,
        arguments: Any,
        options: Any,
        frame: FrameType,
        naming: Naming,
        generations: GenerationFollower,
    ) -> None:
        self.model = model
        self.device = next(iter([*model.parameters(), *model.buffers()]), torch.empty(0)).device
        self.needs_grad, self._is_inference = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
        self.autocast_dtype = _autocast_dtype(self.device.type)
        self.place, self.naming = place_of(frame), naming
        self.harness, self.trainer = _harness(frame)
        self.lightning = self.trainer if self.harness == "lightning" else None
        self.output_kind, self.forces_math, self.attends = "tensor", False, False
        self.returns_images = False
        self.count = 1
        """Of its model's calls in the step."""
        mask = padding_mask(arguments, options)
        self.has_trailing_padding = mask is not None and used_length(mask) < mask.size(1)
        self._generations, self._tokens = generations, list[torch.Tensor]()
        self.generation = generations.current if generations.current and generations.current.model is model else None
        self._inputs = _copied(self.generation[1:] if self.generation else (arguments, options))

    def again(self) -> Any:
        """Under the modes that it was first made in."""
        with ExitStack() as modes:
            modes.enter_context(torch.inference_mode(self._is_inference))
            modes.enter_context(torch.set_grad_enabled(self.needs_grad))
            is_cast = self.autocast_dtype is not None
            modes.enter_context(torch.autocast(self.device.type, self.autocast_dtype, enabled=is_cast))
            torch.clear_autocast_cache()
            arguments, options = _copied(self._inputs)
            if self.generation:
                generation = self.generation._replace(arguments=arguments, options=options)
                return self._generations.logits(generation, self._tokens)
            return self.model(*arguments, **options)


@contextmanager
def capturing(models: Iterable[torch.nn.Module], generations: GenerationFollower) -> Iterator[list[KeptCall]]:
    """The list gets the first call of each model; or the first that needs gradients, if there is one."""
    kept: dict[int, KeptCall] = {}
    calls: list[KeptCall] = []
    depth = [0]
    lasting = list(user_frames(sys._getframe()))

    def keeping(model: torch.nn.Module, forward: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(forward)  # `generate` and the Trainer pass only what its signature names.
        def keep_and_call(*arguments: Any, **options: Any) -> Any:
            earlier = kept.get(id(model))
            is_news = earlier is None or (torch.is_grad_enabled() and not earlier.needs_grad)
            is_outermost = not depth[0]
            if earlier and is_outermost:
                earlier.count += 1
            depth[0] += 1  # In a later call too, or the model's parts would pass for models.
            try:
                if not (is_outermost and is_news):
                    return forward(*arguments, **options)
                naming = naming_of(model, sys._getframe(1), lasting)
                call = kept[id(model)] = KeptCall(model, arguments, options, sys._getframe(1), naming, generations)
                with _noting_forced_math(call):
                    output = forward(*arguments, **options)
                call.output_kind = kind_of(output)
                call.returns_images = any(each.dim() >= 4 for each in tensors_in(output))
                return output
            finally:
                depth[0] -= 1

        return keep_and_call

    with ExitStack() as undo:
        for model in models:
            undo.enter_context(replaced(model, "forward", keeping(model, model.forward)))
        yield calls
    # A loss with class weights, or a spectrogram, has only buffers. It is no model, and needs its precision.
    calls += [call for call in kept.values() if next(call.model.parameters(), None) is not None] or kept.values()


@contextmanager
def _noting_forced_math(call: KeptCall) -> Iterator[None]:
    functional, switches = torch.nn.functional, cast(Any, torch.backends.cuda)
    attend = functional.scaled_dot_product_attention

    def note_and_attend(*arguments: Any, **options: Any) -> Any:
        call.attends = True
        call.forces_math |= not (switches.flash_sdp_enabled() or switches.mem_efficient_sdp_enabled())
        return attend(*arguments, **options)

    # Compiled code would see another function, and compile again.
    with (
        nullcontext()
        if is_compiled(call.model)
        else replaced(functional, "scaled_dot_product_attention", note_and_attend)
    ):
        yield


def is_compiled(model: torch.nn.Module) -> bool:
    """It, or any part."""
    for part in model.modules():
        forward = inspect.unwrap(getattr(part, "forward", part), stop=_is_compiled_function)
        if _is_compiled_function(forward) or vars(part).get("_compiled_call_impl"):
            return True
        if hasattr(part, "_orig_mod") or isinstance(part, torch.jit.ScriptModule):
            return True
    return False


def has_own_method(model: torch.nn.Module) -> bool:
    """Whether its `forward` is one."""
    return inspect.ismethod(model.forward) and model.forward.__self__ is model


def _is_compiled_function(function: object) -> bool:
    return hasattr(function, "_torchdynamo_orig_callable")


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Gives one object an attribute of its own, past any `__setattr__`."""
    with kept(owner, name):
        vars(owner)[name] = value
        yield


@contextmanager
def kept(owner: object, name: str) -> Iterator[None]:
    members = vars(owner)
    before = members.get(name, _MISSING)
    try:
        yield
    finally:
        if before is _MISSING:
            members.pop(name, None)
        else:
            members[name] = before


def _copied(values: Any) -> Any:
    """A model may change its arguments: a tensor in place, or a cache of keys and values."""

    def copied(value: object) -> object:
        if isinstance(value, torch.Tensor):
            return value.detach().clone().requires_grad_(value.requires_grad)
        if not isinstance(value, torch.nn.Module):
            with suppress(Exception):
                return copy.deepcopy(value)
        return value

    return tree_map(copied, values)


def _autocast_dtype(device: str) -> torch.dtype | None:
    """Before PyTorch 2.4 each device had functions of its own."""
    if hasattr(torch, "get_autocast_dtype"):
        return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
    return torch.get_autocast_gpu_dtype() if torch.is_autocast_enabled() else None


def _harness(frame: FrameType | None) -> tuple[str, Any]:
    """What runs the loop; and its trainer."""
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if module in ("lightning.pytorch.trainer.trainer", "pytorch_lightning.trainer.trainer"):
            return "lightning", frame.f_locals.get("self")
        if module == "transformers.trainer" and "self" in frame.f_locals:
            return "trainer", frame.f_locals["self"]
        frame = frame.f_back
    return "", None


@contextmanager
def stepping_optimizers(before_first_step: Callable[[Any], None] = lambda _: None) -> Iterator[list[Any]]:
    """The list gets each optimizer that makes a step."""
    found: list[Any] = []

    def note(optimizer: Any, *_: object) -> None:
        if not any(each is optimizer for each in found):
            before_first_step(optimizer)
            found.append(optimizer)

    handle = register_optimizer_step_pre_hook(note)
    try:
        yield found
    finally:
        handle.remove()
