"""A record of accepted findings. BaselineEntryed by rule and layer, it outlasts addresses, lines and input sizes."""

from __future__ import annotations

import json
import os
from dataclasses import replace
from typing import Any, NamedTuple

from cudnnaudit import rules
from cudnnaudit.errors import InputError
from cudnnaudit.model.audit import Audit, Finding, Operation, Run
from cudnnaudit.model.problems import Dims
from cudnnaudit.readers.source import Source
from cudnnaudit.rules.rule import KnownBy

FORMAT_VERSION = 1


class BaselineEntry(NamedTuple):
    rule: str
    kind: str = ""
    dtype: str = ""
    filter: Dims = ()
    stride: Dims = ()
    detail: str = ""
    """What stands in for a filter: an RNN's cell, a failed function and its status."""


def render(audit: Audit) -> str:
    """Sorted, and one entry to a line, so that a review shows what was accepted."""
    keys = sorted({key for finding in audit.findings for key in _keys(finding, audit)})
    lines = (json.dumps({name: value for name, value in key._asdict().items() if value}) for key in keys)
    entries = ",".join(f"\n    {line}" for line in lines)
    return f'{{\n  "format_version": {FORMAT_VERSION},\n  "findings": [{entries}\n  ]\n}}\n'


def load(path: str | os.PathLike[str]) -> frozenset[BaselineEntry]:
    source = Source(path)
    try:
        document = json.loads(b"".join(source.blocks()))
        version = document["format_version"]
        if version != FORMAT_VERSION:
            raise InputError(
                source.name, f"this baseline has format version {version!r}; upgrade cudnnaudit to read it"
            )
        return frozenset(map(_key, document["findings"]))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it is not valid JSON ({error})" if isinstance(error, ValueError) else "its keys are not a baseline's"
        raise InputError(source.name, f"{cause}; write a baseline with --write-baseline") from None


def mark(findings: tuple[Finding, ...], run: Run, known: frozenset[BaselineEntry]) -> tuple[Finding, ...]:
    """A finding is known if all its layers are. Otherwise its new layers come first."""
    return tuple(_marked(finding, run, known) for finding in findings)


def _marked(finding: Finding, run: Run, known: frozenset[BaselineEntry]) -> Finding:
    if known.issuperset(_keys(finding, run)):
        return replace(finding, is_known=True)
    is_known = {index: _layer(finding.rule, run.operations[index]) in known for index in finding.operations}
    old = tuple(index for index in finding.operations if is_known[index])
    new = tuple(index for index in finding.operations if not is_known[index])
    message = f"{finding.message}; {len(new)} not in the baseline" if old else finding.message
    return replace(finding, is_known=False, message=message, operations=new + old)


def _keys(finding: Finding, run: Run) -> list[BaselineEntry]:
    if finding.operations and rules.traits_of(finding).known_by is KnownBy.LAYERS:
        return [_layer(finding.rule, run.operations[index]) for index in finding.operations]
    # Kernel names and counts change with the batch size, so they stay out.
    return [BaselineEntry(finding.rule, detail=finding.identity)]


def _layer(rule: str, op: Operation) -> BaselineEntry:
    sizes, detail = op.problem.layer
    return BaselineEntry(rule, str(op.kind), op.problem.operand_type or "", sizes, op.stride, detail)


def _key(entry: dict[str, Any]) -> BaselineEntry:
    values: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in entry.items()
        if name in BaselineEntry._fields
    }
    return BaselineEntry(**values)
