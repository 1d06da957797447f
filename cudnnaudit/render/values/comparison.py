"""The JSON documents of `diff` and `scaling`."""

from __future__ import annotations

from typing import Any

from cudnnaudit.model.comparison import Change, Comparison, Series, Side, StepChange
from cudnnaudit.render.values import audit


def diff_document(found: Comparison) -> dict[str, Any]:
    return {
        "schema_version": found.schema_version,
        "before": _side(found.before),
        "after": _side(found.after),
        "basis": found.basis,
        "total_ratio": found.total_ratio,
        "step_ratio": found.step_ratio,
        "step": _step(found.step) if found.step else None,
        **_findings(found),
        "environment": [each._asdict() for each in found.environment],
        "purposes": [{"name": c.name, "before_us": c.before_us, "after_us": c.after_us} for c in found.purposes],
        "notes": list(found.notes),
    }


def scaling_document(found: Series) -> dict[str, Any]:
    return {
        "schema_version": found.schema_version,
        "basis": found.basis,
        "best_batch": found.best.batch,
        "runs": [{**_side(run), "items_per_second": run.items_per_second} for run in found.runs],
        "regressions": [
            {"batch": each.batch, "against": each.against.batch, "fall": each.fall, **_findings(each.comparison)}
            for each in found.regressions
        ],
        "notes": list(found.notes),
    }


def _findings(found: Comparison) -> dict[str, Any]:
    changes = [_change(found, each) for each in found.changes]
    return {"pattern": str(found.pattern), "explanation": found.explanation, "changes": changes}


def _step(step: StepChange) -> dict[str, Any]:
    return {
        "before_us": step.before_us,
        "after_us": step.after_us,
        "before_gpu_busy": step.before_gpu_busy,
        "after_gpu_busy": step.after_gpu_busy,
        "is_untraced": step.is_untraced,
        "cause": str(step.cause) if step.cause else None,
        "explanation": step.explanation,
        "parts": [{"name": str(p.name), "before_us": p.before_us, "after_us": p.after_us} for p in step.parts],
        "doubts": list(step.doubts),
    }


def _side(side: Side) -> dict[str, Any]:
    return {
        "name": side.name,
        "batch": side.batch,
        "steps": side.steps,
        "time_us": side.time_us,
        "inputs": list(map(audit.source, side.inputs)),
    }


def _change(found: Comparison, change: Change) -> dict[str, Any]:
    return {
        "name": change.name,
        "before_us": change.before_us,
        "after_us": change.after_us,
        "status": change.status,
        "share": found.share(change),
        "certain": change.is_certain,
        "lost_tensor_cores": change.lost_tensor_cores,
        "differences": [each._asdict() for each in change.differences],
        "parts": [_change(found, part) for part in change.parts],
    }
