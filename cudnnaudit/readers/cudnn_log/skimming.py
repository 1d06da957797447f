"""Cuts a log into chunks, and picks out the records that an audit needs. Bytes only: it parses nothing."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from stringzilla import count, find, rfind

from cudnnaudit.readers.cudnn_log.lines import lane_of
from cudnnaudit.readers.interface import Chunk
from cudnnaudit.readers.limits import MAX_LINE_BYTES, LimitError

_HEADER_END = b"() called:"
_RECORD_END = b"! Process="
_BACKEND = b" function cudnnBackend"
_EXECUTE = b"cudnnBackendExecute"
_WORTH_SKIMMING = 64 << 10
_BOUNDARY = re.compile(rb"(?m)^(.{0,200}?)(?:[IWE]! CuDNN|[iwe]! (Process=))")

WANTED = re.compile(
    rb"function cudnn(?:BackendExecute(?:Internal)?|Create|SetConvolutionMathType|DestroyConvolutionDescriptor"
    rb"|Convolution(?:Forward|BiasActivationForward|BackwardData|BackwardFilter)|(?:Find|Get)Convolution\w+Algorithm\w*"
    rb"|(?:RNN|MultiHeadAttn)(?:Forward|Backward)\w*)\("
    rb"|\(v800\d\) function cudnnBackend(?:SetAttribute|Finalize)\("
)
"""The `I!` records that `events` reads. Tracebacks are always wanted."""
# Each such header holds one of these. Plain text is found ten times faster than a pattern.
_NEEDLES = (
    *(_EXECUTE, b"function cudnnConvolution", b"function cudnnRNN", b"cudnnMultiHeadAttn", b"Algorithm"),
    *(b"ConvolutionMathType", b"DestroyConvolution", b"cudnnCreate()", b"CuDNN (v800"),
)
_TRACEBACKS = (b"W! CuDNN", b"E! CuDNN")


class Piece(NamedTuple):
    line: int
    text: bytes
    is_record: bool = False
    """One record from header to end; otherwise any lines."""
    lane: str = ""
    """The launcher's prefix, where one was taken off."""


class Skimmer:
    """Passes over the records that are not wanted, checking only that each has a header and an end."""

    def __init__(self, *, skips: bool = True) -> None:
        self._skips = skips
        self.passed = 0
        self.line = 1
        self._open_lanes: set[str] = set()
        self._usual_header = b""

    def pieces(self, chunk: Chunk) -> list[Piece]:
        spans = self._spans(chunk) if self._skips and not self._open_lanes else None
        found, counted, line = [], 0, self.line
        for start, end in spans or ():
            line, counted = line + count(chunk, b"\n", counted, start), start
            found.append(_record(line, bytes(chunk[start:end])))
        if spans is None:
            found = [Piece(line, bytes(chunk))]
            self._follow_lanes(found[0].text)
        self.line = line + count(chunk, b"\n", counted)
        return found

    def _spans(self, chunk: Chunk) -> list[tuple[int, int]] | None:
        """Of the wanted records. None if the chunk is irregular, and needs every line read."""
        headers = count(chunk, _RECORD_END)
        # Choosing plans is most of a log. A chunk with nothing else needs one search instead of eleven.
        if headers and self._usual_header and count(chunk, self._usual_header) == headers:
            needles: tuple[bytes, ...] = (_EXECUTE,)
        elif count(chunk, _HEADER_END) == headers and (headers or not _may_hold_remnants(chunk)):
            needles = (*_NEEDLES, *_TRACEBACKS) if headers else ()
            self._usual_header = self._usual_header or _backend_header(chunk)
        else:
            return None
        spans = [
            (start, find(chunk, b"\n", find(chunk, _RECORD_END, start))) for start in _header_offsets(chunk, needles)
        ]
        if not all(start < end and _is_one_record(chunk, start, end) for start, end in spans):
            return None
        self.passed += headers - len(spans)
        return spans

    def _follow_lanes(self, text: bytes) -> None:
        """While a process that shares the stream is in mid-record, equal counts of headers and ends prove nothing."""
        if not (self._open_lanes or _lane(text[text.rfind(b"\n", 0, -1) + 1 :][:200])):
            return
        for prefix, is_end in _BOUNDARY.findall(text):
            lane = _lane(prefix)
            self._open_lanes.discard(lane) if is_end else self._open_lanes.add(lane)


