"""Parses the wanted records of a cuDNN log as they arrive, and folds them into its summary."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

from cudnnaudit.evidence.hardware import gpus
from cudnnaudit.evidence.hardware.gpus import choose_gpu
from cudnnaudit.evidence.logs.searches import with_searches_marked
from cudnnaudit.evidence.logs.tally import Tally
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.readings import Input, Reading
from cudnnaudit.model.recorded.events import Device, Event
from cudnnaudit.model.recorded.records import Call, Damage
from cudnnaudit.model.wording import counted
from cudnnaudit.readers.cudnn_log.events import EventReader
from cudnnaudit.readers.cudnn_log.scanner import Scanner
from cudnnaudit.readers.cudnn_log.skimming import Piece
from cudnnaudit.readers.interface import Contents, OpenInput
from cudnnaudit.readers.io.limits import LISTED_DAMAGE, check_damage
from cudnnaudit.readers.text import TextEnd, WantedPieces, is_short

_CUT_ENDS = 2
"""Cutting a log damages at most its first and its last record. More suggests that processes overwrote each other."""
_FILE_VARIABLES = {"cudnn-log": "CUDNN_LOGDEST_DBG", "cublaslt-log": "CUBLASLT_LOG_FILE"}
"""Those that take the process id."""
_BEGINNING = 1 << 16
"""Bytes. A first block is longer, however the file is compressed."""
_HANDLE_OR_WORK = re.compile(
    rb"function cudnn(?:(Create)\(|BackendExecute|Convolution[FB]|RNN[FB]|MultiHeadAttn[FB]|Destroy|SetStream)"
)
"""A process creates a handle before it does any of the others."""


def summarise_log(
    opened: OpenInput, surveyed: Iterable[WantedPieces | TextEnd], index: int, given: Gpu | None
) -> tuple[Reading, Contents]:
    """Takes the survey of input number `index`. Gives the log's reading, and what else the text held."""
    scanner, events = Scanner(parses_all=is_short(opened.head)), EventReader()
    tally = Tally(keeps_records=not opened.every_operator)  # A comparison shows no records.
    end = TextEnd(passed=0, broken=None, contents=Contents())

    def pieces() -> Iterator[Piece]:
        nonlocal end
        for item in surveyed:
            if isinstance(item, TextEnd):
                end = item
            else:
                opened.source.report_progress(item.position)
                yield from item.pieces

    def records() -> Iterator[Call | Damage]:
        yield from scanner.read(pieces())
        if end.broken:
            yield end.broken

    def gpu_of(device: Device | None) -> Gpu | None:
        """A call that names no device ran on the one that the log names."""
        return choose_gpu(gpus.identify(device or events.device), given)

    damaged, damage = _count(with_searches_marked(events.read(records())), tally)
    operations, errors = tally.results(index, gpu_of)
    summary = Input(
        path=opened.source.name,
        format="cudnn-log",
        cudnn_version=events.version,
        gpu=gpu_of(None),
        records=scanner.records + end.passed,
        damaged=damaged,
        damage=damage,
        warnings=events.warnings,
        processes=tuple((process, scanner.lanes.get(process, "")) for process in sorted(tally.processes)),
    )
    first_call = _HANDLE_OR_WORK.search(opened.head)
    reading = Reading(
        summary,
        tuple(operations),
        tuple(errors),
        tally.times,
        searched=tally.searched,
        opens_process=bool(first_call and first_call[1]),
        checksum=zlib.crc32(opened.head[:_BEGINNING]),
    )
    if end.cublas:
        reading = _with_cublas(reading, end.cublas)
    return replace(reading, omissions=(*_omissions(reading.input, tally), *reading.omissions)), end.contents


def _with_cublas(cudnn: Reading, cublas: Reading) -> Reading:
    """One reading of a text's logs. cuDNN's operations come first, because `times` holds their positions."""
    cublas = _in_processes_of(cudnn.input, cublas)
    first, second = cudnn.input, cublas.input
    summary = replace(
        first,
        format=f"{first.format}+{second.format}" if first.records else second.format,
        cublas_version=second.cublas_version,
        records=first.records + second.records,
        damaged=first.damaged + second.damaged,
        damage=tuple(sorted(first.damage + second.damage)[:LISTED_DAMAGE]),
        processes=tuple(sorted(dict(second.processes + first.processes).items())),
    )
    products = tuple(op.under(gpu=first.gpu) for op in cublas.operations)  # Only cuDNN names the GPU.
    operations = cudnn.operations + products
    return replace(cudnn, input=summary, operations=operations, notes=cublas.notes, omissions=cublas.omissions)


def _in_processes_of(cudnn: Input, cublas: Reading) -> Reading:
    """cuBLASLt names only threads. Those under the prefix of one of cuDNN's processes are that process's."""
    if cublas.input.format != "cublaslt-log":
        return cublas
    known = {lane: process for process, lane in cudnn.processes}
    numbers = {process: known.get(lane, process) for process, lane in cublas.input.processes}
    operations = []
    for op in cublas.operations:
        processes = frozenset((index, numbers[process]) for index, process in op.processes)
        operations.append(replace(op, usage=replace(op.usage, processes=processes)))
    renamed = tuple((numbers[process], lane) for process, lane in cublas.input.processes)
    return replace(cublas, input=replace(cublas.input, processes=renamed), operations=tuple(operations))


def _count(events: Iterable[Event | Damage], tally: Tally) -> tuple[int, tuple[Damage, ...]]:
    """Adds the events to the tally. Gives the number of damaged records, and the first of them."""
    damaged = 0
    listed: list[Damage] = []
    for event in events:
        if not isinstance(event, Damage):
            tally.add(event)
            continue
        damaged += 1
        if damaged <= LISTED_DAMAGE:
            listed.append(event)
        check_damage(damaged, listed[0].reason)
    return damaged, tuple(listed)


def _omissions(summary: Input, tally: Tally) -> Iterator[str]:
    if summary.damage:
        line, reason = summary.damage[0]
        records = counted(summary.damaged, "damaged record")
        note = f"{summary.path}: {records} left out, the first at line {line}: {reason}."
        if summary.damaged > _CUT_ENDS or (line > 1 and "no header" in reason):
            variable = _FILE_VARIABLES.get(summary.format.partition("+")[0])
            how = f" with %i in {variable}" if variable else ""
            note += f" If several processes wrote this file, give each its own{how}."
        yield note
    if tally.malformed:
        calls, first = counted(tally.malformed_count, "call"), tally.malformed
        yield f"{summary.path}: {calls} with bad descriptors left out, the first at line {first.line}: {first.reason}."
