"""Brings text to UTF-8 lines, however it was saved."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from itertools import chain

_SNIFFED = 256
_LABEL = re.compile(rb"\n( {0,4}\d{1,5}: )[IWEiwe]! ")


def as_utf8_lines(blocks: Iterator[bytes]) -> Iterator[bytes]:
    if not (head := next(blocks, b"")):
        return
    if encoding := _utf16(head):
        blocks = (text.encode() for text in codecs.iterdecode(chain([head], blocks), encoding, "replace"))
        head = next(blocks, b"")
    blocks = chain([head.removeprefix(codecs.BOM_UTF8)], blocks)
    if b"() called:\0" in head:  # As `cudnnSetCallback` delivers it.
        blocks = (block.replace(b"\0", b"\n") for block in blocks)
    elif b"() called:\ri! " in head or (b"\r" in head and b"\n" not in head):
        blocks = (block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") for block in blocks)
    labels = _LABEL.findall(head, 0, _SNIFFED**2)
    yield from _with_ranks(blocks) if len(labels) > 2 * len(set(labels)) else blocks


def _with_ranks(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """`srun --label` prints what looks like line numbers, but repeats. This gives them torchrun's unmistakable form."""
    rest = b""
    for block in blocks:
        text = b"\n" + rest + block
        # The last line waits for its end, unless it is too long to be anything but whole at its start.
        end = max(text.rfind(b"\n") + 1, len(text) - _SNIFFED)
        text, rest = text[:end], text[end:]
        position = 0
        while match := _LABEL.search(text, position):
            text, position = text.replace(b"\n" + match[1], b"\n[rank%d]:" % int(match[1][:-2])), match.start()
        yield text[1:]
    yield rest


def _utf16(head: bytes) -> str | None:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # Without a BOM, as when `tail` has cut such a file, ASCII text has a zero in every other byte.
    even, odd = (head[start:_SNIFFED:2] for start in (0, 1))
    if len(odd) < 8:
        return None
    zeros = [round(half.count(0) / len(half), 1) for half in (even, odd)]
    return (
        "utf-16-le" if zeros[0] == 0 and zeros[1] >= 0.9 else "utf-16-be" if zeros[1] == 0 and zeros[0] >= 0.9 else None
    )
