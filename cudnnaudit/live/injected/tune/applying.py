"""Applies a request to a running program, and takes it back."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from .capture import kept, replaced
from .messages import RECOMPUTING_SWITCHES, TrialRequest, variable
from .precision import precision_kept
from .recomputing import checkpoints_skipped
from .step import Step
from .surveying import attention_of, can_fuse
from .triton_kernels import tf32_allowed


@contextmanager
def applied(request: TrialRequest, step: Step) -> Iterator[None]:
    """The request's code is what the user is later given to paste, with other names for the models."""
    models, optimizers = [call.model for call in step.calls], step.optimizers
    with ExitStack() as undo:
        undo.enter_context(switches_kept())
        undo.enter_context(_modules_kept(models))
        undo.enter_context(_layouts_kept(models, optimizers))
        if request.casts_weights:
            undo.enter_context(_types_kept(models, optimizers))
        if request.compiles:
            undo.callback(_forget_compiled)
        scope = {"torch": torch, **{variable(index): model for index, model in enumerate(models)}}
        code = f"{request.code}\n{request.compiling}\n{request.after_compiling}"
        with _ordinary_tensors():
            exec(compile(code, "<trial>", "exec"), scope)
            _match_gradients(models)
            _match_states(optimizers)
        undo.callback(exec, request.undo, scope)
        for optimizer in filter(can_fuse, optimizers) if request.fuses_optimizers else ():
            undo.enter_context(_fused(optimizer))
        if request.allows_triton_tf32:
            undo.enter_context(tf32_allowed(step.launches))
        if request.skips_checkpoints:
            undo.enter_context(checkpoints_skipped(step.checkpoints))
        for wrapper in step.wrappers if request.reduces_every > 1 else ():
            undo.enter_context(_reduced_once(wrapper, request.reduces_every))
        if request.scales_loss and optimizers:
            undo.enter_context(_loss_scaled(optimizers))
        yield


@contextmanager
def switches_kept() -> Iterator[None]:
    attention = getattr(torch.nn.functional, "scaled_dot_product_attention", None)
    try:
        with precision_kept():
            yield
    finally:
        if attention is not None:
            torch.nn.functional.scaled_dot_product_attention = attention


@contextmanager
def steps_autocast(lightning_module: Any, dtype: torch.dtype) -> Iterator[None]:
    with ExitStack() as undo:
        for name in ("training_step", "validation_step", "test_step", "predict_step"):
            step = torch.autocast(lightning_module.device.type, dtype)(getattr(lightning_module, name))
            undo.enter_context(replaced(lightning_module, name, step))
        yield


@contextmanager
def _ordinary_tensors() -> Iterator[None]:
    """A step may end within the program's `inference_mode`, whose tensors could never be weights."""
    with torch.inference_mode(False), torch.no_grad():
        yield


@contextmanager
def _modules_kept(models: Sequence[torch.nn.Module]) -> Iterator[None]:
    with ExitStack() as undo:
        for part in {id(part): part for model in models for part in model.modules()}.values():
            for name in ("forward", "fused_attn", *RECOMPUTING_SWITCHES):
                undo.enter_context(kept(part, name))
            undo.callback(_remove_hooks, part, set(part._forward_pre_hooks))
            for weight in part.parameters(recurse=False):
                if weight.requires_grad:
                    undo.callback(weight.requires_grad_)
            if implementation := attention_of(part):
                undo.callback(_set_attention, part, implementation)
        yield


def _remove_hooks(part: torch.nn.Module, earlier: set[int]) -> None:
    for key in part._forward_pre_hooks.keys() - earlier:
        del part._forward_pre_hooks[key]
        getattr(part, "_forward_pre_hooks_with_kwargs", {}).pop(key, None)


def _set_attention(model: Any, implementation: str) -> None:
    if model.config._attn_implementation != implementation:
        model.set_attn_implementation(implementation)


def _forget_compiled() -> None:
    torch._dynamo.reset()  # It also frees the memory of CUDA graphs.


@contextmanager
def _layouts_kept(models: Sequence[torch.nn.Module], optimizers: Sequence[Any]) -> Iterator[None]:
    def tensors() -> dict[object, torch.Tensor]:
        """A model may replace a buffer with one of another shape, as a cache grows."""
        return {
            (id(model), name, each.shape): each
            for model in models
            for name, each in (*model.named_parameters(), *model.named_buffers())
            if each.dim() >= 4
        }

    strides = {key: each.stride() for key, each in tensors().items()}
    try:
        yield
    finally:
        with _ordinary_tensors():
            for key, tensor in tensors().items():
                if key in strides:
                    _lay_out(filter(torch.is_tensor, (tensor, tensor.grad)), strides[key])
            _match_states(optimizers)


