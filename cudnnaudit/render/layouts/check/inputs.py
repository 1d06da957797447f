"""What was read."""

from __future__ import annotations

from collections import Counter

from cudnnaudit.model.audit import Audit
from cudnnaudit.model.names import MATMUL, RNN, Kind
from cudnnaudit.model.readings import Input
from cudnnaudit.model.wording import counted
from cudnnaudit.render.page import Block, Fold, Remarks

_CALLED = {MATMUL: "matrix product", RNN: "RNN"}
_FOLD = Fold(10, slack=1, noun="input")


def listing(audit: Audit) -> Block:
    code = sorted((each.path for each in audit.inputs if each.is_code), key=lambda path: ".ptx" not in path)
    lines = [*_totals(audit), *(_describe(source) for source in audit.inputs if not source.is_code)]
    if code:  # A cache has hundreds of files.
        lines.append(f"{code[0]}{f' and {len(code) - 1:,} more' if code[1:] else ''}: compiled code")
    unreadable = [_describe(source) for source in audit.unreadable]
    return Remarks("Inputs", lines, _FOLD._replace(keeps=unreadable))


def _describe(source: Input) -> str:
    if source.error:
        return f"{source.path}: unreadable"
    if source.repeats:
        return f"{source.path}: left out, as a repeat of {source.repeats}"
    is_log = source.format == "cudnn-log"
    facts = []
    if source.cudnn_version:
        facts.append(f"cuDNN {source.cudnn_version}")
    if source.cublas_version:
        facts.append(f"cuBLAS {source.cublas_version}")
    if source.gpu:
        facts.append(source.gpu.name)
    elif source.format != "environment":
        facts.append("GPU not named")
    if not is_log:
        facts.append(source.format)
    if source.records or is_log:
        facts.append(counted(source.records, "record"))
    if source.kernels:
        facts.append(f"{source.kernels:,} kernel {'launch' if source.kernels == 1 else 'launches'}")
    if source.damaged:
        facts.append(f"{source.damaged:,} damaged")
    if source.warnings:
        facts.append(counted(source.warnings, "routine warning"))
    return f"{source.path}: {', '.join(facts)}"


def _totals(audit: Audit) -> list[str]:
    """One line; or none, for a profile that shows only kernels."""
    parts = []
    for name, own in audit.work.by_family.items():
        if own.operations:
            calls = counted(sum(op.calls for op in own.operations), f"{_CALLED.get(name, name)} call")
            facts = f"{len({op.problem for op in own.operations}):,} distinct"
            timed = sum(op.timed_calls for op in own.operations)
            if 0 < timed < sum(op.calls - op.failed_calls for op in own.operations):
                facts += f", {timed:,} timed"
            parts.append(f"{calls} ({facts})")
    others: Counter[str] = Counter()
    for op in audit.operations:
        if op.trial or op.kind is Kind.OTHER:
            others["autotuning trial" if op.trial else "other call"] += op.calls
    parts += [counted(calls, noun) for noun, calls in others.items()]
    if failed := sum(op.failed_calls for op in audit.operations if not op.trial):
        parts.append(f"{failed:,} failed")
    if parts:
        return [", ".join(parts)]
    if audit.kernels or audit.engines:
        return []
    # Only a whole log shows that nothing ran. A profile without kernels may have lost them.
    is_certain = all(source.records and not source.damaged for source in audit.inputs)
    return [f"no convolution, matrix product or attention was {'executed' if is_certain else 'recorded'}"]
