"""What the user allows a program that is cut short, whether this system can hold it to that, and what came of it."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cudnnaudit.errors import MissingError, cause_of
from cudnnaudit.live.launch.writable import is_within
from cudnnaudit.model.wording import listed

PLAN, STOP = "plan", "stop"
"""The names of the notices for the guard."""
_UNPROTECTED = "The program ran unprotected: what it wrote, removed or sent stands."
_OLDEST_LINUX = (5, 14)
"""Landlock came with 5.13, and handing a file to a waiting call with 5.14."""
_NAMED = 3

StrPath = str | os.PathLike[str]


class Confinement(NamedTuple):
    allow_write: tuple[str, ...] = ()
    allow_network: bool = False
    unprotected: bool = False

    @classmethod
    def of(cls, allow_write: StrPath | Iterable[StrPath] | None, allow_network: bool, unprotected: bool) -> Confinement:
        paths = [allow_write] if isinstance(allow_write, (str, os.PathLike)) else allow_write or ()
        return cls(tuple(os.path.realpath(os.path.expanduser(path)) for path in paths), allow_network, unprotected)

    @property
    def closes_network(self) -> bool:
        return not (self.allow_network or self.unprotected)

    @property
    def withholds_all(self) -> bool:
        return not (self.allow_write or self.allow_network or self.unprotected)

    def required(self) -> Confinement:
        """Raises `MissingError` where the program would go unprotected without the user's word."""
        if not self.unprotected and (cause := obstacle()):
            raise MissingError(f"{warning(cause)}; --unprotected runs it all the same")
        return self


class GuardPlan(NamedTuple):
    command: Sequence[str]
    requester: int
    """Its process id."""
    own_folders: Sequence[str]
    """They are writable, and the guard removes them if the requester is killed."""
    writable: Sequence[str]
    confines: bool
    allows_network: bool
    replaced_files: Mapping[str, str] = {}


class Refusal(NamedTuple):
    what: str
    """A peer's address, or else what the program tried to do with a file."""
    path: str | None = None
    """The one to allow."""
    was_open: bool = False
    """It was a connection from the set-up, which may never have been used again."""


class Effects:
    """What a confinement kept from happening, over all the starts of a program."""

    def __init__(self, confinement: Confinement) -> None:
        self.confinement = confinement
        self.discarded: dict[str, None] = {}
        self.refusals: dict[Refusal, None] = {}

    def notes(self, *, has_failed: bool = False) -> Iterator[str]:
        if self.confinement.unprotected:
            yield _UNPROTECTED
        if self.discarded:
            here = os.getcwd()
            near = [os.path.relpath(path, here) for path in self.discarded if is_within(path, here)]
            names = listed([*near, *(path for path in self.discarded if not is_within(path, here))], most=_NAMED)
            yield f"The program's changes to {names} were discarded; --allow-write PATH keeps them."
        yield from self.refused(has_failed=has_failed)

    def refused(self, *, has_failed: bool = True) -> Iterator[str]:
        """What may have made the program fail."""
        shown = [each for each in self.refusals if has_failed or not each.was_open]
        if peers := listed((each.what for each in shown if each.path is None), most=_NAMED):
            yield f"The program was kept from sending to {peers}; --allow-network lets it."
        for what, path in [(each.what, each.path) for each in shown if each.path][:_NAMED]:
            yield f"The program was not allowed to {what}; --allow-write {shlex.quote(path)} lets it."


def warning(cause: str) -> str:
    return f"the program cannot be confined, since {cause}. It could overwrite or delete your files, and upload results"


def obstacle() -> str | None:
    """Why this system cannot confine a program."""
    if sys.platform != "linux":
        return "that takes Linux"
    from cudnnaudit.live.launch.guard import landlock, seccomp, syscalls

    system = os.uname()
    if system.machine not in syscalls.MACHINES:
        return f"that is not known for {system.machine} processors"
    if tuple(map(int, re.findall(r"\d+", system.release)[:2])) < _OLDEST_LINUX:
        return f"Linux {system.release} is older than {'.'.join(map(str, _OLDEST_LINUX))}"
    try:
        landlock.version()
    except OSError as error:
        return f"the kernel or the container offers no Landlock ({cause_of(error)})"
    try:
        with ThreadPoolExecutor(1) as thread:  # The filter ends with it.
            os.close(thread.submit(seccomp.listen).result())
    except OSError as error:
        return f"the kernel or the container offers no seccomp listener ({cause_of(error)})"
    with suppress(OSError):
        if int(Path("/proc/sys/kernel/yama/ptrace_scope").read_text()) > (2 if os.geteuid() == 0 else 1):
            return "kernel.yama.ptrace_scope keeps a process from reading its child's calls"
    return None


def load_gpu_driver() -> None:
    """CUDA's first use after a boot runs this set-uid helper, which a confined program cannot."""
    if not os.path.exists("/dev/nvidia-uvm") and (helper := shutil.which("nvidia-modprobe")):
        subprocess.run([helper, "-u", "-c=0"], capture_output=True, check=False)
