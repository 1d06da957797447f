"""Writes changes as a patch against the user's own files."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

import libcst as cst

from cudnnaudit.live.launch.writable import is_within
from cudnnaudit.live.tune import code
from cudnnaudit.live.tune.editing import LOOPS, Sources, assigned, make, require_free
from cudnnaudit.live.tune.source import PatchError, Source
from cudnnaudit.model.survey import SeenModel, Survey
from cudnnaudit.remedies.edits import SetArguments
from cudnnaudit.remedies.trial import Change

_BOUND_BY_LINES = re.compile(r"^(?:def|for|from \S+ import) (\w+)", re.MULTILINE)


class Patch(NamedTuple):
    files: dict[str, str]
    """By path, the whole text after it."""
    diff: str
    folder: str
    """That in which `patch -p1` applies it."""


class _Place(NamedTuple):
    source: Source
    statement: cst.CSTNode
    is_after: bool = False


def patch_for(changes: Iterable[Change], seen: Survey) -> Patch:
    """Raises `PatchError`."""
    sources, ordered = Sources(), code.in_order(changes)
    as_arguments = code.as_arguments(ordered, seen) if sources.makes_call(seen) else []
    rest = [each for each in ordered if each not in as_arguments]
    _add_lines(sources, rest, seen)
    edits = [edit for each in rest for edit in each.edits]
    for edit in (*edits, *(SetArguments(seen.harness_call, each.arguments[seen.harness]) for each in as_arguments)):
        make(sources, edit)
    changed = [each for each in sources.opened.values() if each.edited() != each.text]
    here = os.path.realpath(os.curdir)
    folder = here if all(is_within(each.path, here) for each in changed) else os.sep
    diff = "".join(each.diff(os.path.relpath(each.path, folder)) for each in changed)
    return Patch({each.path: each.edited() for each in changed}, diff, folder)


def _add_lines(sources: Sources, changes: Sequence[Change], seen: Survey) -> None:
    """Before the loop: a model's lines where its name holds, and the others at the first such place."""
    changed = [model for model in seen.models if any(each.touches(model) for each in changes)]
    if unnamed := next((model for model in changed if not model.name), None):
        raise PatchError(f"the program has no variable for its {unnamed.kind}")
    places: dict[_Place, list[SeenModel]] = defaultdict(list)
    for model in changed:
        places[_place_for(sources, model)].append(model)
    if not places and any(each.once for each in changes):
        sites = (*(model.site for model in seen.models), *seen.backward_sites)
        source, line = sources.at(next(filter(None, sites), ""))
        is_repeated = any(model.is_repeated for model in seen.models)
        places[_Place(source, source.top_level(line) if is_repeated else _before_loop(source, line, ""))] = []
    for (source, statement, is_after), models in places.items():
        lines = code.lines_for(changes, models, [model.name for model in models])
        require_free(source, _BOUND_BY_LINES.findall(lines), lines)
        needs_torch = "torch." in lines and not re.search(r"^import .*\btorch\b(?! as|\.[\w.]+ as)", source.text, re.M)
        insert = source.insert_after if is_after else source.insert_before
        insert(statement, f"import torch\n{lines}" if needs_torch else lines)


def _place_for(sources: Sources, model: SeenModel) -> _Place:
    """One that runs once for the model. Each further run would wrap its `forward` again."""
    source, line = sources.at(model.site)
    variable = re.split(r"\W", model.name)[0]
    if not model.is_repeated:
        return _Place(source, _before_loop(source, line, variable))
    if not model.function:
        outermost = source.top_level(line)
        earlier = takewhile(lambda each: each is not outermost, source.module.body)
        if any(variable in assigned(each) for each in earlier if not isinstance(each, (cst.FunctionDef, cst.ClassDef))):
            return _Place(source, outermost)
    elif variable == "self" and (last := _end_of_init(source, line, model.name)):
        return _Place(source, last, is_after=True)
    raise PatchError(f"{model.name} is known only at {source.name}:{line}, in a function that runs many times")


def _end_of_init(source: Source, line: int, expression: str) -> cst.CSTNode | None:
    """The last statement of the `__init__` that builds it."""
    member = ".".join(re.split(r"\W", expression)[:2])
    for owner in source.around(line, cst.ClassDef)[-1:]:
        for method in owner.body.body:
            if isinstance(method, cst.FunctionDef) and method.name.value == "__init__":
                is_built = member == "self" or re.search(rf"\b{re.escape(member)}\b", source.code(method))
                return method.body.body[-1] if is_built and isinstance(method.body, cst.IndentedBlock) else None
    return None


def _before_loop(source: Source, line: int, variable: str) -> cst.CSTNode:
    """The outermost loop round the line in which the model is not built anew; or else the line's own statement."""
    statements = source.statements_around(line)
    for at, statement in enumerate(statements):
        if isinstance(statement, LOOPS) and variable not in assigned(statement):
            while at and isinstance(statements[at - 1], cst.With) and variable not in assigned(statements[at - 1]):
                at -= 1  # Weights must not be changed under `inference_mode`.
            return statements[at]
    if variable in assigned(statements[-1]):
        raise PatchError(f"{source.name}:{line} builds {variable} and runs it in one statement")
    return statements[-1]
