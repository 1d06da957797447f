"""Runs a generator in a forked process, so that the second core reads and skims while the first parses."""

from __future__ import annotations

import os
import pickle
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, TypeVar

T = TypeVar("T")

_PIPE_BYTES = 1 << 20
_END = None


def can_fork() -> bool:
    """A fork starts at once, and is safe while there is one thread."""
    return sys.platform == "linux" and threading.active_count() == 1


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def in_background(items: Iterator[T]) -> Iterator[Iterator[T]]:
    """The same items, none of which may be None. The generator's effects stay in the other process."""
    import fcntl

    reader, writer = os.pipe()
    with suppress(OSError):
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    try:
        child = os.fork()
    except OSError:
        child = None
    if child == 0:
        _produce(items, reader, writer)
    os.close(writer)
    with open(reader, "rb") as pipe:
        try:
            yield items if child is None else _consume(pipe)
        finally:
            if child is not None:
                with suppress(ProcessLookupError, ChildProcessError):
                    os.kill(child, signal.SIGKILL)
                    os.waitpid(child, 0)


def _produce(items: Iterator[object], reader: int, writer: int) -> None:
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        os.close(reader)
        with open(writer, "wb") as pipe:
            try:
                for item in items:
                    pickle.dump(item, pipe)
                pickle.dump(_END, pipe)
            except Exception as error:
                pickle.dump(error, pipe)
    finally:
        os._exit(0)


def _consume(pipe: IO[bytes]) -> Iterator[T]:
    try:
        while (item := pickle.load(pipe)) is not _END:
            if isinstance(item, Exception):
                raise item
            yield item
    except (EOFError, pickle.UnpicklingError):
        raise ChildProcessError("the process that was reading it has died") from None
