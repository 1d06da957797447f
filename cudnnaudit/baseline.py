"""A record of accepted findings. Keyed by rule and layer, it outlasts addresses, lines and input sizes."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from cudnnaudit import rules
from cudnnaudit.errors import InputError
from cudnnaudit.model.audit import Audit, Finding, Operation, Run
from cudnnaudit.model.names import MATMUL, Severity
from cudnnaudit.model.problems import Dims
from cudnnaudit.model.wording import listed
from cudnnaudit.readers.source import Source
from cudnnaudit.rules.rule import KnownBy

FORMAT_VERSION = 2


class BaselineEntry(NamedTuple):
    rule: str
    kind: str = ""
    dtype: str = ""
    filter: Dims = ()
    stride: Dims = ()
    detail: str = ""
    """What stands in for a filter: an RNN's cell, a failed function and its status."""


@dataclass(frozen=True, slots=True)
class Baseline:
    accepted: Mapping[BaselineEntry, Severity]
    """Each entry, with the highest severity that is accepted of it."""
    rules: frozenset[str]
    """The rules that there were when it was written."""
    version: int

    def holds(self, entry: BaselineEntry, severity: Severity) -> bool:
        return entry in self.accepted and self.accepted[entry].rank >= severity.rank

    def predates(self, finding: Finding, run: Run) -> bool:
        """Whether its release could not have made this finding. That of format 1 saw no matrix products."""
        families = {run.operations[index].family for index in finding.operations}
        return finding.rule not in self.rules or (self.version == 1 and families == {MATMUL})


def render(audit: Audit) -> str:
    """Sorted, and one entry to a line, so that a review shows what was accepted."""
    least_severe_first = sorted(audit.findings, key=lambda finding: finding.severity.rank)
    accepted = {entry: finding.severity for finding in least_severe_first for entry in _entries(finding, audit)}
    lines = []
    for entry in sorted(accepted):
        values = {name: value for name, value in entry._asdict().items() if value}
        lines.append("\n    " + json.dumps({**values, "severity": str(accepted[entry])}))
    members = (
        f'"format_version": {FORMAT_VERSION}',
        f'"rules": {json.dumps(sorted(rules.RULES))}',
        f'"findings": [{",".join(lines)}\n  ]',
    )
    return "{\n  " + ",\n  ".join(members) + "\n}\n"


def load(path: str | os.PathLike[str]) -> Baseline:
    source = Source(path)
    try:
        document = json.loads(b"".join(source.blocks()))
    except (ValueError, RecursionError) as error:
        raise InputError(
            source.name, f"it is not valid JSON ({error}); write a baseline with --write-baseline"
        ) from None
    try:
        version = document["format_version"]
        if version not in (1, FORMAT_VERSION):
            raise InputError(
                source.name, f"this baseline has format version {version!r}; upgrade cudnnaudit to read it"
            )
        # Format 1 holds no severities, so it accepts any.
        accepted = {_stored(entry): Severity(entry.get("severity", "error")) for entry in document["findings"]}
        first_rules = [name for name, rule in rules.RULES.items() if not rule.traits.is_newer_than_baseline_1]
        return Baseline(accepted, frozenset(first_rules if version == 1 else document["rules"]), version)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(source.name, "its keys are not a baseline's; write a baseline with --write-baseline") from None


def mark(findings: tuple[Finding, ...], run: Run, baseline: Baseline) -> tuple[Finding, ...]:
    """A finding is known if all its layers are, at its severity. Otherwise its new layers come first."""
    return tuple(_marked(finding, run, baseline) for finding in findings)


def notes(findings: tuple[Finding, ...], run: Run, baseline: Baseline) -> tuple[str, ...]:
    newer = listed(finding.rule for finding in findings if baseline.predates(finding, run))
    if not newer:
        return ()
    return (f"The baseline is older than these findings of {newer}, and so accepts them; --write-baseline renews it.",)


def _marked(finding: Finding, run: Run, baseline: Baseline) -> Finding:
    entries = _entries(finding, run)
    is_held = [baseline.holds(entry, finding.severity) for entry in entries]
    if all(is_held) or baseline.predates(finding, run):
        return replace(finding, is_known=True)
    if all(entry in baseline.accepted for entry in entries):
        return replace(finding, is_known=False, message=f"{finding.message}; more severe than in the baseline")
    if not any(is_held):
        return replace(finding, is_known=False)
    old = tuple(index for index, held in zip(finding.operations, is_held, strict=True) if held)
    new = tuple(index for index, held in zip(finding.operations, is_held, strict=True) if not held)
    message = f"{finding.message}; {len(new)} not in the baseline"
    return replace(finding, is_known=False, message=message, operations=new + old)


def _entries(finding: Finding, run: Run) -> list[BaselineEntry]:
    if finding.operations and rules.traits_of(finding).known_by is KnownBy.LAYERS:
        return [_layer(finding.rule, run.operations[index]) for index in finding.operations]
    # Kernel names and counts change with the batch size, so they stay out.
    return [BaselineEntry(finding.rule, detail=finding.identity)]


def _layer(rule: str, op: Operation) -> BaselineEntry:
    sizes, detail = op.problem.layer
    return BaselineEntry(rule, str(op.kind), op.problem.operand_type or "", sizes, op.stride, detail)


def _stored(entry: dict[str, Any]) -> BaselineEntry:
    values: dict[str, Any] = {name: value for name, value in entry.items() if name in BaselineEntry._fields}
    for name in ("filter", "stride"):
        values[name] = tuple(values.get(name, ()))
    return BaselineEntry(**values)
