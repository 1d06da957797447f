"""The JSON document of `reproduce`."""

from __future__ import annotations

from dataclasses import asdict
from math import isfinite
from typing import Any

from cudnnaudit.model.reproduction import Gain, Replay, Reproductions
from cudnnaudit.render.values import audit


def document(result: Reproductions) -> dict[str, Any]:
    """The audit's document, with the machine, and with what came of each finding."""
    whole = audit.document(result.audit)
    machine = result.machine
    for entry, each in zip(whole["findings"], result.findings, strict=True):
        entry.update(
            outcome=str(each.outcome),
            reason=each.reason,
            differences=list(each.differences),
            replays=[_replay_entry(replay) for replay in each.replays],
            gains=[_gain_entry(gain) for gain in each.gains],
            recommended=each.recommended and _gain_entry(each.recommended),
        )
    versions = {
        "driver": machine.driver,
        "cudnn_version": machine.cudnn and str(machine.cudnn),
        "torch_version": machine.torch,
    }
    return {
        **whole,
        "machine": {"gpu": machine.gpu.name, **versions, "warnings": list(result.warnings)},
        "notes": [*whole["notes"], *result.notes],
    }


def _replay_entry(replay: Replay) -> dict[str, Any]:
    return {
        "operation": replay.operation.id,
        "outcome": str(replay.outcome),
        "reason": replay.reason,
        "seen": replay.seen and audit.operation(replay.seen),
        "measurements": [
            {
                "fixes": list(map(str, fixes)),
                "time_us": each.timing and asdict(each.timing),
                "error": _finite(each.error),
                "tensor_cores": str(each.tensor_cores),
                "failure": each.failure,
            }
            for fixes, each in replay.measurements.items()
        ],
    }


def _gain_entry(gain: Gain) -> dict[str, Any]:
    return {
        "fixes": list(map(str, gain.fixes)),
        "effect": gain.effect,
        "before_us": asdict(gain.before),
        "after_us": asdict(gain.after),
        "speedup": gain.speedup,
        "saving_us": gain.saving_us,
        "error": _finite(gain.error),
        "failures": list(gain.failures),
    }


def _finite(number: float | None) -> float | None:
    return number if number is not None and isfinite(number) else None
