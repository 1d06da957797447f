"""Describes a step's models and optimizers, so that the search can tell which changes apply."""

from __future__ import annotations

import inspect
import linecache
import math
import os
import re
import sys
from typing import Any

import torch

from ..core.cores import usable_cores
from ..core.places import is_users_file
from ..core.surroundings import gpu_in_use, is_rank, local_ranks, uses_gpu
from .capture import KeptCall, has_own_method, is_compiled
from .messages import RECOMPUTING_SWITCHES
from .naming import access_to
from .parts import Parts, parts_of
from .precision import is_tf32_off
from .sites import call_of, recomputing_argument
from .step import Step

_EXPORTING = re.compile(r"\b(?:jit\.trace|onnx\.export|to_onnx)\(")
_LEAST_SIDE = 64
"""A thinner layer gains nothing from Tensor Cores."""


def survey(step: Step, loader: object, lead_s: float, *, has_optimizer: bool = False) -> dict[str, Any]:
    """The fields of a `Survey`."""
    calls, optimizers = step.calls, step.optimizers
    trainer = next((call.trainer for call in calls if call.trainer), None)
    on_gpu, sources = uses_gpu(), _users_sources()
    return dict(
        models=[_seen(call) for call in calls],
        trains=step.trains,
        device="cuda" if on_gpu else "cpu",
        gpu=torch.cuda.get_device_name(gpu_in_use()) if on_gpu else None,
        capability=torch.cuda.get_device_capability(gpu_in_use()) if on_gpu else None,
        torch_version=str(torch.__version__),
        unfused_optimizers=tuple(dict.fromkeys(type(each).__name__ for each in optimizers if can_fuse(each))),
        loader=loader,
        harness=next((call.harness for call in calls if call.harness), ""),
        lightning_clips=any(getattr(call.lightning, "gradient_clip_val", None) for call in calls),
        tf32_is_off=is_tf32_off(on_gpu=on_gpu),
        autotunes=bool(torch.backends.cudnn.benchmark),
        cores=usable_cores(),
        ranks=torch.distributed.get_world_size() if is_rank() else 1,
        saves_safetensors=_saves_safetensors(calls, sources),
        exports=any(_EXPORTING.search(source) for source in sources),
        lead_s=lead_s,
        optimizers=len(optimizers),
        optimizer_calls=[call_of(each) for each in optimizers if can_fuse(each)],
        harness_call=call_of(getattr(trainer, "args", trainer)),
        recomputing_argument=recomputing_argument(getattr(trainer, "args", None)),
        checkpoints=[each.as_seen() for each in step.checkpoints],
        backward_sites=step.backward_sites,
        optimizer_sites=step.optimizer_sites,
        parts=math.ceil(len(step.backward_sites) / step.updates) if len(optimizers) == 1 else 1,
        reduces_each_part=step.reductions > step.updates,
        wrapper=step.wrapper_name,
        ieee_products=[each for launch in step.launches for each in launch.products()],
        has_cudnn_attention=on_gpu and getattr(torch.backends.cuda, "cudnn_sdp_enabled", bool)(),
        local_ranks=local_ranks() if "LOCAL_WORLD_SIZE" in os.environ else None,
        may_train_later=has_optimizer and not step.trains,
    )


def _users_sources() -> list[str]:
    paths = (getattr(each, "__dict__", {}).get("__file__") for each in list(sys.modules.values()))
    return ["".join(linecache.getlines(path)) for path in paths if isinstance(path, str) and is_users_file(path)]


def _saves_safetensors(calls: list[KeptCall], sources: list[str]) -> bool:
    """In the user's own code; or through the Trainer, for a model that cannot save itself."""
    if any(call.harness == "trainer" and not hasattr(call.model, "save_pretrained") for call in calls):
        return True
    return any("safetensors" in source and "save_file" in source for source in sources)


