"""What Markdown and HTML share: how a document takes a page's blocks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from cudnnaudit.render.page import Block, Card, Cell, Column, Fact, Group, Medium, Table, visible


class Row(NamedTuple):
    item: Any
    cells: list[Cell]


class Grid(NamedTuple):
    """A table's first rows, without the columns that are empty in them."""

    columns: list[Column[Any]]
    rows: list[Row]


class CardParts(NamedTuple):
    badge: str
    title: str
    facts: list[Fact]
    others: list[Block]


def flattened(blocks: Iterable[Block]) -> Iterator[Block]:
    """The blocks that a document shows, with each group's in its place."""
    for block in visible(blocks, Medium.DOCUMENT):
        if isinstance(block, Group):
            yield from flattened(block.blocks)
        else:
            yield block


def grid(table: Table[Any], most: int | None) -> Grid:
    items = table.items[:most]
    cells = {column: [column.cell(item) for item in items] for column in table.columns}
    used = [column for column in table.columns if any(cell.text for cell in cells[column])]
    return Grid(used, [Row(item, [cells[column][index] for column in used]) for index, item in enumerate(items)])


def card_parts(card: Card) -> CardParts:
    blocks = list(flattened(card.blocks))
    aside = card.aside.text if card.aside and Medium.DOCUMENT in card.aside.medium else ""
    return CardParts(
        badge=f"{card.status} {card.name}".rstrip(),
        title=card.title + aside,
        facts=[block for block in blocks if isinstance(block, Fact)],
        others=[block for block in blocks if not isinstance(block, Fact)],
    )
