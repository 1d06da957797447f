"""Nsight Compute's CSV in its long, raw and summary layouts."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

from cudnnaudit.model.events import Device
from cudnnaudit.model.profiles import Profile
from cudnnaudit.readers.tables.table import TableReader, cells, heading, microseconds, number
from cudnnaudit.readers.totals import NO_KERNELS

_DURATION = re.compile(r"gpu__time_(?:duration|active)\.(?:sum|avg)|Duration")
_TENSOR_OPS = re.compile(
    r"sm(?:sp)?__ops_path_tensor_(?:op_\w+?_)?src_(fp16|bf16|tf32|fp64|int8|fp8)(\w*)\.(?:sum|avg)"
)
_TENSOR_PIPE = re.compile(r"sm(?:sp)?__(?:inst_executed_pipe_tensor|pipe_tensor_cycles_active)\.(?:sum|avg)\S*")
_TYPES = {"fp16": "float16", "bf16": "bfloat16", "fp64": "float64"}
# A counter with any other suffix covers only a part of its type.
_WHOLE_TYPE = {"bf16": ("", "_dst_fp32"), "tf32": ("", "_dst_fp32")}
_COMMA_DECIMAL = re.compile(r"\d,\d{1,2}$|\d\.\d{3}\.\d{3}")
_FEWEST_COLUMNS = 3
_VOLTA_AND_TURING = 7
"""The major compute capability on which only Tensor Core work raises the tensor pipe's counters."""
_PIPE_IS_NO_PROOF = (
    "its tensor-pipe counters are not used, because from Ampere on plain FP32 kernels raise them too; "
    "collect sm__ops_path_tensor_src_* instead"
)


@dataclass(slots=True)
class _CountedLaunch:
    name: str
    calls: str
    line: int
    metrics: dict[str, tuple[str, str]] = field(default_factory=dict)


class NcuCsv(TableReader):
    format = "ncu"

    def __init__(self) -> None:
        super().__init__()
        self._columns: list[str] = []
        self._delimiter = ","
        self._last = ""
        """The last column that a whole row has."""
        self._wanted: list[str] = []
        self._units: dict[str, str] = {}
        self._launches: dict[tuple[str | None, ...], _CountedLaunch] = {}
        self._decimal = "."
        self._has_pipe_counter = False

    def feed(self, line: str, line_number: int) -> bool:
        if "Kernel Name" in line and self._start(line):
            return True
        if line.startswith("==WARNING== No kernels were profiled"):
            self.remarks[NO_KERNELS] = None
        if not self.is_open:
            return False
        # Rows of the long layout end before the columns for rules' results.
        row = dict(zip(self._columns, cells(line, self._delimiter), strict=False))
        if self._last not in row or "Kernel Name" not in row or line.count('"') % 2:
            if "Process ID" in row and row["Process ID"].isdigit():
                self.damaged(line_number, "a row is cut short")
            return False
        self._row(row, line_number)
        return True

    def profile(self) -> Profile | None:
        self._flush()
        profile = super().profile()
        if profile and self._has_pipe_counter and not any(kernel.tensor_ops for kernel in profile.kernels):
            return replace(profile, remarks=(_PIPE_IS_NO_PROOF,))
        return profile

    def _start(self, line: str) -> bool:
        """Opens a table if the line is its heading."""
        columns, delimiter = heading(line)
        if "Kernel Name" not in columns or len(columns) < _FEWEST_COLUMNS:
            return False
        self._flush()
        self._columns, self._delimiter = columns, delimiter
        self._last = next((name for name in ("Metric Value", "Average") if name in columns), columns[-1])
        self._wanted = [name for name in columns if _is_wanted(name)]
        self.is_open = True
        self.remarks[NO_KERNELS] = None
        return True

    def _row(self, row: dict[str, str], line: int) -> None:
        if not row["Kernel Name"]:
            self._units = row if any(row.values()) else self._units
            return
        key = tuple(row.get(name) for name in ("ID", "Process ID", "Kernel Name", "Block Size", "Grid Size", "Device"))
        launch = self._launches.setdefault(key, _CountedLaunch(row["Kernel Name"], row.get("Invocations", "1"), line))
        if "Metric Name" in row:
            value = row.get("Metric Value") or row.get("Average", "")
            metrics = {row["Metric Name"]: (value, row.get("Metric Unit", ""))}
        else:
            metrics = {name: (row[name], self._units.get(name, "")) for name in self._wanted}
        if any(_COMMA_DECIMAL.search(value) for value, _ in metrics.values()):
            self._decimal = ","
        launch.metrics.update((name, metric) for name, metric in metrics.items() if _is_wanted(name))
        if "CC" in row:
            parts = re.split("[.,]", row["CC"])
        else:
            parts = [row.get(f"device__attribute_compute_capability_{part}", "") for part in ("major", "minor")]
        if all(part.isdecimal() for part in parts):
            capability = (int(parts[0]), int(parts[1]) if len(parts) > 1 else 0)
            self.device = Device(row.get("device__attribute_display_name"), capability)

    def _flush(self) -> None:
        for launch in self._launches.values():
            try:
                self._add(launch)
            except ValueError as error:
                self.damaged(launch.line, str(error))
        self._launches.clear()

    def _add(self, launch: _CountedLaunch) -> None:
        calls, time = int(number(launch.calls, self._decimal)), None
        tensor_ops: dict[str, float] = {}
        for name, (value, unit) in launch.metrics.items():
            if not value[:1].isdigit():  # "n/a" or "nan"
                continue
            if _DURATION.fullmatch(name):
                time = calls * microseconds(value, unit, self._decimal)
                continue
            operations = number(value, self._decimal)
            if counter := _TENSOR_OPS.fullmatch(name):
                if operations or counter[2] in _WHOLE_TYPE.get(counter[1], ("",)):
                    dtype = _TYPES.get(counter[1], counter[1])
                    tensor_ops[dtype] = max(tensor_ops.get(dtype, 0), operations)
            elif self.device and self.device.capability and self.device.capability[0] == _VOLTA_AND_TURING:
                tensor_ops.update(dict.fromkeys(("float16", "int8"), operations))
            else:
                self._has_pipe_counter = True
        self.totals.add(launch.name, calls, time, tensor_ops)


def _is_wanted(metric: str) -> bool:
    return any(pattern.fullmatch(metric) for pattern in (_DURATION, _TENSOR_OPS, _TENSOR_PIPE))