def chunks(blocks: Iterable[bytes]) -> Iterator[Chunk]:
    """Regroups blocks so that each ends after a whole record where it can, and else after a whole line."""
    rest = b""
    for block in blocks:
        last_newline = block.rfind(b"\n")
        if len(rest) + (len(block) if last_newline < 0 else 0) > MAX_LINE_BYTES:
            raise LimitError(f"a line is over the limit of {MAX_LINE_BYTES >> 20} MiB")
        if last_newline < 0:
            rest += block
            continue
        first, last = find(block, _RECORD_END, 0, last_newline), rfind(block, _RECORD_END, 0, last_newline)
        cut = (block.find(b"\n", last) if last >= 0 else last_newline) + 1
        # Only the record that straddles two blocks is copied.
        seam = (block.find(b"\n", first) + 1 if first >= 0 else cut) if rest else 0
        if rest:
            yield rest + block[:seam]
        if seam < cut:
            yield memoryview(block)[seam:cut]
        rest = block[cut:]
    if rest:
        yield rest


def _lane(prefix: bytes) -> str:
    return lane_of(prefix.decode("utf-8", "replace"))


def _may_hold_remnants(chunk: Chunk) -> bool:
    """A small chunk is cheap to read, and may be a paste that lost its markers."""
    return len(chunk) < _WORTH_SKIMMING or any(
        find(chunk, sign) >= 0 for sign in (b"i! ", b"w! ", b"e! ", b"CuDNN", b"; Thread=")
    )


def _backend_header(chunk: Chunk) -> bytes:
    """`I! CuDNN (v91900 56) function cudnnBackend`; nothing for cuDNN 8.0, whose every such record is wanted."""
    end = find(chunk, _BACKEND)
    match = end > 0 and re.search(rb"I! CuDNN \(v(?!800)[\d ]+\)$", bytes(chunk[max(end - 40, 0) : end]))
    return match[0] + _BACKEND if match else b""


def _header_offsets(chunk: Chunk, needles: Iterable[bytes]) -> list[int]:
    offsets = set()
    for needle in needles:
        end = 0
        while end >= 0 and (found := find(chunk, needle, end)) >= 0:
            start, end = rfind(chunk, b"\n", 0, found) + 1 if found else 0, find(chunk, b"\n", found)
            if needle in _TRACEBACKS or WANTED.search(chunk, start, end if end >= 0 else len(chunk)):
                offsets.add(start)
    return sorted(offsets)


def _is_one_record(chunk: Chunk, start: int, end: int) -> bool:
    last = rfind(chunk, b"\n", start, end) + 1
    if count(chunk, _HEADER_END, start, end) != 1 or find(chunk, _RECORD_END, last, end) < 0:
        return False
    first, final = (bytes(chunk[at : at + 200]).partition(b"! ")[0] for at in (start, last))
    return len(first) < 2 or _lane(first) == _lane(final)


def _record(line: int, text: bytes) -> Piece:
    """Takes off carriage returns, and a prefix of one width, so that the record is as cuDNN wrote it."""
    if text.endswith(b"\r"):
        text = text.replace(b"\r\n", b"\n")[:-1]
    width = text.find(b"I! CuDNN", 0, 200)
    if width > 0:
        lane, lines = _lane(text[:width]), [each[width:] for each in text.split(b"\n")]
        bare = b"\n".join(lines)
        if bare.count(b"\ni! ") == len(lines) - 1 and (not lane or text.count(lane.encode()) == len(lines)):
            return Piece(line, bare, True, lane) if b"\x1b" not in text else Piece(line, text)
    return Piece(line, text, width == 0)
