"""Finds profilers' kernel tables in text, among program output, prose or log records."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from stringzilla import count, find, rfind

from cudnnaudit.readers.interface import Chunk, Contents
from cudnnaudit.readers.prefixes import Prefixes

if TYPE_CHECKING:
    from cudnnaudit.readers.tables.table import TableReader

# Every table has one of these in its heading or in its rows. " 1 1)" ends a grid or block size, and "ernel" serves
# both "Kernel Name" and "No kernels were profiled".
_SIGNS = (b"%", b"ernel", b"Duration", b" 1 1)")
_MAY_START = re.compile(rb"==|ernel(?:s were| Name)|Time|Duration|Calls|result:|\d ?(?:[num]|\xc2\xb5|\xce\xbc)?s\b")
_LONGEST_ROW = 1 << 20
_LONGEST_PREFIX = 80
"""A log line's marker stands within this many bytes of its start."""
_LEAD = 400
"""Bytes before a sign that are read too: a title can tell what a table lists."""


class TableFinder:
    """Offers each line that may belong to a table to the reader of every kind of table."""

    def __init__(self, head: bytes) -> None:
        self._prefixes = Prefixes(head)
        self._tables: list[TableReader] = []
        self._goes_on = False

    def feed(self, chunk: Chunk, line: int) -> None:
        """Takes whole lines, the first of which has number `line`."""
        start = 0 if self._goes_on else _first_sign(chunk)
        if start is None:
            return
        self._tables = self._tables or _table_readers()
        if start:
            line += count(chunk, b"\n", 0, start)
        for number, raw in enumerate(bytes(chunk[start:]).split(b"\n"), line):
            if b"i! " in raw[:_LONGEST_PREFIX] or len(raw) > _LONGEST_ROW:
                continue
            if not self._goes_on and not _MAY_START.search(raw):
                continue
            text = self._prefixes.strip(raw)
            if not text.strip():
                continue
            is_taken = any(table.feed(text, number) for table in self._tables)
            self._goes_on = is_taken or any(table.is_open for table in self._tables)

    def contents(self) -> Contents:
        profiles = (table.profile() for table in self._tables)
        return Contents(profiles=tuple(profile for profile in profiles if profile))


reader = TableFinder


def _table_readers() -> list[TableReader]:
    """One for each kind of table. They are imported late, because most logs hold no table."""
    from cudnnaudit.readers.tables import delimited, ncu, nsys, nvprof, torch_table

    return [nvprof.NvprofText(), nsys.NsysText(), torch_table.TorchTable(), ncu.NcuCsv(), delimited.KernelCsv()]


def _first_sign(chunk: Chunk) -> int | None:
    """The start of a line shortly before the first sign that is not in a log record."""
    found = []
    for sign in _SIGNS:
        position = 0
        while position >= 0 and (position := find(chunk, sign, position)) >= 0:
            start = rfind(chunk, b"\n", 0, position) + 1 if position else 0
            if b"! " not in bytes(chunk[start : min(start + _LONGEST_PREFIX, position)]):
                found.append(start)
                break
            position = find(chunk, b"\n", position)
    if not found:
        return None
    return rfind(chunk, b"\n", 0, min(found) - _LEAD) + 1 if min(found) > _LEAD else 0
