"""Writes changes as code: for a trial to run, and for the user to paste."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from cudnnaudit.live.injected.tune.messages import TrialRequest, variable
from cudnnaudit.model.survey import SeenModel, Survey
from cudnnaudit.model.wording import listed
from cudnnaudit.remedies import REMEDIES
from cudnnaudit.remedies.trial import LIGHTNING, TRAINER, Change, Stage, wrapping

_HARNESS_CALLS = {LIGHTNING: "Trainer", TRAINER: "TrainingArguments"}
_LOOP_VARIABLE = "each_module"
_IMPORTS = {
    "is_dataclass(": "from dataclasses import fields, is_dataclass",
    "wraps(": "from functools import wraps",
    "MethodType(": "from types import MethodType",
    "sdpa_kernel(": "from torch.nn.attention import SDPBackend, sdpa_kernel",
    "tree_map(": "from torch.utils._pytree import tree_map",
}
"""By the sign that lines need one."""
_WITH_OUTPUTS = """\
def with_outputs(convert, forward):
    def each(value):
{dataclasses}\
        return convert(value) if torch.is_tensor(value) else value

    return wraps(forward)(lambda *args, **kwargs: tree_map(each, forward(*args, **kwargs)))
"""
_WITHIN_DATACLASSES = """\
        for field in fields(value) if is_dataclass(type(value)) else ():
            object.__setattr__(value, field.name, tree_map(each, getattr(value, field.name)))
"""


def in_order(changes: Iterable[Change]) -> list[Change]:
    return sorted(changes, key=lambda each: (each.stage, list(REMEDIES).index(each.remedy.name)))


def request_for(changes: Iterable[Change], seen: Survey, max_error: float | None) -> TrialRequest:
    """Autotuning is no part of it, since a process must start with that."""
    own = [each for each in in_order(changes) if each.stage is not Stage.START]
    names = [variable(index) for index in range(len(seen.models))]
    from_outside: dict[str, Any] = {name: value for each in own for name, value in each.from_outside.items()}
    return TrialRequest(
        code=_with_imports(_lines([each for each in own if not each.compiles], seen.models, names)),
        compiling=_with_imports(_lines([each for each in own if each.compiles], seen.models, names)),
        after_compiling=_with_imports(_last_lines(own, seen.models, names)),
        undo="\n".join(
            line for each in own for line in (each.undo, *_for_all(each.undo_for_model, seen.models, names))
        ),
        max_error=max_error,
    )._replace(**from_outside)


def as_arguments(changes: Sequence[Change], seen: Survey) -> list[Change]:
    """Those that the harness has an argument for."""
    found = [each for each in changes if seen.harness in each.arguments]
    has_fp32_math = any(model.is_fp32 for model in seen.models)
    if seen.tf32_is_off and has_fp32_math and not any(each.remedy.changes_numerics for each in changes):
        return [each for each in found if not each.compiles]  # The Trainer's `torch_compile` switches TF32 on as well.
    return found


def lines_for(changes: Sequence[Change], models: Sequence[SeenModel], names: Sequence[str]) -> str:
    return _with_imports(f"{_lines(changes, models, names)}\n{_last_lines(changes, models, names)}".strip())


def to_paste(changes: Iterable[Change], seen: Survey) -> str:
    ordered = in_order(changes)
    for_harness = as_arguments(ordered, seen)
    rest = [each for each in ordered if each not in for_harness]
    names = [model.name or ("model" if len(seen.models) == 1 else f"the_{model.kind}") for model in seen.models]
    parts: list[str] = []
    lines = lines_for(rest, seen.models, names)
    if lines:
        parts += _comment(_where(rest, seen, names))
        if "torch." in lines and not all(model.has_torch for model in seen.models):
            parts.append("import torch")
        parts.append(lines)
    parts += (line for each in rest for line in _comment(each.by_hand))
    if for_harness:
        arguments = ", ".join(each.arguments[seen.harness] for each in for_harness)
        parts.append(f"{_HARNESS_CALLS[seen.harness]}(..., {arguments})")
    return "\n".join(parts)


def _lines(changes: Sequence[Change], models: Sequence[SeenModel], names: Sequence[str]) -> str:
    lines: list[str] = []
    for each in changes:
        if "\ndef " in f"\n{each.once}":
            if lines and not lines[-1].endswith("\n"):
                lines.append("")
            lines.append(each.once)  # Its blank line ends a function that is pasted at a prompt.
        elif each.once:
            lines.append(each.once.rstrip())
        lines += _for_all(each.for_model, models, names)
    return "\n".join(lines).rstrip()


def _last_lines(changes: Sequence[Change], models: Sequence[SeenModel], names: Sequence[str]) -> str:
    """One conversion serves all changes. It stands outside what is compiled, and so outside a CUDA graph."""

    def converting(model: SeenModel, name: str) -> list[str]:
        arguments = ", ".join(filter(None, (each.for_outputs(model) for each in changes)))
        return [wrapping(model, name, f"with_outputs(lambda x: x.to({arguments}), {{}})")] if arguments else []

    lines = list(_for_all(converting, models, names))
    if not lines:
        return ""
    has_dataclasses = any(model.output == "dataclass" for model in models)
    return "\n".join(["", _WITH_OUTPUTS.format(dataclasses=_WITHIN_DATACLASSES if has_dataclasses else ""), *lines])


def _for_all(
    for_model: Callable[[SeenModel, str], list[str]], models: Sequence[SeenModel], names: Sequence[str]
) -> Iterator[str]:
    """A method such as `encode` may call dozens of blocks, which get one loop."""
    alike: dict[tuple[str, ...], list[tuple[SeenModel, str]]] = {}
    for model, name in zip(models, names, strict=True):
        alike.setdefault(tuple(for_model(model, _LOOP_VARIABLE)), []).append((model, name))
    for body, named in alike.items():
        if body and len(named) > 2:
            yield f"for {_LOOP_VARIABLE} in ({', '.join(name for _, name in named)}):"
            yield from (f"    {line}" for line in body)
        else:
            yield from (line for model, name in named for line in for_model(model, name))


def _with_imports(lines: str) -> str:
    imports = [line for sign, line in _IMPORTS.items() if sign in lines]
    gap = [""] if imports and lines.startswith(("def ", "@")) else []
    return "\n".join([*imports, *gap, lines])


def _where(changes: Sequence[Change], seen: Survey, names: Sequence[str]) -> str:
    changed = {
        name: model
        for model, name in zip(seen.models, names, strict=True)
        if any(each.for_model(model, name) for each in changes)
    }
    if not changed:
        return "At the top of the program:"
    subject = listed(name if model.name else f"{name} (the {model.kind})" for name, model in changed.items())
    places = list(dict.fromkeys(model.place for model in changed.values() if model.place))
    called = f"; {'it is' if len(changed) == 1 else 'they are'} called at {listed(places)}" if places else ""
    built = f"once {subject} {'is' if len(changed) == 1 else 'are'} built{called}:"
    if all(name.partition(".")[0] == "self" for name in changed):
        return f"At the end of __init__{called}:" if "self" in changed else f"At the end of __init__, {built}"
    if any(model.is_repeated for model in changed.values()):
        return f"Outside any function that runs many times, {built}"
    functions = list(dict.fromkeys(f"{model.function}()" for model in changed.values() if model.function))
    return f"In {listed(functions)}, before the loop, {built}" if functions else f"Before the loop, {built}"


def _comment(text: str) -> Iterator[str]:
    return (f"# {line}" for line in text.splitlines())
