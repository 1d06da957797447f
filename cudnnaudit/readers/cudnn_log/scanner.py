"""Streams a log in bounded chunks, and looks only at the records that the caller needs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from stringzilla import count, find

from cudnnaudit.errors import InputError
from cudnnaudit.model.records import PROCESS_ID_BITS, Call, Damage
from cudnnaudit.readers.cudnn_log.calls import build_call
from cudnnaudit.readers.cudnn_log.framing import Frame, Framer
from cudnnaudit.readers.cudnn_log.repeats import regular_call
from cudnnaudit.readers.limits import MAX_LINE_BYTES, LimitError
from cudnnaudit.readers.source import Source

_HEADER_END = b"() called:"
_RECORD_END = b"! Process="
_TRACEBACKS = (b"W! CuDNN", b"E! CuDNN")
_BETWEEN_RECORDS = b"\n\n\n"
_WORTH_SKIMMING = 64 << 10


@dataclass(frozen=True, slots=True)
class Wanted:
    """The `I!` records that a caller needs."""

    pattern: re.Pattern[bytes]
    """Found in their header lines."""
    needles: tuple[bytes, ...]
    """Each such line holds one of these. Plain text is found ten times faster than a pattern."""


class Scanner:
    """One pass over a log.

    Given `wanted`, it may pass over other `I!` records, checking only that each has a header and an end.
    """

    def __init__(self, source: Source, wanted: Wanted | None = None) -> None:
        self._source = source
        self._wanted = wanted
        self._framer = Framer()
        self.lanes: dict[int, str] = {}
        """The prefix of each process's lines."""
        self._passed = 0
        """Headers that never reached the framer."""
        self._line_mark = (0, 1)
        """An offset in the current chunk and its line number, so that no newline is counted twice."""

    @property
    def records(self) -> int:
        """The headers seen so far."""
        return self._passed + self._framer.headers

    def __iter__(self) -> Iterator[Call | Damage]:
        return self.read(self._source.blocks())

    def read(self, blocks: Iterable[bytes], skip_to: int = 1) -> Iterator[Call | Damage]:
        """Reads the source's blocks. Records above line `skip_to` may be left out or appear damaged."""
        line = 1
        try:
            for chunk in _chunks(blocks):
                self._line_mark = (0, line)
                if line >= skip_to or line + count(chunk, b"\n") >= skip_to:
                    yield from self._read_chunk(chunk, line)
                offset, line = self._line_mark
                line += count(chunk, b"\n", offset)
            yield from self._calls(self._framer.finish())
        except LimitError as error:
            raise InputError(self._source.name, str(error)) from None
        if self._source.broken:
            yield Damage(line, self._source.broken)

    def _read_chunk(self, chunk: bytes, line: int) -> Iterable[Call | Damage]:
        if self._wanted is None or len(chunk) < _WORTH_SKIMMING:
            return self._read_all(chunk, line)
        skimmed = self._skim(chunk, line, self._wanted) if self._framer.is_idle else None
        if skimmed is None:
            return self._calls(filter(self._is_wanted, self._framer.feed(chunk.split(b"\n"), line)))
        return skimmed

    def _read_all(self, chunk: bytes, line: int) -> Iterator[Call | Damage]:
        for piece in chunk.split(_BETWEEN_RECORDS):
            record = piece.lstrip(b"\n")
            line += len(piece) - len(record)
            if self._framer.is_idle and (call := regular_call(record.removesuffix(b"\n"), line)):
                self._passed += 1
                yield call
            else:
                yield from self._calls(self._framer.feed(record.split(b"\n"), line))
            line += record.count(b"\n") + len(_BETWEEN_RECORDS)

    def _skim(self, chunk: bytes, line: int, wanted: Wanted) -> list[Call | Damage] | None:
        """Jumps from one wanted record to the next. None if the chunk is irregular and needs every line read."""
        headers = count(chunk, _HEADER_END)
        if headers != count(chunk, _RECORD_END) or (not headers and b"! " in chunk):
            return None
        records: list[Call | Damage] = []
        framer, counted = Framer(), 0
        for start in _header_offsets(chunk, wanted):
            last = find(chunk, _RECORD_END, start)
            end = chunk.find(b"\n", last)
            if last < 0 or end < 0:
                return None
            line += count(chunk, b"\n", counted, start)
            counted = start
            if call := regular_call(chunk[start:end], line):
                records.append(call)
                continue
            found = list(framer.feed(chunk[start:end].split(b"\n"), line))
            if len(found) != 1 or not framer.is_idle:
                return None
            records += self._calls(found)
        self._passed += headers
        self._line_mark = (counted, line)
        return records

    def _calls(self, frames: Iterable[Frame | Damage]) -> Iterator[Call | Damage]:
        for frame in frames:
            yield (
                frame
                if isinstance(frame, Damage)
                else self._in_lane(build_call(frame), frame.header.lane if frame.header else "")
            )

    def _in_lane(self, call: Call | Damage, lane: str) -> Call | Damage:
        """For an audit, processes of different hosts that share an id are numbered apart, above its bits."""
        if not lane or self._wanted is None or isinstance(call, Damage) or call.process is None:
            return call
        number = call.process
        while self.lanes.setdefault(number, lane) != lane:
            number += 1 << PROCESS_ID_BITS
        return call if number == call.process else call._replace(process=number)

    def _is_wanted(self, frame: Frame | Damage) -> bool:
        if isinstance(frame, Damage) or self._wanted is None or frame.header is None:
            return True
        header = frame.header
        regular = header.level == "info" and header.text.endswith("() called:")
        return not regular or self._wanted.pattern.search(header.text.encode()) is not None


def _header_offsets(chunk: bytes, wanted: Wanted) -> list[int]:
    """Where the lines start that head a wanted record, a warning or an error."""
    offsets = set()
    for needle in (*wanted.needles, *_TRACEBACKS):
        end = 0
        while end >= 0 and (found := find(chunk, needle, end)) >= 0:
            start, end = chunk.rfind(b"\n", 0, found) + 1, chunk.find(b"\n", found)
            if needle in _TRACEBACKS or wanted.pattern.search(chunk, start, end):
                offsets.add(start)
    return sorted(offsets)


def _chunks(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Regroups blocks so that each ends after a whole record where it can, and else after a whole line."""
    rest = b""
    for block in blocks:
        last_newline = block.rfind(b"\n")
        if len(rest) + (len(block) if last_newline < 0 else 0) > MAX_LINE_BYTES:
            raise LimitError(f"a line is over the limit of {MAX_LINE_BYTES >> 20} MiB")
        if last_newline < 0:
            rest += block
            continue
        record_end = block.rfind(_RECORD_END, 0, last_newline)
        cut = (block.find(b"\n", record_end) if record_end >= 0 else last_newline) + 1
        chunk = b"".join((rest, memoryview(block)[:cut]))
        yield chunk.replace(b"\r\n", b"\n") if chunk.endswith(b"\r\n") else chunk
        rest = block[cut:]
    if rest:
        yield rest
