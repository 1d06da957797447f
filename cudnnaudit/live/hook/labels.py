"""Names a program's modules, without being handed its model."""

from __future__ import annotations

import gc
import sys
from collections import Counter
from collections.abc import Iterable

import torch

from ..capture.module_ranges import class_name, module_paths


def all_modules() -> list[torch.nn.Module]:
    # `isinstance` would wake lazy proxies.
    return [each for each in gc.get_objects() if issubclass(type(each), torch.nn.Module) and "_modules" in vars(each)]


def range_labels(called: Iterable[torch.nn.Module]) -> dict[int, str]:
    """By the id of each module in or around those called. Of several models, each name starts with its model's."""
    models = _owners(list(called))
    labels: dict[int, str] = {}
    for title, model in _titled(models):
        for path, module in module_paths(model):
            name = f"{title}.{path}" if path and len(models) > 1 else path or title
            labels.setdefault(id(module), f"module: {name}")
    return labels


def _owners(called: list[torch.nn.Module]) -> list[torch.nn.Module]:
    """A trainer calls the parts of its model, and never the whole. The largest owner of each part names it."""
    modules = list({id(each): each for each in (*called, *all_modules())}.values())
    inner = {id(child) for module in modules for child in module.children()}
    tops = [(top, set(map(id, top.modules()))) for top in modules if id(top) not in inner]
    unowned, owners = set(map(id, called)), []
    for top, parts in sorted(tops, key=lambda each: -len(each[1])):
        if unowned & parts:
            unowned -= parts
            owners.append(top)
    return owners


def _titled(models: list[torch.nn.Module]) -> Iterable[tuple[str, torch.nn.Module]]:
    """Each with its variable in the main script, or else its class."""
    variables = {id(value): name for name, value in reversed(list(vars(sys.modules["__main__"]).items()))}
    seen: Counter[str] = Counter()
    for model in models:
        title = variables.get(id(model)) or class_name(model)
        seen[title] += 1
        yield title if seen[title] == 1 else f"{title}#{seen[title]}", model
