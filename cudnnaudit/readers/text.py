"""One pass over a text, which can hold a cuDNN log's records and every registered text format at once."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from cudnnaudit.model.records import Damage
from cudnnaudit.readers import registry
from cudnnaudit.readers.cudnn_log.skimming import Piece, Skimmer, chunks
from cudnnaudit.readers.interface import Contents, OpenInput, merged

_SHORT_BYTES = 64 << 10
_CHUNKS_BETWEEN_POSITIONS = 64
"""Progress moves on this often even where no record is wanted."""


class WantedPieces(NamedTuple):
    """The parts of one chunk that the log's parser must see."""

    pieces: list[Piece]
    position: int
    """How many bytes of the stored file have been read."""


class TextEnd(NamedTuple):
    """What is known only when the whole text has been seen."""

    passed: int
    """How many log records were passed over as not wanted."""
    broken: Damage | None
    """Where a compressed stream ended too soon."""
    contents: Contents
    """What the other formats' readers found."""


def is_short(head: bytes) -> bool:
    """Whether the text is so short that every record is parsed, and so all damage found."""
    return len(head) < _SHORT_BYTES


def survey(opened: OpenInput) -> Iterator[WantedPieces | TextEnd]:
    """Yields the log's wanted pieces, and last a `TextEnd`."""
    source = opened.source
    skimmer = Skimmer(skips=not is_short(opened.head))
    readers = registry.text_readers(opened.head)
    for number, chunk in enumerate(chunks(opened.blocks)):
        for reader in readers:
            reader.feed(chunk, skimmer.line)
        pieces = skimmer.pieces(chunk)
        if pieces or number % _CHUNKS_BETWEEN_POSITIONS == 0:
            yield WantedPieces(pieces, source.position)
    broken = Damage(skimmer.line, source.broken) if source.broken else None
    yield TextEnd(skimmer.passed, broken, merged(reader.contents() for reader in readers))