def can_fuse(optimizer: Any) -> bool:
    kind = type(optimizer)
    weights = (weight for group in optimizer.param_groups for weight in group["params"])
    if kind is torch.optim.Adagrad and any(weight.is_cuda for weight in weights):  # Its fused form is for the CPU.
        return False
    can = kind.__module__.startswith("torch.optim") and "fused" in inspect.signature(kind).parameters
    return can and not any(group.get("fused") or group.get("differentiable") for group in optimizer.param_groups)


def _seen(call: KeptCall) -> dict[str, Any]:
    model, parts = call.model, list(call.model.modules())
    types = {weight.dtype for weight in model.parameters() if weight.is_floating_point()}
    image_dims = {weight.dim() for weight in (*model.parameters(), *model.buffers()) if weight.dim() in (4, 5)}
    has_convolutions = any(isinstance(part, torch.nn.modules.conv._ConvNd) for part in parts)
    return dict(
        name=call.naming.expression,
        kind=type(model).__name__,
        place=call.place,
        output=call.output_kind,
        is_fp32=types <= {torch.float32} and call.autocast_dtype is None and not _has_own_autocast(model),
        is_compiled=is_compiled(model),
        image_dims=image_dims.pop() if has_convolutions and len(image_dims) == 1 else 0,
        is_channels_last=all(map(_is_channels_last, model.parameters())),
        has_odd_linears=any(map(_is_odd_linear, parts)),
        attention_switch=_attention_switch(model),
        eager_parts=_eager_parts(model),
        forces_math=call.forces_math,
        forward_is_method=has_own_method(model),
        function=call.naming.function,
        has_torch=call.naming.has_torch,
        calls=call.count,
        site=call.naming.site,
        is_repeated=call.naming.is_repeated,
        has_fp32_weights=types == {torch.float32},
        autocast_dtype=call.autocast_dtype and str(call.autocast_dtype).removeprefix("torch."),
        attends=call.attends,
        generates=call.generation is not None,
        has_static_cache=call.generation is not None and call.generation.has_static_cache,
        keeps_gradients=call.needs_grad and any(weight.requires_grad for weight in model.parameters()),
        recomputing_switches=[
            name
            for name in RECOMPUTING_SWITCHES
            if any(part.training and vars(part).get(name) is True for part in parts)
        ],
        has_trailing_padding=call.has_trailing_padding,
        returns_images=call.returns_images,
        **(Parts() if is_compiled(model) or call.generation else parts_of(call))._asdict(),
    )


def _has_own_autocast(model: torch.nn.Module) -> bool:
    """Its `forward` is decorated with one, as Accelerate and the Trainer do it. This is the mark that that leaves."""

    def is_marked(function: object) -> bool:
        return hasattr(function, "__script_unsupported")

    return is_marked(inspect.unwrap(model.forward, stop=is_marked))


def _is_channels_last(weight: torch.Tensor) -> bool:
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(weight.dim())
    return layout is None or weight.stride() == torch.empty_like(weight, device="meta", memory_format=layout).stride()


def _is_odd_linear(module: torch.nn.Module) -> bool:
    if type(module) is not torch.nn.Linear:
        return False
    return min(module.weight.shape) >= _LEAST_SIDE and any(size % 8 for size in module.weight.shape)


def _eager_parts(model: torch.nn.Module) -> tuple[str, ...]:
    """The outermost models of transformers, each of which switches all within it."""
    paths: list[str] = []
    for path, part in model.named_modules():
        is_within = any(not outer or path.startswith(f"{outer}.") for outer in paths)
        if attention_of(part) == "eager" and not is_within:
            paths.append(path)
    return tuple(access_to(model, path) for path in paths)


def attention_of(part: Any) -> str | None:
    """That of a model of transformers."""
    return part.config._attn_implementation if hasattr(type(part), "set_attn_implementation") else None


def _attention_switch(model: torch.nn.Module) -> str:
    if _eager_parts(model):
        return "transformers"
    return "timm" if any(vars(part).get("fused_attn") is False for part in model.modules()) else ""
