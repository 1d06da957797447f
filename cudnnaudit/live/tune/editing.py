"""Makes the edits that added lines cannot: to the user's arguments, loops and calls."""

from __future__ import annotations

import re
from collections.abc import Iterable

import libcst as cst
from libcst import matchers

from cudnnaudit.live.tune.source import PatchError, Source
from cudnnaudit.model.survey import SeenCheckpoint, Survey
from cudnnaudit.remedies.edits import BeginTurn, CallDirectly, Edit, ReduceOnLastPart, ScaleLoss, SetArguments

LOOPS = (cst.For, cst.While)
_SCALER = "loss_scaler"
_CHECKPOINT_OPTIONS = ("use_reentrant", "preserve_rng_state", "context_fn", "determinism_check", "debug", "early_stop")


class Sources:
    def __init__(self) -> None:
        self.opened: dict[str, Source] = {}

    def at(self, site: str) -> tuple[Source, int]:
        path, _, line = site.rpartition(":")
        if not path:
            raise PatchError("a library makes the call that would have to change")
        if path not in self.opened:
            self.opened[path] = Source(path)
        return self.opened[path], int(line)

    def makes_call(self, seen: Survey) -> bool:
        """Whether the user's code itself gives the harness its arguments."""
        try:
            return seen.harness_call is not None and bool(self.calls(seen.harness_call.site, seen.harness_call.callee))
        except PatchError:
            return False

    def calls(self, site: str, callee: str) -> list[tuple[Source, cst.Call]]:
        source, line = self.at(site)
        return [(source, call) for call in source.calls(line, callee)]


def assigned(node: cst.CSTNode) -> set[str]:
    targets = matchers.AssignTarget() | matchers.AnnAssign() | matchers.AugAssign() | matchers.For()
    return {name for each in matchers.findall(node, targets) for name in plain_names(each.target)}  # type: ignore[attr-defined]


def plain_names(target: cst.CSTNode) -> list[str]:
    if isinstance(target, (cst.Tuple, cst.List)):
        return [name for each in target.elements for name in plain_names(each.value)]
    return [target.value] if isinstance(target, cst.Name) else []


def require_free(source: Source, names: Iterable[str], lines: str = "") -> None:
    used = {each.value for each in matchers.findall(source.module, matchers.Name())}  # type: ignore[attr-defined]
    for name in used.intersection(names):
        ours = re.search(rf"^from (\S+) import {name}\b", lines, re.MULTILINE)
        if not (ours and re.search(rf"^from {re.escape(ours[1])} import .*\b{name}\b", source.text, re.MULTILINE)):
            raise PatchError(f"{source.name} has a `{name}` of its own")


def make(sources: Sources, edit: Edit) -> None:
    if isinstance(edit, SetArguments):
        for source, call in sources.calls(edit.call.site if edit.call else "", edit.call.callee if edit.call else ""):
            source.set_arguments(call, edit.arguments)
    elif isinstance(edit, BeginTurn):
        source, line = sources.at(edit.site)
        source.insert_before(_first_in(source, _innermost_loop(source, line)), edit.line)
    elif isinstance(edit, ReduceOnLastPart):
        _reduce_on_last_part(sources, edit)
    elif isinstance(edit, CallDirectly):
        _call_directly(sources, edit.checkpoint)
    else:
        _scale_loss(sources, edit)


def _innermost_loop(source: Source, line: int) -> cst.For | cst.While:
    loops = [each for each in source.statements_around(line) if isinstance(each, LOOPS)]
    if not loops:
        raise PatchError(f"{source.name}:{line} has its loop in another function")
    return loops[-1]


def _first_in(source: Source, loop: cst.For | cst.While) -> cst.CSTNode:
    if not isinstance(loop.body, cst.IndentedBlock):
        raise PatchError(f"the loop at {source.name}:{source.line_of(loop)} is written on one line")
    return loop.body.body[0]


