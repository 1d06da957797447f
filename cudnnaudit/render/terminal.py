"""Plain text for a terminal: colour, columns, wrapping, and input text made harmless."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import click

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {
    "error": "red",
    "warning": "yellow",
    "note": "cyan",
    "yes": "green",
    "likely": "cyan",
    "no": "red",
    "unknown": "yellow",
    "faster": "green",
    "slower": "red",
    "wrong": "red",
    "lost Tensor Cores": "red",
    "falls": "red",
    "best": "green",
    "unstable": "yellow",
}


def printable(text: str) -> str:
    """Spells out control characters, so that text from an input cannot drive the terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def joined(sections: Iterable[Sequence[str]]) -> str:
    """The lines of each section that has any, with a blank line between sections."""
    return "\n\n".join("\n".join(lines) for lines in sections if any(lines)) + "\n"


def omitted(what: str) -> str:
    """The last line of a folded list."""
    return f"… and {what} (--verbose lists all)"


def clipped(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


@dataclass(frozen=True, slots=True)
class Terminal:
    colour: bool = False
    width: int | None = None
    """Where prose wraps; None leaves it on one line, for pipes and files."""

    def paint(self, text: str, meaning: str | None = None, *, bold: bool = False) -> str:
        text = printable(text)
        return click.style(text, fg=_COLOURS.get(meaning or ""), bold=bold or None) if self.colour else text

    def paragraph(self, label: str, text: str) -> str:
        """The text after a label, its further lines aligned under the first."""
        if self.width is None:
            return label + printable(text)
        wrapper = textwrap.TextWrapper(
            self.width, label, " " * len(label), break_long_words=False, break_on_hyphens=False
        )
        return wrapper.fill(printable(text))

    def columns(
        self, rows: Sequence[Sequence[str]], right: Collection[int] = (), painted: Collection[int] = ()
    ) -> list[str]:
        """Aligns cells, leaving out columns that are empty. Those in `painted` take the colour of their word."""
        cells = [[printable(cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = []
        for row in cells:
            padded = [cell.rjust(widths[i]) if i in right else cell.ljust(widths[i]) for i, cell in enumerate(row)]
            shown = [self.paint(cell, row[i]) if i in painted else cell for i, cell in enumerate(padded) if widths[i]]
            lines.append("  ".join(shown).rstrip())
        return lines


PLAIN = Terminal()
