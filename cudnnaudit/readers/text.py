"""One pass over a text, which can hold the records of all three logs and every registered text format at once."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple, Protocol

from cudnnaudit.model.recorded.records import Damage
from cudnnaudit.readers import registry
from cudnnaudit.readers.cublas_log.sieve import Sieve
from cudnnaudit.readers.cudnn_log.skimming import Piece, Skimmer, chunks
from cudnnaudit.readers.interface import Contents, OpenInput, merged

if TYPE_CHECKING:
    from cudnnaudit.model.readings import Reading
    from cudnnaudit.readers.cublas_log.framing import Framed

_SHORT_BYTES = 64 << 10
_CHUNKS_BETWEEN_POSITIONS = 64
"""Progress moves on this often even where no record is wanted."""


class CublasSink(Protocol):
    """Folds cuBLAS's and cuBLASLt's records into their summary, in the process that makes the pass."""

    def add(self, records: list[Framed]) -> None: ...

    def reading(self) -> Reading: ...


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
    cublas: Reading | None = None


def is_short(head: bytes) -> bool:
    """Whether the text is so short that every record is parsed, and so all damage found."""
    return len(head) < _SHORT_BYTES


def survey(opened: OpenInput, new_sink: Callable[[], CublasSink]) -> Iterator[WantedPieces | TextEnd]:
    """Yields the cuDNN log's wanted pieces, and last a `TextEnd`. Most texts never need a sink."""
    source = opened.source
    skimmer = Skimmer(skips=not is_short(opened.head))
    readers = registry.text_readers(opened.head)
    sieve = Sieve()
    sink: CublasSink | None = None
    for number, whole in enumerate(chunks(opened.blocks)):
        records, chunk = sieve.split(whole, skimmer.line)
        if records:
            sink = sink or new_sink()
            sink.add(records)
        for reader in readers:
            reader.feed(chunk, skimmer.line)
        pieces = skimmer.pieces(chunk)
        if pieces or number % _CHUNKS_BETWEEN_POSITIONS == 0:
            yield WantedPieces(pieces, source.position)
    if records := sieve.finish():
        sink = sink or new_sink()
        sink.add(records)
    broken = Damage(skimmer.line, source.broken) if source.broken else None
    contents = merged(reader.contents() for reader in readers)
    yield TextEnd(skimmer.passed, broken, contents, sink.reading() if sink else None)
