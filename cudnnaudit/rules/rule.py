"""What a rule is, and the severity policy that all rules share."""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from cudnnaudit.model.audit import Finding, Operation, Run
from cudnnaudit.model.names import Severity, Verdict
from cudnnaudit.model.wording import counted, listed, type_name

MINOR_SHARE = 0.01

K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True, slots=True)
class Cause:
    """What a rule found. It becomes a `Finding` once it has a severity and a cost."""

    message: str
    why: str
    fix: str
    operations: Sequence[Operation] = ()
    severity: Severity | None = None
    """Where it is not the rule's own."""
    input: int | None = None
    line: int | None = None


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    severity: Severity
    """The highest that it gives."""
    explanation: str
    find: Callable[[Run], Iterable[Cause]]
    lowered_for_cost: bool

    @property
    def summary(self) -> str:
        return self.explanation.partition("\n")[0]

    def findings(self, run: Run) -> list[Finding]:
        return [self._finding(run, cause) for cause in self.find(run)]

    def _finding(self, run: Run, cause: Cause) -> Finding:
        operations = sorted(cause.operations, key=lambda op: -run.costs.get(op.id, 0))
        ids = tuple(op.id for op in operations)
        finding = Finding(self.name, cause.severity or self.severity, cause.message, cause.why, cause.fix, ids)
        if not any(op.id in run.costs for op in operations):
            return replace(finding, input=cause.input, line=cause.line)
        share = run.share(operations)
        is_minor = self.lowered_for_cost and share < MINOR_SHARE
        return replace(finding, share=share, severity=Severity.NOTE if is_minor else finding.severity)


def rule(
    name: str, severity: Severity, *, lowered_for_cost: bool = True
) -> Callable[[Callable[[Run], Iterable[Cause]]], Rule]:
    """Makes a rule of a function. Its docstring is the explanation that `explain` and the docs show."""
    return lambda find: Rule(name, severity, inspect.getdoc(find) or "", find, lowered_for_cost)


def advisable(operations: Iterable[Operation]) -> list[Operation]:
    """Without trials, and without operations on a GPU that has no Tensor Cores to advise."""
    return [op for op in operations if not op.trial and (op.gpu is None or op.gpu.has_tensor_cores)]


def missed(run: Run) -> list[Operation]:
    """The convolutions that were expected on Tensor Cores and did not run there."""
    return [op for op in advisable(run.convolutions) if op.tensor_cores is Verdict.NO and not op.problem.is_thin]


def grouped(operations: Iterable[Operation], key: Callable[[Operation], K]) -> Iterable[tuple[K, list[Operation]]]:
    groups: dict[K, list[Operation]] = defaultdict(list)
    for op in operations:
        groups[key(op)].append(op)
    return groups.items()


def subject(operations: Sequence[Operation]) -> str:
    """`3 FP16 convolutions`."""
    noun = "convolution" if operations[0].kind.is_convolution else "RNN operation"
    types = listed(type_name(op.problem.operand_type) for op in operations)
    return counted(len({op.problem for op in operations}), f"{types} {noun}")
