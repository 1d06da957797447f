"""Judgements of replayed findings."""

from __future__ import annotations

from cudnnaudit.model.assessment import Standing
from cudnnaudit.model.reproduction import Outcome, ReplayedFinding


def is_confirmed(replayed: ReplayedFinding) -> bool:
    """Whether the times measured here say anything of the machine that ran it."""
    return replayed.outcome is Outcome.REPRODUCED


def standing(replayed: ReplayedFinding) -> Standing:
    return Standing(replayed.finding.severity.value) if is_confirmed(replayed) else Standing.UNKNOWN
