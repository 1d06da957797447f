"""Folds the records of cuBLAS and cuBLASLt into their summary. A product that repeats is counted, not parsed again."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from io import BytesIO
from typing import NamedTuple

from cudnnaudit.evidence.logs.product_tally import ProductTally, RepeatedCall
from cudnnaudit.model.names import LogLevel
from cudnnaudit.model.readings import Input, Reading
from cudnnaudit.model.recorded.events import Execution, Malformed
from cudnnaudit.model.recorded.records import CUBLAS, CUBLASLT, Call, Damage, Version
from cudnnaudit.model.wording import counted
from cudnnaudit.readers.cublas_log.calls import build_call
from cudnnaudit.readers.cublas_log.framing import LT_MARK, TIME_BYTES, BareLines, Framed, RawRecord
from cudnnaudit.readers.cublas_log.products import may_be_product, product_of
from cudnnaudit.readers.cudnn_log.lines import process_number
from cudnnaudit.readers.io.limits import LISTED_DAMAGE, check_damage

_FORMATS = {CUBLAS: "cublas-log", CUBLASLT: "cublaslt-log"}
_KNOWN_BYTES = 8 << 20
"""How much text is kept to know repeats by."""
_LT_START = TIME_BYTES + len(LT_MARK)
_LONGEST_MESSAGE = 200
_ROUTINE_LEVEL = re.compile(rb"\]\[(?:Api|Info|Hint)\]")
# An address keeps its last digit, which gives its alignment.
_LT_VARYING = re.compile(rb"=0[xX][0-9A-Fa-f]{1,15}(?=[0-9A-Fa-f])")
_CLASSIC_VARYING = re.compile(rb"HEX:0x(?:0x)?[0-9A-Fa-f]{1,15}(?=[0-9A-Fa-f])|\nTime: .*")


class _Writer(NamedTuple):
    lane: str
    process: int | None


class CublasSummary:
    def __init__(self, path: str, index: int, *, parses_all: bool) -> None:
        self._path, self._index, self._parses_all = path, index, parses_all
        self._tally = ProductTally()
        self._records = dict.fromkeys(_FORMATS, 0)
        self._known: dict[bytes, RepeatedCall | None] = {}
        self._known_bytes = 0
        self._writers: dict[_Writer, int] = {}
        """The lowest id of a thread of each. cuBLASLt names no process, but a main thread has its process's id."""
        self._version: Version | None = None
        self._damage: list[Damage] = []
        self._damaged = self._errors = self._grouped = 0
        self._first_error: Call | None = None

    def add(self, records: list[Framed]) -> None:
        for record in records:
            if isinstance(record, BareLines):
                self._add_lines(record)
                continue
            self._records[record.library] += 1
            if record.fault or not may_be_product(record):
                if self._is_wanted(record):
                    self._read(record)
                continue
            key = _without_varying(record) + b"\n" + record.lane.encode()
            if repeat := self._known.get(key) or self._learn(key, record):
                self._tally.count(repeat)

    def _add_lines(self, bare: BareLines) -> None:
        """One substitution gives the keys of all."""
        self._records[CUBLASLT] += len(bare.lines)
        known, count = self._known, self._tally.count
        for position, line in enumerate(BytesIO(_LT_VARYING.sub(b"=0X", b"".join(bare.lines)))):
            key = line[TIME_BYTES:]
            repeat = known.get(key)
            if repeat is None and key not in known:
                repeat = self._learn(key, bare.record(position))
            if repeat:
                count(repeat)

    def _learn(self, key: bytes, record: RawRecord) -> RepeatedCall | None:
        """Reads a record whose like is not known. It remembers a product, and a record that needs no reading."""
        is_wanted = may_be_product(record) or self._is_wanted(record)
        repeat = self._read(record) if is_wanted else None
        if repeat or not is_wanted:
            if self._known_bytes > _KNOWN_BYTES:
                self._known.clear()
                self._known_bytes = 0
            self._known[key] = repeat
            self._known_bytes += len(key)
        return repeat

    def _is_wanted(self, record: RawRecord) -> bool:
        """Of the records that are no products."""
        if self._parses_all or record.fault:
            return True
        if record.library == CUBLASLT and not _ROUTINE_LEVEL.search(record.text):
            return True  # An error, or damage.
        return self._version is None and (record.library == CUBLAS or b"GetVersion]" in record.text)

    def _read(self, record: RawRecord) -> RepeatedCall | None:
        call = build_call(record)
        if isinstance(call, Damage):
            self._add_damage(call)
            return None
        self._version = self._version or _version_in(call)
        if call.severity is LogLevel.ERROR:
            self._errors += 1
            self._first_error = self._first_error or call
        self._grouped += call.library == CUBLAS and "GroupedBatched" in call.function
        product = product_of(call)
        if isinstance(product, Malformed):
            self._add_damage(Damage(product.line, product.reason))
        if not isinstance(product, Execution):
            return None
        writer = _Writer(record.lane, call.process)
        self._writers[writer] = min(self._writers.get(writer, product.thread), product.thread)
        return self._tally.repeat_of(product, writer)

    def _add_damage(self, damage: Damage) -> None:
        self._damaged += 1
        if self._damaged <= LISTED_DAMAGE:
            self._damage.append(damage)
        check_damage(self._damaged, self._damage[0].reason)

    def reading(self) -> Reading:
        named = {writer.lane: writer.process for writer in self._writers if writer.process is not None}
        lanes: dict[int, str] = {}
        processes: dict[Hashable, int] = {
            writer: process_number(lanes, writer.process or named.get(writer.lane, thread), writer.lane)
            for writer, thread in self._writers.items()
        }
        summary = Input(
            path=self._path,
            format="+".join(name for library, name in _FORMATS.items() if self._records[library]),
            cublas_version=self._version,
            records=sum(self._records.values()),
            damaged=self._damaged,
            damage=tuple(self._damage),
            processes=tuple(sorted(lanes.items())),
        )
        operations = tuple(self._tally.results(self._index, self._version, processes))
        return Reading(summary, operations, notes=tuple(self._notes()), omissions=tuple(self._omissions()))

    def _notes(self) -> Iterator[str]:
        if first := self._first_error:
            message = " ".join(each.text for each in first.messages)[:_LONGEST_MESSAGE].rstrip(".")
            errors = counted(self._errors, "error")
            place = f"line {first.line} in {first.function}"
            yield f"{self._path}: cuBLASLt logged {errors}, the first at {place}: {message}."

    def _omissions(self) -> Iterator[str]:
        if self._grouped:
            calls = counted(self._grouped, "grouped product")
            yield f"{self._path}: {calls} left out, because cuBLAS does not log their sizes."


def _without_varying(record: RawRecord) -> bytes:
    """Equal for two records that differ only in times, and in addresses of the same alignment."""
    if record.library == CUBLASLT:
        return _LT_VARYING.sub(b"=0X", record.text[record.text.find(LT_MARK, 0, _LT_START) :])
    return _CLASSIC_VARYING.sub(b"~", record.text)


def _version_in(call: Call) -> Version | None:
    """cuBLASLt names its version only when it is asked for it."""
    number = call.fields.get("version")
    if call.function == "cublasLtGetVersion" and type(number) is int and number > 0:
        return Version.from_number(number)
    return call.version
