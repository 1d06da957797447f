"""A record of accepted findings. Keyed by rule and layer, it outlasts addresses, lines and input sizes."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from cudnnaudit.errors import InputError
from cudnnaudit.model.audit import Audit, Finding, Operation, Run
from cudnnaudit.model.problems import Dims
from cudnnaudit.readers.source import Source

FORMAT_VERSION = 1


class Key(NamedTuple):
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


def load(path: str | os.PathLike[str]) -> frozenset[Key]:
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


def mark(findings: tuple[Finding, ...], run: Run, known: frozenset[Key]) -> tuple[Finding, ...]:
    """A finding is known if all its layers are. Otherwise its new layers come first."""
    return tuple(_marked(finding, run, known) for finding in findings)


def _marked(finding: Finding, run: Run, known: frozenset[Key]) -> Finding:
    if known.issuperset(_keys(finding, run)):
        return replace(finding, is_known=True)
    is_known = {index: _layer(finding.rule, run.operations[index]) in known for index in finding.operations}
    new, old = (tuple(index for index in is_known if is_known[index] is state) for state in (False, True))
    message = f"{finding.message}; {len(new)} not in the baseline" if old else finding.message
    return replace(finding, is_known=False, message=message, operations=new + old)


def _keys(finding: Finding, run: Run) -> Iterator[Key]:
    yield from (_layer(finding.rule, run.operations[index]) for index in finding.operations)
    if not finding.operations:  # Kernel names and counts change with the batch size, so they stay out.
        yield Key(finding.rule, detail=" ".join(re.findall(r"\bcudnn[A-Z]\w+|CUDNN_STATUS_\w+", finding.message)))


def _layer(rule: str, op: Operation) -> Key:
    problem = op.problem
    detail = problem.detail if op.kind.is_rnn else ""
    return Key(rule, str(op.kind), problem.operand_type or "", op.w.dims if op.w else (), problem.stride, detail)


def _key(entry: dict[str, Any]) -> Key:
    known = {
        name: tuple(value) if isinstance(value, list) else value for name, value in entry.items() if name in Key._fields
    }
    return Key(**known)  # type: ignore[arg-type]
