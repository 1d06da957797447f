"""Finds profilers' kernel tables in text, among program output, prose or log records."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from stringzilla import count, find

from cudnnaudit.model.profiles import Profile
from cudnnaudit.readers.limits import MAX_LINE_BYTES
from cudnnaudit.readers.tables.table import Table

_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]")
_PREFIX = re.compile(r"^(?:\d{4}-\d\d-\d\dT[\d:.]+Z |\[[A-Za-z_]+\d+\]: ?|> )+")
# Every table has one of these in its heading or in its rows. " 1 1)" ends a grid or block size.
_SIGNS = (b"%", b"Kernel Name", b"Duration", b"Instances", b"No kernels were", b" 1 1)")
_LONGEST_ROW = 1 << 20


class TableFinder:
    """Watches an input's blocks on their way to the log reader."""

    def __init__(self) -> None:
        self._tables: list[Table] = []
        self._rest = b""
        self._line = 1
        self._watching = False

    def watch(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        for block in blocks:
            end = block.rfind(b"\n") + 1
            if end and (self._watching or _has_sign(block) or _has_sign(self._rest + block[: block.find(b"\n")])):
                self._watching = self._feed(self._rest + block[:end])
            self._line += count(block, b"\n")
            self._rest = block[end:] if end else (self._rest + block)[-MAX_LINE_BYTES:]
            yield block
        if self._rest and (self._watching or _has_sign(self._rest)):
            self._feed(self._rest)

    def profiles(self) -> list[Profile]:
        return [profile for table in self._tables if (profile := table.profile())]

    def _feed(self, text: bytes) -> bool:
        """Whether a table may go on in the next block."""
        if not self._tables:
            from cudnnaudit.readers.tables import delimited, ncu, nsys, nvprof, torch_table

            self._tables = [
                nvprof.NvprofText(),
                nsys.NsysText(),
                torch_table.TorchTable(),
                ncu.NcuCsv(),
                delimited.KernelCsv(),
            ]
        goes_on = False
        for number, raw in enumerate(text.removesuffix(b"\n").split(b"\n"), self._line):
            if b"i! " in raw[:80] or len(raw) > _LONGEST_ROW or not raw.strip():
                continue
            line = _PREFIX.sub("", _ESCAPE.sub("", raw.decode("utf-8", "replace"))).rstrip().rpartition("\r")[2]
            line = line.replace("\xa0", " ").replace("\u202f", " ")
            goes_on = any(table.feed(line, number) for table in self._tables)
        return goes_on or any(table.is_open for table in self._tables)


def _has_sign(text: bytes) -> bool:
    return any(find(text, sign) >= 0 for sign in _SIGNS)
