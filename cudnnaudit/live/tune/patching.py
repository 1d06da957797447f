"""Writes changes as a patch against the user's own files."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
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
    places: dict[tuple[Source, cst.CSTNode], list[SeenModel]] = defaultdict(list)
    for model in changed:
        source, line = sources.at(model.site)
        places[source, _before_loop(source, line, model.name)].append(model)
    if not places and any(each.once for each in changes):
        sites = (*(model.site for model in seen.models), *seen.backward_sites)
        source, line = sources.at(next(filter(None, sites), ""))
        places[source, _before_loop(source, line, "")] = []
    for (source, statement), models in places.items():
        lines = code.lines_for(changes, models, [model.name for model in models])
        require_free(source, _BOUND_BY_LINES.findall(lines), lines)
        needs_torch = "torch." in lines and not re.search(r"^import .*\btorch\b(?! as|\.[\w.]+ as)", source.text, re.M)
        source.insert_before(statement, f"import torch\n{lines}" if needs_torch else lines)


def _before_loop(source: Source, line: int, expression: str) -> cst.CSTNode:
    """The outermost loop round the line in which the model is not built anew; or else the line's own statement."""
    statements = source.statements_around(line)
    variable = re.split(r"\W", expression)[0]
    for at, statement in enumerate(statements):
        if isinstance(statement, LOOPS) and variable not in assigned(statement):
            while at and isinstance(statements[at - 1], cst.With) and variable not in assigned(statements[at - 1]):
                at -= 1  # Weights must not be changed under `inference_mode`.
            return statements[at]
    if variable in assigned(statements[-1]):
        raise PatchError(f"{source.name}:{line} builds {variable} and runs it in one statement")
    return statements[-1]
