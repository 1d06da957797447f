"""Reads one input into its small summary."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from cudnnaudit.errors import InputError
from cudnnaudit.evidence import gpus
from cudnnaudit.evidence.run import Reading, choose_gpu
from cudnnaudit.evidence.tally import Tally, TooManyOperationsError
from cudnnaudit.model.audit import Input
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.records import Damage
from cudnnaudit.model.wording import counted
from cudnnaudit.readers import detect
from cudnnaudit.readers.cudnn_log.events import WANTED, EventReader
from cudnnaudit.readers.cudnn_log.scanner import Scanner
from cudnnaudit.readers.source import Location, Source

_LISTED_DAMAGE = 100


def expand(locations: Iterable[Location]) -> Iterator[Location]:
    """Puts a folder's files, hidden ones aside, in its place."""
    for location in locations:
        if not (isinstance(location, (str, os.PathLike)) and os.fspath(location) != "-" and os.path.isdir(location)):
            yield location
            continue
        files = []
        for folder, folders, names in os.walk(location):
            folders[:] = [name for name in folders if not name.startswith(".")]
            files += [os.path.join(folder, name) for name in names if not name.startswith(".")]
        if not files:
            raise InputError(os.fspath(location), "the folder holds no files")
        yield from sorted(files)


def read(source: Source, index: int, given: Gpu | None) -> Reading:
    blocks = source.blocks()
    head = next(blocks, b"")
    if cause := detect.why_binary(head):
        raise InputError(source.name, cause)
    reading = _read_log(source, chain([head], blocks), index, given)
    if head.strip() and not (reading.input.records or reading.input.damaged):
        raise InputError(source.name, detect.why_foreign(head))
    return reading


def _read_log(source: Source, blocks: Iterable[bytes], index: int, given: Gpu | None) -> Reading:
    scanner, events, tally = Scanner(source, WANTED), EventReader(), Tally()
    damage: list[Damage] = []
    damaged = 0
    try:
        for event in events.read(scanner.read(blocks)):
            if not isinstance(event, Damage):
                tally.add(event)
            elif (damaged := damaged + 1) <= _LISTED_DAMAGE:
                damage.append(event)
    except TooManyOperationsError as error:
        raise InputError(source.name, str(error)) from None
    gpu = choose_gpu(gpus.identify(events.device), given)
    found, errors = tally.results(index)
    operations = tuple(
        replace(op, gpu=choose_gpu(gpus.identify(device), given) if device else gpu) for op, device in found
    )
    summary = Input(
        source.name, "cudnn-log", events.version, gpu, scanner.records, damaged, tuple(damage), events.warnings
    )
    return Reading(summary, operations, tuple(errors), tuple(_notes(summary, tally)))


def _notes(summary: Input, tally: Tally) -> Iterator[str]:
    if summary.damage:
        line, reason = summary.damage[0]
        records = counted(summary.damaged, "damaged record")
        note = f"{summary.path}: {records} left out, the first at line {line}: {reason}."
        if summary.damaged > 2 or (line > 1 and "no header" in reason):
            note += " If several processes wrote this file, give each its own with %i in CUDNN_LOGDEST_DBG."
        yield note
    if tally.malformed:
        calls, first = counted(tally.malformed_count, "call"), tally.malformed
        yield f"{summary.path}: {calls} with bad descriptors left out, the first at line {first.line}: {first.reason}."
