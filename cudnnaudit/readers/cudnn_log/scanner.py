"""Streams a log in bounded chunks, and looks only at the records that the caller needs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from cudnnaudit.errors import InputError
from cudnnaudit.model.records import Call, Damage
from cudnnaudit.readers.cudnn_log.calls import build_call
from cudnnaudit.readers.cudnn_log.framing import Frame, Framer, LimitError
from cudnnaudit.readers.source import Source

MAX_LINE_BYTES = 16 << 20

_HEADER_END = b"() called:"
_RECORD_END = b"! Process="
_WORTH_SKIMMING = 128 << 10


class Scanner:
    """One pass over a log.

    With `headers`, a pattern for what follows `(v` in a header, it yields only matching records, warnings and
    errors. The rest are then checked for a header and an end, and their fields are not parsed.
    """

    def __init__(self, source: Source, headers: str | None = None) -> None:
        self._source = source
        self._framer = Framer()
        self._skimmed = 0
        self._wanted = None
        if headers is not None:
            self._wanted = re.compile(rb"NN \(v(?:(?<=[WE]! CuDNN \(v)|%s)" % headers.encode())

    @property
    def records(self) -> int:
        """The headers seen so far."""
        return self._skimmed + self._framer.headers

    def __iter__(self) -> Iterator[Call | Damage]:
        return self.read(self._source.blocks())

    def read(self, blocks: Iterable[bytes], skip_to: int = 1) -> Iterator[Call | Damage]:
        """Reads the source's blocks. Records above line `skip_to` may be left out or appear damaged."""
        line = 1
        try:
            for chunk in _chunks(blocks):
                next_line = line + chunk.count(b"\n")
                if next_line >= skip_to:
                    yield from self._read_chunk(chunk, line)
                line = next_line
            yield from _calls(self._framer.finish())
        except LimitError as error:
            raise InputError(self._source.name, str(error)) from None
        if self._source.broken:
            yield Damage(line, self._source.broken)

    def _read_chunk(self, chunk: bytes, line: int) -> Iterator[Call | Damage]:
        if self._wanted is None or len(chunk) < _WORTH_SKIMMING:
            return _calls(self._framer.feed(chunk.split(b"\n"), line))
        frames = self._skim(chunk, line, self._wanted) if self._framer.is_idle else None
        if frames is None:
            return _calls(filter(self._is_wanted, self._framer.feed(chunk.split(b"\n"), line)))
        return _calls(frames)

    def _skim(self, chunk: bytes, line: int, wanted: re.Pattern[bytes]) -> list[Frame | Damage] | None:
        """Jumps from one wanted record to the next. None if the chunk is irregular and needs every line read."""
        headers = chunk.count(_HEADER_END)
        if headers != chunk.count(_RECORD_END) or (not headers and b"! " in chunk):
            return None
        frames: list[Frame | Damage] = []
        framer, counted = Framer(), 0
        for match in wanted.finditer(chunk):
            start = chunk.rfind(b"\n", 0, match.start()) + 1
            last = chunk.find(_RECORD_END, start)
            end = chunk.find(b"\n", last)
            if last < 0 or end < 0:
                return None
            line += chunk.count(b"\n", counted, start)
            counted = start
            found = list(framer.feed(chunk[start:end].split(b"\n"), line))
            if len(found) != 1 or not framer.is_idle:
                return None
            frames += found
        self._skimmed += headers
        return frames

    def _is_wanted(self, frame: Frame | Damage) -> bool:
        if isinstance(frame, Damage) or self._wanted is None or frame.header is None:
            return True
        header = frame.header
        regular = header.level == "info" and header.text.endswith("() called:")
        return not regular or self._wanted.search(header.text.encode()) is not None


def _calls(frames: Iterable[Frame | Damage]) -> Iterator[Call | Damage]:
    return (frame if isinstance(frame, Damage) else build_call(frame) for frame in frames)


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
        yield b"".join((rest, memoryview(block)[:cut]))
        rest = block[cut:]
    if rest:
        yield rest