@contextmanager
def _types_kept(models: Sequence[torch.nn.Module], optimizers: Sequence[Any]) -> Iterator[None]:
    """The weights get their earlier values back, and not the rounded ones."""
    weights = [(weight, weight.data) for model in models for weight in model.parameters()]
    try:
        yield
    finally:
        with _ordinary_tensors():
            for weight, data in weights:
                weight.data = data
            _match_gradients(models)
            _match_states(optimizers)


def _match_gradients(models: Sequence[torch.nn.Module]) -> None:
    for weight in (each for model in models for each in model.parameters()):
        if weight.grad is not None and weight.grad.dtype is not weight.dtype:
            weight.grad.data = weight.grad.to(weight.dtype)


def _match_states(optimizers: Sequence[Any]) -> None:
    """An optimizer leaves its fast path if a weight and its state are laid out differently."""
    for optimizer in optimizers:
        for weight, state in optimizer.state.items():
            alike = [each for name, each in state.items() if name != "step" and torch.is_tensor(each)]
            alike = [each for each in alike if each.shape == weight.shape and each.is_floating_point()]
            _lay_out(alike, weight.stride())
            for each in alike if type(optimizer).__module__.startswith("torch.optim") else ():
                each.data = each.to(weight.dtype)


def _lay_out(tensors: Iterable[Any], strides: tuple[int, ...]) -> None:
    for tensor in tensors:
        if tensor.dim() >= 4 and tensor.stride() != strides and 0 not in strides:
            tensor.data = tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)


@contextmanager
def _fused(optimizer: Any) -> Iterator[None]:
    """As if it had been built with `fused=True`, which keeps the count of steps beside the weights."""
    groups = [(group, group.get("fused"), group.get("foreach")) for group in optimizer.param_groups]
    counts = [
        (state, weight.device, state["step"].device) for weight, state in optimizer.state.items() if "step" in state
    ]
    for group, _, _ in groups:
        group.update(fused=True, foreach=None)
    for state, beside_weights, _ in counts:
        state["step"] = state["step"].to(beside_weights)
    try:
        with replaced(optimizer, "_step_supports_amp_scaling", True):
            yield
    finally:
        for group, fused, foreach in groups:
            group.update(fused=fused, foreach=foreach)
        for state, _, before in counts:
            state["step"] = state["step"].to(before)


@contextmanager
def _reduced_once(wrapper: Any, parts: int) -> Iterator[None]:
    calls = itertools.count(1)

    def choose(*_: object) -> None:
        if torch.is_grad_enabled():
            wrapper.require_backward_grad_sync = next(calls) % parts == 0

    with kept(wrapper, "require_backward_grad_sync"), wrapper.register_forward_pre_hook(choose):
        yield


@contextmanager
def _loss_scaled(optimizers: Sequence[Any]) -> Iterator[None]:
    """Does to the program's `backward()` and `step()` what a loop with a `GradScaler` does."""
    device = optimizers[0].param_groups[0]["params"][0].device
    amp: Any = torch.amp
    scaler = amp.GradScaler(device.type) if hasattr(amp, "GradScaler") else torch.cuda.amp.GradScaler()
    scaler.scale(torch.ones((), device=device))  # Gradients from before the trial may reach the first step.
    tensor_class: Any = torch.Tensor
    backward = tensor_class.backward

    def scale_and_backward(loss: torch.Tensor, *arguments: Any, **options: Any) -> Any:
        return backward(scaler.scale(loss), *arguments, **options)

    with ExitStack() as undo:
        undo.callback(setattr, tensor_class, "backward", backward)
        tensor_class.backward = scale_and_backward
        for optimizer in optimizers:
            undo.enter_context(replaced(optimizer, "step", _scaled_step(optimizer, scaler)))
        yield


def _scaled_step(optimizer: Any, scaler: Any) -> Callable[..., Any]:
    plain_step, is_within = optimizer.step, [False]

    def step(closure: Callable[[], Any] | None = None) -> Any:
        if is_within[0]:  # The scaler calls.
            return plain_step()
        loss = closure() if closure else None  # Lightning's runs the model.
        is_within[0] = True
        try:
            scaler.step(optimizer)
            scaler.update()
        finally:
            is_within[0] = False
        return loss

    vars(step).update(getattr(plain_step, "__dict__", {}))  # A scheduler looks for its own marks there.
    return step
