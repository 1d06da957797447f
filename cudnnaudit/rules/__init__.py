"""The registry of rules: one rule to a file, its explanation beside its code."""

from __future__ import annotations

from collections.abc import Iterable

from cudnnaudit.errors import UsageError
from cudnnaudit.model.audit import Finding, Run
from cudnnaudit.model.names import Severity
from cudnnaudit.model.wording import suggestion
from cudnnaudit.rules.convolution.bypassed_cudnn import bypassed_cudnn
from cudnnaudit.rules.convolution.channel_alignment import channel_alignment
from cudnnaudit.rules.convolution.conv3d_unsupported import conv3d_unsupported
from cudnnaudit.rules.convolution.default_math import default_math
from cudnnaudit.rules.convolution.fp32_convolution import fp32_convolution
from cudnnaudit.rules.convolution.inconsistent_plan import inconsistent_plan
from cudnnaudit.rules.convolution.layout_transposes import layout_transposes
from cudnnaudit.rules.convolution.non_tensor_algo import non_tensor_algo
from cudnnaudit.rules.convolution.non_tensor_engine import non_tensor_engine
from cudnnaudit.rules.convolution.non_tensor_kernel import non_tensor_kernel
from cudnnaudit.rules.convolution.repeated_autotuning import repeated_autotuning
from cudnnaudit.rules.convolution.slow_convolution import slow_convolution
from cudnnaudit.rules.rule import Rule
from cudnnaudit.rules.tensorrt.precision_fallback import precision_fallback
from cudnnaudit.rules.tensorrt.reformat_overhead import reformat_overhead
from cudnnaudit.rules.tensorrt.slower_tactic import slower_tactic
from cudnnaudit.rules.tensorrt.unstable_timing import unstable_timing
from cudnnaudit.rules.whole_run.cudnn_error import cudnn_error
from cudnnaudit.rules.whole_run.no_tensor_cores import no_tensor_cores
from cudnnaudit.rules.whole_run.rank_divergence import rank_divergence
from cudnnaudit.rules.whole_run.time_elsewhere import time_elsewhere

RULES = {
    rule.name: rule
    for rule in (
        default_math,
        non_tensor_algo,
        non_tensor_engine,
        non_tensor_kernel,
        conv3d_unsupported,
        channel_alignment,
        layout_transposes,
        fp32_convolution,
        inconsistent_plan,
        repeated_autotuning,
        bypassed_cudnn,
        slow_convolution,
        time_elsewhere,
        rank_divergence,
        precision_fallback,
        reformat_overhead,
        slower_tactic,
        unstable_timing,
        cudnn_error,
        no_tensor_cores,
    )
}

_CAUSES = {
    rule.name
    for rule in (
        default_math,
        non_tensor_algo,
        non_tensor_engine,
        non_tensor_kernel,
        conv3d_unsupported,
        fp32_convolution,
        bypassed_cudnn,
        precision_fallback,
    )
}


Names = str | Iterable[str] | None


def named(name: str) -> Rule:
    if name not in RULES:
        hint = suggestion(name, RULES) or "`cudnnaudit explain` lists the rules"
        raise UsageError(f"unknown rule {name!r}: {hint}")
    return RULES[name]


def choose(select: Names = None, ignore: Names = None) -> list[Rule]:
    """The selected rules, or all, less the ignored. A string may hold several names, separated by commas."""
    selected, ignored = resolve(select), resolve(ignore)
    return [rule for name, rule in RULES.items() if (not selected or name in selected) and name not in ignored]


def apply(rules: Iterable[Rule], run: Run) -> tuple[Finding, ...]:
    """The findings, the most severe first and among those the costliest."""
    findings = [finding for rule in rules for finding in rule.findings(run)]
    # One cause gives one finding: `slow-convolution` names none, so it yields to a rule that does.
    explained = {op for f in findings if f.rule in _CAUSES and f.severity is not Severity.NOTE for op in f.operations}
    findings = [f for f in findings if f.rule != slow_convolution.name or f.operations[0] not in explained]
    return tuple(sorted(findings, key=lambda f: (-f.severity.rank, -(1.0 if f.share is None else f.share))))


def resolve(names: Names) -> tuple[str, ...]:
    texts = [names] if isinstance(names, str) else names or ()
    return tuple(named(name).name for text in texts for name in text.replace(",", " ").split())
