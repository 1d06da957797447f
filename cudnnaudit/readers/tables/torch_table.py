"""The table that `prof.key_averages().table()` prints, also pasted as Markdown."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace

from cudnnaudit.model.profiles import Profile
from cudnnaudit.readers.tables.table import DURATION, RULER, TableReader, decimal_sign, microseconds, number
from cudnnaudit.readers.tables.torch_host import TableRow, host_totals

_COLUMN = re.compile(r"(?:Self )?(?:CPU|CUDA|GPU)(?: total| time avg| Mem)?(?: %)?|# of Calls|Number of Calls")
_VALUE = r"-?\d[\d.,]*(?:e[-+]?\d+)?(?:%|[num]?s| [KMGT]?[bB])?|NaN|nan"
_PERCENT = r"-?\d[\d.,]*%|NaN|nan%?"
_FOOTER = re.compile(rf"Self (CPU|CUDA|GPU) time total: ({DURATION})")
_MOST_COLUMNS = 20
_NOT_A_KERNEL = re.compile(r"aten::|autograd::|ProfilerStep|nccl:|.*#")


def _value_of(column: str) -> str:
    """A first column of percentages marks the end of the name, which may itself end in a number."""
    return _PERCENT if column.endswith("%") else _VALUE


class TorchTable(TableReader):
    """Its rows mix operators, annotations and kernels. Only a kernel has GPU time and, in no row, CPU time."""

    format = "torch-table"

    def __init__(self) -> None:
        super().__init__()
        self._columns: list[str] = []
        self._row = re.compile("")
        self._rows: list[tuple[str, int, float, float]] = []
        self._on_cpu: set[str] = set()
        self._every_row: list[TableRow] = []
        self._footer: dict[str, float] = {}

    def feed(self, line: str, line_number: int) -> bool:
        if "Self CPU" in line and "Name" in line and "Calls" in line:
            self._start(line)
            return True
        if self._tables and "time total" in line and (total := _FOOTER.search(line)):
            self.is_open = False
            with suppress(ValueError):
                self._footer[total[1].replace("GPU", "CUDA")] = microseconds(total[2], decimal=decimal_sign(total[2]))
            return True
        if not self.is_open or RULER.fullmatch(line):
            return False
        row = self._row.match(re.sub(r"[\s|]+", " ", line).strip() + " ")
        self.is_open = row is not None
        if row:
            try:
                self._take(row[1], dict(zip(self._columns, row.groups()[1:], strict=True)))
            except ValueError as error:
                self.damaged(line_number, str(error))
        return self.is_open

    def profile(self) -> Profile | None:
        self._flush()
        profile = super().profile()
        # Several tables may be of one run, sorted in several ways, or of several runs.
        if profile is None or self._tables != 1 or len(self._footer) < 2:
            return profile
        return replace(profile, host=host_totals(self._every_row, self._footer["CPU"], self._footer["CUDA"]))

    def _start(self, line: str) -> None:
        self._flush()
        self.start_table()
        self._columns = [name.replace("GPU", "CUDA") for name in _COLUMN.findall(line)][:_MOST_COLUMNS]
        self._row = re.compile(r"(.{1,4096}?) " + "".join(f"({_value_of(name)}) " for name in self._columns))
        self.is_open = "Self CUDA" in self._columns and "# of Calls" in self._columns
        hint = "raise its row_limit, or export a trace" if self.is_open else "profile with ProfilerActivity.CUDA"
        self.remarks[f"the table lists operators and no GPU kernel; {hint}"] = None

    def _take(self, name: str, row: dict[str, str]) -> None:
        decimal = decimal_sign(row["Self CUDA"])
        time, percent = microseconds(row["Self CUDA"], decimal=decimal), row.get("Self CUDA %", "0")
        cpu_time = microseconds(row.get("CPU total", "0us"), decimal=decimal)
        calls, self_cpu = (
            int(number(row["# of Calls"], decimal)),
            microseconds(row.get("Self CPU", "0us"), decimal=decimal),
        )
        self._every_row.append(TableRow(name, calls, self_cpu, cpu_time, time))
        if cpu_time > 0 or _NOT_A_KERNEL.match(name.partition("<")[0]):
            self._on_cpu.add(name)
        elif time > 0:
            self._rows.append((name, calls, time, number(percent, decimal)))

    def _flush(self) -> None:
        for name, calls, time_us, percent in self._rows:
            if name not in self._on_cpu:
                self.add(name, calls, time_us, percent)
        self._rows.clear()
        self._on_cpu.clear()
