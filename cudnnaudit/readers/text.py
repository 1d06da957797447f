"""One pass over a text, which can hold log records, profilers' tables and trtexec's output all at once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from cudnnaudit.model.records import Damage
from cudnnaudit.readers import detect
from cudnnaudit.readers.cudnn_log.skimming import Piece, Skimmer, chunks
from cudnnaudit.readers.prefixes import Prefixes
from cudnnaudit.readers.source import Source
from cudnnaudit.readers.tables import TableFinder

if TYPE_CHECKING:
    from cudnnaudit.model.engines import TensorRTEngine
    from cudnnaudit.model.profiles import Profile

_SHORT = 64 << 10


class Batch(NamedTuple):
    pieces: list[Piece]
    position: int
    """In the file."""


class Rest(NamedTuple):
    """All that is not a wanted log record."""

    passed: int
    """How many records were passed over."""
    broken: Damage | None
    profiles: list[Profile]
    engine: TensorRTEngine | None
    environment: dict[str, str]


def is_short(head: bytes) -> bool:
    """Then every record is parsed, so that all damage is found."""
    return len(head) < _SHORT


def survey(source: Source, head: bytes, blocks: Iterable[bytes]) -> Iterator[Batch | Rest]:
    """The log's wanted pieces, and at the end the rest."""
    skimmer, tables, console = Skimmer(skips=not is_short(head)), TableFinder(Prefixes(head)), None
    if detect.has_trtexec_log(head):
        from cudnnaudit.readers.tensorrt.console import ConsoleReader

        console = ConsoleReader(Prefixes(head))
        blocks = console.watch(blocks)
    for number, chunk in enumerate(chunks(blocks)):
        tables.feed(chunk, skimmer.line)
        if (pieces := skimmer.pieces(chunk)) or number % 64 == 0:
            yield Batch(pieces, source.position)
    broken = Damage(skimmer.line, source.broken) if source.broken else None
    engine, environment = (console.engine(), console.environment()) if console else (None, {})
    yield Rest(skimmer.passed, broken, tables.profiles(), engine, environment)
