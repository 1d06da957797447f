"""A folder through which the program's processes and the one that started them talk. Nobody ever waits on it."""

from __future__ import annotations

import json
import os
import sys
from contextlib import suppress
from enum import Enum
from typing import Any, NamedTuple

CHANNEL_VARIABLE = "CUDNNAUDIT_CHANNEL"


class Topic(str, Enum):
    JOINED = "joined"
    """The process works on the GPU, and will record. The value is how many of this machine's processes must."""
    HAS_TORCH = "has torch"
    """It has the hook, and is about to import PyTorch."""
    ON_CPU = "on cpu"
    """It makes steps, but has not touched a GPU."""
    ON_GPU = "on gpu"
    """Its PyTorch has started on a GPU."""
    PROGRESS = "progress"
    NOTE = "note"
    LOOP = "loop"
    """The value has the fields of a `WholeLoop`."""
    RAN_OUT = "ran out"
    """The value is a `ShortRun`."""
    ASIDE = "aside"
    """Whether the process now waits: for a profiler of its own to end or, under `tune`, for training to go on."""
    LEFT = "left"
    """It cannot record after all."""
    DONE = "done"
    """The value is whether it will park when it is told to halt."""
    PARKED = "parked"
    """It stands between two steps, where ending it cuts no write short."""
    SURVEY = "survey"
    RESULT = "result"
    """The value is a trial's number, and what came of it."""
    CRASH = "crash"
    # From the guard:
    UNSTARTED = "unstarted"
    """The value says why the program could not be started."""
    REFUSED = "refused"
    DISCARDED = "discarded"
    """The value lists the paths that the program meant to write or remove."""
    LEFT_RUNNING = "left running"
    """The value lists the processes that outlived the program."""


class Dispatch(NamedTuple):
    process: int
    rank: int
    topic: Topic
    value: Any


def own_rank() -> int:
    """0 for a process that is none."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and hasattr(distributed, "get_rank") and distributed.is_initialized():
        return int(distributed.get_rank())
    rank = os.environ.get("RANK", "")
    return int(rank) if rank.isdecimal() else 0


class Channel:
    """Dispatches are lines of one file. A notice is a file that is posted once, for everyone."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._dispatches = os.path.join(folder, "dispatches")
        self._read_to = 0

    @property
    def is_open(self) -> bool:
        return os.path.isdir(self.folder)

    def send(self, topic: Topic, value: object = None) -> None:
        line = json.dumps([os.getpid(), own_rank(), topic.value, value]) + "\n"
        with suppress(OSError), open(self._dispatches, "ab", buffering=0) as file:
            file.write(line.encode())

    def receive(self) -> list[Dispatch]:
        """Those that were sent since the last call."""
        try:
            with open(self._dispatches, "rb") as file:
                file.seek(self._read_to)
                whole, newline, _ = file.read().rpartition(b"\n")
        except OSError:
            return []
        self._read_to += len(whole + newline)
        lines = map(json.loads, whole.splitlines())
        return [Dispatch(process, rank, Topic(topic), value) for process, rank, topic, value in lines]

    def is_from_parent(self, topic: Topic) -> bool:
        """Whether the parent of this process has sent such a dispatch."""
        return any(each.process == os.getppid() and each.topic is topic for each in Channel(self.folder).receive())

    def post(self, name: str, value: object) -> None:
        """Of several that post under one name, the first wins."""
        draft = os.path.join(self.folder, f"{name}.{os.getpid()}")
        with suppress(OSError):
            with open(draft, "w", encoding="utf-8") as file:
                json.dump(value, file)
            if self.notice(name) is None:
                os.replace(draft, os.path.join(self.folder, name))

    def notice(self, name: str) -> Any:
        """None until it is posted."""
        try:
            with open(os.path.join(self.folder, name), encoding="utf-8") as file:
                return json.load(file)
        except OSError:
            return None
