"""Which of the remedies' fixes a replay tries, alone and together. Needs no torch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cudnnaudit.live.replay.families.replayer import Case
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.reproduction import Fixes
from cudnnaudit.remedies import REMEDIES
from cudnnaudit.remedies.remedy import FixRole, ReplayFix

_FIXES = {(fix.family, fix.label): fix for remedy in REMEDIES.values() for fix in remedy.fixes}


def combinations(cases: Sequence[Case], gpu: Gpu) -> list[Fixes]:
    """No fix, each alone, then the useful combinations; without those that give the cases of an earlier one."""
    distinct: dict[tuple[Case, ...], Fixes] = {}
    families = {case.family for case in cases}
    usable = [fix for fix in _FIXES.values() if fix.family in families and fix.is_supported(gpu)]
    for candidate in _candidates(cases, usable):
        labels = tuple(label for fix in candidate for label in (*fix.needs, fix.label))
        variants = _variants(cases, labels)
        needed = tuple(label for label in labels if _variants(cases, _without(labels, label)) != variants)
        distinct.setdefault(variants, needed)
    return sorted(distinct.values(), key=len)


def applied(case: Case, fixes: Fixes) -> Case:
    for label in fixes:
        case = _FIXES[case.family, label].apply(case)
    return case


def _candidates(cases: Sequence[Case], fixes: Sequence[ReplayFix]) -> Iterator[list[ReplayFix]]:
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


def _variants(cases: Sequence[Case], fixes: Fixes) -> tuple[Case, ...]:
    return tuple(applied(case, fixes) for case in cases)


def _without(fixes: Fixes, label: str) -> Fixes:
    return tuple(other for other in fixes if other != label)
