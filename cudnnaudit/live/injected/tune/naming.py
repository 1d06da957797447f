"""Finds what a model is called in the user's code, at a place where lines can be added once."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from types import FrameType
from typing import Any, NamedTuple

import torch

from ..core.loops import enclosing_loops
from ..core.places import site_of, user_frames

_LONGEST_COLLECTION = 64
"""A longer one holds data."""
_NUMBERED = (torch.nn.Sequential, torch.nn.ModuleList)


class Naming(NamedTuple):
    expression: str = ""
    function: str = ""
    """In which the expression holds. Empty at the top level."""
    has_torch: bool = True
    """Whether `torch` is imported there."""
    site: str = ""
    """The line there that leads to the model's call."""
    is_repeated: bool = False
    """That function runs again and again on the same model, so that lines within it would pile up."""


def naming_of(model: torch.nn.Module, frame: FrameType, lasting: Collection[FrameType]) -> Naming:
    """From the outermost frame inward. The `lasting` ones were there in the step before."""
    for own in reversed(list(user_frames(frame))):
        function = "" if own.f_code.co_name.startswith("<") else own.f_code.co_name
        scopes = [(own.f_locals, function, False), (own.f_globals, "", False)]
        if function and (own not in lasting or enclosing_loops(own.f_back)):
            # What it is handed outlives it. What it has otherwise, it may have built for this run of its own.
            scopes = [
                (_handed(own), function, True),
                (own.f_globals, "", True),
                (own.f_locals, function, own not in lasting),
            ]
        for variables, scope, is_repeated in scopes:
            if expression := next(_expressions(model, variables), None):
                has_torch = "torch" in own.f_globals or "torch" in own.f_locals
                return Naming(expression, scope, has_torch, site_of(own), is_repeated)
    return Naming()


def _handed(frame: FrameType) -> dict[str, Any]:
    code, variables = frame.f_code, frame.f_locals
    names = (*code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], *code.co_freevars)
    return {name: variables[name] for name in names if name in variables}


def name_within(model: torch.nn.Module, frame: FrameType) -> str:
    """An expression for it at the nearest line of the user's."""
    own = next(user_frames(frame), None)
    return next(_expressions(model, {**own.f_globals, **own.f_locals}), "") if own else ""


def _expressions(model: torch.nn.Module, variables: Mapping[str, Any]) -> Iterator[str]:
    """The most lasting first: a loop's variable comes after what it runs through."""
    # A notebook keeps its cells' results in `_`, `_7` and `Out`.
    named = [(name, value) for name, value in variables.items() if name.strip("_0123456789") not in ("", "Out", "oh")]
    for name, value in named:
        if value is not model:
            yield from _within(model, name, value)
    for name, value in named:
        if value is model:
            yield name
        elif type(value) in (list, tuple, dict) and len(value) <= _LONGEST_COLLECTION:
            for key, item in value.items() if type(value) is dict else enumerate(value):
                yield from _within(model, f"{name}[{key!r}]", item) if type(key) in (int, str) else ()
    for name, value in named:
        for member, item in _members(value):
            yield from _within(model, f"{name}.{member}", item)


def _within(model: torch.nn.Module, name: str, value: Any) -> Iterator[str]:
    if issubclass(type(value), torch.nn.Module):  # `isinstance` would wake a lazy proxy.
        yield from (name + access_to(value, path) for path, part in value.named_modules() if part is model)


def _members(value: object) -> list[tuple[str, object]]:
    try:
        return list(object.__getattribute__(value, "__dict__").items())
    except (AttributeError, TypeError):
        return []


def access_to(owner: Any, path: str) -> str:
    """`.layers[0].head` for `layers.0.head`."""
    access = ""
    for key in filter(None, path.split(".")):
        if isinstance(owner, _NUMBERED) and key.isdecimal():
            access += f"[{list(owner._modules).index(key)}]"
        else:
            access += f".{key}" if key.isidentifier() else f'.get_submodule("{key}")'
        owner = owner._modules[key]
    return access
