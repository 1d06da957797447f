"""Which of the remedies' fixes a replay tries, alone and together. Needs no torch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cudnnaudit.families.convolution.case import ConvolutionCase
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.names import CONVOLUTION
from cudnnaudit.model.reproduction import Fixes
from cudnnaudit.remedies import REMEDIES
from cudnnaudit.remedies.remedy import FixRole, ReplayFix

_FIXES = {fix.label: fix for remedy in REMEDIES.values() for fix in remedy.fixes if fix.family == CONVOLUTION}


def combinations(cases: Sequence[ConvolutionCase], gpu: Gpu) -> list[Fixes]:
    """No fix, each alone, then the useful combinations; without those that give the cases of an earlier one."""
    distinct: dict[tuple[ConvolutionCase, ...], Fixes] = {}
    for candidate in _candidates(cases, [fix for fix in _FIXES.values() if fix.is_supported(gpu)]):
        labels = tuple(fix.label for fix in candidate)
        variants = _variants(cases, labels)
        needed = tuple(label for label in labels if _variants(cases, _without(labels, label)) != variants)
        distinct.setdefault(variants, needed)
    return sorted(distinct.values(), key=len)


def applied(case: ConvolutionCase, fixes: Fixes) -> ConvolutionCase:
    for label in fixes:
        case = _FIXES[label].apply(case)
    return case


def _candidates(cases: Sequence[ConvolutionCase], fixes: Sequence[ReplayFix]) -> Iterator[list[ReplayFix]]:
    yield []
    yield from ([fix] for fix in fixes)
    shaping = [fix for fix in fixes if fix.role is FixRole.SHAPING]
    tuning = [fix for fix in fixes if fix.role is FixRole.TUNING]
    enabling = [
        [fix] for fix in fixes if fix.role is FixRole.ENABLING and any(fix.apply(case) != case for case in cases)
    ]
    for first in enabling or [[]]:
        yield from ([*first, fix] for fix in shaping)
        yield [*first, *shaping]
        if all(fix.is_worth_tuning for fix in first):
            yield from ([*first, fix, *tuning] for fix in shaping if fix.is_worth_tuning)
            yield [*first, *shaping, *tuning]


def _variants(cases: Sequence[ConvolutionCase], fixes: Fixes) -> tuple[ConvolutionCase, ...]:
    return tuple(applied(case, fixes) for case in cases)


def _without(fixes: Fixes, label: str) -> Fixes:
    return tuple(other for other in fixes if other != label)
