"""What `profile`, `tune` or `predict` asks of the program."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

REQUEST = "request"
HALT = "halt"
"""The notice that every process has recorded, so that none is needed for a collective any more."""
STEPS_BEGUN = "steps-begun"
"""The notice that closes the network. It lists the ranges of ports that stay open for other machines' ranks."""


class ShortRun(NamedTuple):
    """What was seen of a program that ended before its schedule did."""

    steps: int
    loop: Mapping[str, Any]
    """The fields of a `WholeLoop`."""


class Request(NamedTuple):
    requester: int = 0
    """Its process id."""
    paths: Mapping[str, str] = {}
    """Where `trace`, `cudnn` and `cublaslt` go, with `%i` for the process id."""
    log_variables: Mapping[str, str | None] = {}
    """The variables that were set to turn logs on, with the values that they had."""
    wanted: str = ""
    """The pattern of the cuDNN records that an audit needs."""
    cap: int = 0
    steps: int | None = None
    skip: int | None = None
    known_loop: Mapping[str, Any] = {}
    """That of a `ShortRun`. With `skip`, the loop is not watched again."""
    keep_running: bool = False
    timeout: float | None = None
    needs_gpu: bool = True
    """Without this, steps on the CPU count too."""
    closes_network: bool = False
    """A guard waits to hear that the steps have begun."""
    samples_kernels: bool = True
    """It records a second of kernels where it finds no steps."""
    times_loop: bool = False
    """It also times the whole loop for some seconds, and samples no lines."""
    traces: bool = True
    turn_steps: int = 1
    settled_at: int = 0
    """These two are what a profile found, for the trials."""
    runs_trials: bool = False
    """It runs the trials of `tune`, and is not profiled."""
    autotunes: bool = False
    bytecode_folder: str = ""
    """For a program that is started several times."""
    predicts_for: Sequence[Any] | None = None
    """The `Target` of `predict`. The program then runs on a stand-in for that GPU."""

    def has_requester(self) -> bool:
        return not os.path.isdir("/proc/self") or os.path.isdir(f"/proc/{self.requester}")

    def folders(self) -> set[str]:
        """Those that the hook writes to, besides the channel's."""
        folders = (self.bytecode_folder, *map(os.path.dirname, self.paths.values()))
        return set(map(os.path.realpath, filter(None, folders)))

    def path(self, name: str) -> str:
        return self.paths[name].replace("%i", str(os.getpid()))
