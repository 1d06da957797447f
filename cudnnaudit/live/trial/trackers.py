"""Keeps the trials out of the user's experiment trackers."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

_RESUMING = ("MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID")
"""They name entries that the shadow folder's empty store lacks."""


def without_trackers(environment: Mapping[str, str], shadow_folder: str) -> dict[str, str]:
    kept = {name: value for name, value in environment.items() if name not in _RESUMING}
    return {**kept, **tracker_variables(shadow_folder)}


def tracker_variables(shadow_folder: str) -> dict[str, str]:
    """A tracker that has no switch, or whose switch makes programs raise, writes into the shadow folder instead.

    What a program sets in its code wins over these.
    """
    folder = Path(shadow_folder).absolute()
    return {
        # Not WANDB_DISABLED, with which the Trainer raises if it is told to report there.
        "WANDB_MODE": "disabled",
        "MLFLOW_TRACKING_URI": (folder / "mlflow").as_uri(),
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "COMET_START_ONLINE": "0",
        "COMET_OFFLINE_DIRECTORY": str(folder / "comet"),
        "NEPTUNE_MODE": "debug",
        "CLEARML_OFFLINE_MODE": "1",
        "SWANLAB_MODE": "disabled",
    }
