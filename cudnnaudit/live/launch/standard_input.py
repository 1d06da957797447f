"""Gives a program the same standard input at each of its starts."""

from __future__ import annotations

import os
import select
import stat
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_BLOCK = 1 << 16


class RepeatedInput:
    """A file is wound back, and a pipe is recorded as far as the program reads it. A terminal is asked again."""

    def __init__(self, *, records: bool = True) -> None:
        """Recording takes from a pipe a little more than the program reads. Without it, a pipe goes on where it was."""
        self._offset: int | None = None
        self._records, self._is_stream = records, False
        with suppress(OSError):
            mode = os.fstat(0).st_mode
            self._offset = os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(mode) else None
            self._is_stream = stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
        self._first_events = self._events()
        self._record = tempfile.TemporaryFile()  # noqa: SIM115 (a reader that still waits may outlive any block)
        self._reading = threading.Lock()

    @property
    def can_repeat(self) -> bool:
        """Not where a pipe that is not recorded has delivered something. Many a caller leaves an idle one open."""
        if self._records:
            return True
        events = self._events()
        return events == self._first_events and events in (0, select.POLLHUP)

    @contextmanager
    def from_start(self) -> Iterator[int | None]:
        """The descriptor to start the program with. None for our own."""
        if self._offset is not None:
            os.lseek(0, self._offset, os.SEEK_SET)
        if not (self._is_stream and self._records):
            yield None
            return
        theirs, ours = os.pipe()
        threading.Thread(target=self._feed, args=(ours,), daemon=True).start()
        try:
            yield theirs
        finally:
            os.close(theirs)

    def _events(self) -> int:
        """Whether a pipe holds input, and whether its writer has left."""
        if not (self._is_stream and hasattr(select, "poll")):
            return 0
        poll = select.poll()
        poll.register(0, select.POLLIN)
        return sum(events for _, events in poll.poll(0))

    def _feed(self, pipe: int) -> None:
        offset = 0
        with suppress(OSError), open(pipe, "wb") as program:
            while block := self._block_at(offset):
                program.write(block)
                program.flush()
                offset += len(block)

    def _block_at(self, offset: int) -> bytes:
        """An earlier start's thread may still wait for more, and must not hold up what is recorded."""
        if block := os.pread(self._record.fileno(), _BLOCK, offset):
            return block
        with self._reading:
            if os.fstat(self._record.fileno()).st_size == offset:
                os.pwrite(self._record.fileno(), os.read(0, _BLOCK), offset)
        return os.pread(self._record.fileno(), _BLOCK, offset)
