"""Finds the parts of a model whose shapes do not depend on its data, and which so compile once."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from .capture import KeptCall, has_own_method
from .checking import undisturbed
from .naming import access_to

_SELECTING = {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "nms"}
_FEW_SELECTIONS = 4
"""A loss makes as few. A detector makes several for each image."""


class Parts(NamedTuple):
    """Its fields are among those of a `SeenModel`."""

    static_parts: tuple[str, ...] = ()
    selects_beside_parts: bool = False


class _SelectionFollower(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.count, self.selecting, self.called = 0, set[int](), set[int]()

    def __torch_function__(self, function: Any, _types: Any, arguments: Any = (), options: Any = None) -> Any:
        if _selects(getattr(function, "__name__", ""), arguments, options):
            self.count += 1
            self.selecting.update(_callers(sys._getframe()))
        return function(*arguments, **(options or {}))


def parts_of(call: KeptCall) -> Parts:
    follower = _SelectionFollower()
    hook = torch.nn.modules.module.register_module_forward_pre_hook(lambda part, _: follower.called.add(id(part)))
    try:
        with undisturbed(call, 0), follower:
            call.again()
    except Exception:  # The trials' check makes the same call, and says why it fails.
        return Parts()
    finally:
        hook.remove()
    found = dict(_outermost(call.model, "", follower))
    has_most_weights = 2 * sum(map(_weights, found.values())) > _weights(call.model)
    return Parts(tuple(_in_code(call.model, list(found))), has_most_weights and follower.count > _FEW_SELECTIONS)


def _selects(name: str, arguments: Sequence[Any], options: object) -> bool:
    if name == "__getitem__":
        indices = arguments[1] if isinstance(arguments[1], tuple) else arguments[1:]
        return any(isinstance(each, torch.Tensor) and each.dtype is torch.bool for each in indices)
    return name in _SELECTING or (name == "where" and len(arguments) == 1 and not options)


def _callers(frame: FrameType | None) -> Iterator[int]:
    """The ids of the objects whose methods are on the stack."""
    while frame is not None:
        if frame.f_code.co_varnames[:1] == ("self",):
            yield id(frame.f_locals.get("self"))
        frame = frame.f_back


def _outermost(module: torch.nn.Module, prefix: str, seen: _SelectionFollower) -> Iterator[tuple[str, torch.nn.Module]]:
    """By path. A single layer has nothing to fuse."""
    for name, part in module.named_children():
        if id(part) in seen.selecting or id(part) not in seen.called or not has_own_method(part):
            yield from _outermost(part, f"{prefix}{name}.", seen)
        elif part._modules and _weights(part):
            yield prefix + name, part


def _weights(module: torch.nn.Module) -> int:
    return sum(each.numel() for each in module.parameters())


def _in_code(model: torch.nn.Module, paths: Sequence[str]) -> Iterator[str]:
    """A list of layers stands once for all of them."""
    for path in paths:
        above = path.rpartition(".")[0]
        owner = model.get_submodule(above)
        siblings = [f"{above}.{name}".lstrip(".") for name in owner._modules]
        if not isinstance(owner, (torch.nn.ModuleList, torch.nn.Sequential)) or not set(siblings) <= set(paths):
            yield "{}" + access_to(model, path)
        elif path == siblings[0]:
            yield "*{}" + access_to(model, above)
