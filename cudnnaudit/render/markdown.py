"""A page as Markdown, short enough for a pull-request comment or a bug report."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cudnnaudit.render.pages.blocks import Block, Card, Page, Remarks, Table
from cudnnaudit.render.terminal import printable

_LISTED = 10
# An underscore within a word starts no emphasis.
_MARKUP = re.compile(r"[\\`*\[\]|~#$!]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|^[-+=](?!\d)|(?<=^\d)[.)](?= )")
# GitHub makes links of mentions and addresses whatever is escaped. An unseen word joiner keeps them text.
_LINKS = re.compile(r"@|(?<=:)(?=//)|(?<=www)(?=\.)|(?<=#)(?=\d)")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def render(page: Page, *, folded: bool = True) -> str:
    sections = [f"## cudnnaudit {page.kind}: {escape(page.verdict)}", *map(escape, page.summary)]
    sections += (section for block in page.blocks for section in _sections(block, folded))
    return "\n\n".join(filter(None, sections)) + "\n"


def escape(text: str) -> str:
    unlinked = _LINKS.sub(lambda match: f"{match[0]}\u2060", printable(text).strip())
    return _MARKUP.sub(lambda match: f"\\{match[0]}", unlinked).translate(_ENTITIES)


def _sections(block: Block, folded: bool) -> Iterator[str]:
    if isinstance(block, Card):
        yield f"### `{block.badge}` {escape(block.title)}"
        yield "\n".join(f"- **{label}:** {escape(text)}" for label, text in block.facts)
        yield from (section for inner in block.blocks for section in _sections(inner, folded))
    elif isinstance(block, Remarks) and block.lines:
        yield f"### {block.title}"
        yield "\n".join(f"- {escape(line)}" for line in block.lines[: _LISTED * 2 if folded else None])
        yield _more(len(block.lines) - _LISTED * 2, folded)
    elif isinstance(block, Table) and block.rows and not (block.is_index and folded):
        yield block.title and f"### {block.title}"
        yield "\n".join(_table(block, folded))
        yield _more(len(block.rows) - _LISTED, folded)


def _table(table: Table, folded: bool) -> Iterator[str]:
    most = _LISTED if folded else None
    rows, used = table.rows[:most], table.columns(most)
    yield "| " + " | ".join(table.headings[column] for column in used) + " |"
    yield "|" + "|".join("---" if rows[0].cell(column).number is None else "--:" for column in used) + "|"
    yield from ("| " + " | ".join(escape(row.cell(column).text) for column in used) + " |" for row in rows)


def _more(count: int, folded: bool) -> str:
    return f"… and {count:,} more (`--verbose` lists all)" if folded and count > 0 else ""
