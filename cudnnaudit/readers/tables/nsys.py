"""The text tables of `nsys stats`."""

from __future__ import annotations

import re

from cudnnaudit.readers.tables.table import NSYS_API_TABLE, RULER, TableReader, decimal_sign, microseconds, number

_HEADING = re.compile(
    r"\W*Time ?\(%\)\W+Total Time(?: \((?P<unit>\w+)\))?\W+(?P<count>Instances|Num Calls|Calls)\b(?P<rest>.*)"
)
_COLUMN = re.compile(r"\b(?:Avg|Average|Med|Min|Minimum|Max|Maximum|StdDev)\b")
_LEADING_NUMBERS = 3
"""Every table starts with the share, the total time and the count."""
_GAP = re.compile(r"\s*\|\s*|\s{2,}|\t")


class NsysText(TableReader):
    format = "nsys-stats"

    def __init__(self) -> None:
        super().__init__()
        self._unit = "ns"
        self._numbers = 0
        """How many columns of numbers precede the name."""

    def feed(self, line: str, line_number: int) -> bool:
        if "Total Time" in line and not re.search(r"[,;]", line) and (heading := _HEADING.match(line)):
            self._start(heading)
            return True
        if not self.is_open or RULER.fullmatch(line):
            return False
        row = line.strip(" |\t")
        self.is_open = re.match(r"\d{1,3}(?:[.,]\d+)?%?[\s|]", row) is not None
        if self.is_open:
            try:
                self._row(row)
            except ValueError as error:
                self.damaged(line_number, str(error))
        return self.is_open

    def _start(self, heading: re.Match[str]) -> None:
        # NVTX tables count instances too, and end in "Range".
        self.is_open = heading["count"] == "Instances" and heading["rest"].strip(" |").endswith(("Name", "Operation"))
        if self.is_open:
            self.start_table()
            self._unit = heading["unit"] or "ns"
            self._numbers = _LEADING_NUMBERS + len(_COLUMN.findall(heading["rest"]))
        elif heading["count"] != "Instances":
            self.remarks[NSYS_API_TABLE] = None

    def _row(self, row: str) -> None:
        cells = _GAP.split(row)
        if len(cells) <= self._numbers:  # A paste has squeezed the gaps.
            cells = row.split(maxsplit=self._numbers)
            if len(cells) <= self._numbers or cells[-1][0].isdigit():
                raise ValueError("the columns of a row cannot be told apart")
        decimal = decimal_sign(cells[0])
        calls = int(number(cells[2], decimal))
        self.add(cells[-1], calls, microseconds(cells[1], self._unit, decimal), number(cells[0], decimal))
