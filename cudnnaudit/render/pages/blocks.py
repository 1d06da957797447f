"""What a page is made of. All text is plain: only the printers escape it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Cell(NamedTuple):
    text: str
    number: float | None = None
    """What it sorts by. Such a cell is aligned to the right."""
    tone: str = ""
    """A verdict, severity or other word that has a colour."""


class Row(NamedTuple):
    cells: Sequence[Cell | str]
    details: Sequence[tuple[str, str]] = ()
    """Titled, preformatted texts that the row opens to."""

    def cell(self, column: int) -> Cell:
        cell = self.cells[column]
        return cell if isinstance(cell, Cell) else Cell(cell)


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Row]
    is_index: bool = False
    """It lists everything: sortable and filterable in HTML, and left out of a short Markdown report."""

    def columns(self, rows: int | None = None) -> list[int]:
        """Those that have a text in any row, or in the first `rows`."""
        return [i for i in range(len(self.headings)) if any(row.cell(i).text for row in self.rows[:rows])]


class Bar(NamedTuple):
    label: str
    segments: Sequence[tuple[float, str]]
    """Lengths, each with its tone."""
    caption: str = ""


@dataclass(frozen=True, slots=True)
class Chart:
    """Horizontal bars on one scale. Markdown has none, so a page also gives their figures in words or a table."""

    title: str
    bars: Sequence[Bar]
    legend: Sequence[tuple[str, str]] = ()
    """Tones and their meanings."""


@dataclass(frozen=True, slots=True)
class Remarks:
    title: str
    lines: Sequence[str]


@dataclass(frozen=True, slots=True)
class Card:
    """A finding."""

    badge: str
    tone: str
    title: str
    facts: Sequence[tuple[str, str]]
    blocks: Sequence[Table | Chart] = ()


Block = Table | Chart | Remarks | Card


@dataclass(frozen=True, slots=True)
class Page:
    kind: str
    verdict: str
    tone: str
    summary: Sequence[str]
    blocks: Sequence[Block]