def _reduce_on_last_part(sources: Sources, edit: ReduceOnLastPart) -> None:
    """The wrapper decides in its forward pass, so the line comes first in the loop."""
    (source, line), (other, step_line) = sources.at(edit.backward_site), sources.at(edit.optimizer_site)
    loop = _innermost_loop(source, line)
    around_step = other.statements_around(step_line) if other is source else []
    is_last = None
    if loop in around_step:
        tests = [each.test for each in around_step[around_step.index(loop) :] if isinstance(each, cst.If)]
        names = {each.value for test in tests for each in matchers.findall(test, matchers.Name())}  # type: ignore[attr-defined]
        is_stable = names.isdisjoint(assigned(loop.body)) and not any(map(_may_change, tests))
        is_last = source.code(tests[0]) if len(tests) == 1 and is_stable else None
    elif isinstance(loop, cst.For) and isinstance(loop.iter, cst.Call) and len(loop.iter.args) == 1:
        counter, argument = plain_names(loop.target)[:1], source.code(loop.iter.args[0].value)
        if counter and matchers.matches(loop.iter.func, matchers.Name("range")):
            is_last = f"{counter[0]} == {int(argument) - 1 if argument.isdecimal() else f'{argument} - 1'}"
        elif counter and matchers.matches(loop.iter.func, matchers.Name("enumerate")):
            is_last = f"{counter[0]} == len({argument}) - 1"
    if not (is_last and edit.wrapper):
        raise PatchError(f"the loop at {source.name}:{source.line_of(loop)} does not tell which part is its last")
    source.insert_before(_first_in(source, loop), f"{edit.wrapper}.require_backward_grad_sync = {is_last}")


def _may_change(test: cst.BaseExpression) -> bool:
    """Within one pass of the loop, as `self.step` may."""
    return bool(matchers.findall(test, matchers.Attribute(value=matchers.Name("self")) | matchers.Subscript()))


def _call_directly(sources: Sources, checkpoint: SeenCheckpoint) -> None:
    for source, call in sources.calls(checkpoint.site, checkpoint.callee):
        leading = call.args[: 2 if checkpoint.is_sequential else 1]
        if any(each.star for each in leading) or any(each.star == "**" for each in call.args) or leading[0].keyword:
            raise PatchError(f"{source.name}:{source.line_of(call)} does not spell out what it gives `checkpoint`")
        if not checkpoint.is_sequential:
            source.change(call, _without_checkpoint)
        elif leading[1].keyword:  # The last segment is never recomputed.
            source.set_arguments(call, "segments=1")
        else:
            source.replace(leading[1].value, "1")


def _without_checkpoint(call: cst.Call) -> cst.Call:
    function, last = call.args[0].value, call.args[-1]
    kept = [each for each in call.args[1:] if not (each.keyword and each.keyword.value in _CHECKPOINT_OPTIONS)]
    if kept:
        kept[-1] = kept[-1].with_changes(comma=last.comma, whitespace_after_arg=last.whitespace_after_arg)
    if not (function.lpar or isinstance(function, (cst.Name, cst.Attribute, cst.Subscript, cst.Call))):
        function = function.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
    return call.with_changes(func=function, args=kept)


def _scale_loss(sources: Sources, edit: ScaleLoss) -> None:
    if len(edit.optimizer_sites) != 1 or not edit.backward_sites:
        raise PatchError("the loss scaling of several optimizers must be written by hand")
    ((source, step), *_), line = sources.calls(edit.optimizer_sites[0], "step"), sources.at(edit.optimizer_sites[0])[1]
    statements = source.statements_around(line)
    backwards = [pair for site in dict.fromkeys(edit.backward_sites) for pair in sources.calls(site, "backward")]
    is_plain = len(source.calls(line, "step")) == 1 and not step.args and all(each is source for each, _ in backwards)
    if not is_plain or re.search(r"clip_grad|\.grad\b", source.text):
        raise PatchError("the loop reads its gradients or steps in its own way, so loss scaling must be added by hand")
    require_free(source, [_SCALER])
    source.insert_before(source.top_level(line), f"import torch\n{_SCALER} = {edit.scaler}")
    for _, call in backwards:
        loss = cst.ensure_type(call.func, cst.Attribute).value
        source.replace(loss, f"{_SCALER}.scale({source.code(loss.with_changes(lpar=[], rpar=[]))})")
    source.replace(step, f"{_SCALER}.step({source.code(cst.ensure_type(step.func, cst.Attribute).value)})")
    source.insert_after(statements[-1], f"{_SCALER}.update()")
