"""Reads one input into its small summary."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from cudnnaudit.errors import InputError
from cudnnaudit.evidence import gpus
from cudnnaudit.evidence.run import choose_gpu
from cudnnaudit.evidence.tally import Tally
from cudnnaudit.model.audit import Input, Reading
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.records import Damage
from cudnnaudit.model.wording import counted
from cudnnaudit.readers import detect
from cudnnaudit.readers.limits import LimitError
from cudnnaudit.readers.source import Location, Source
from cudnnaudit.readers.tables import TableFinder

_LISTED_DAMAGE = 100


def expand(location: Location) -> list[Location]:
    """A folder's files, hidden ones aside; anything else as it is."""
    if not (isinstance(location, (str, os.PathLike)) and os.fspath(location) != "-" and os.path.isdir(location)):
        return [location]
    files = []
    for folder, folders, names in os.walk(location):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [os.path.join(folder, name) for name in names if not name.startswith(".")]
    if not files:
        raise InputError(os.fspath(location), "the folder holds no files")
    return [*sorted(files)]


def read(source: Source, index: int, given: Gpu | None) -> Reading:
    try:
        reading = _read(source, index, given)
    except LimitError as error:
        raise InputError(source.name, str(error)) from None
    return _with_profiles(reading, given) if reading.profiles else reading


def _read(source: Source, index: int, given: Gpu | None) -> Reading:
    blocks = source.blocks()
    head = next(blocks, b"")
    if detect.is_sqlite(head):
        from cudnnaudit.readers import sqlite

        return Reading(Input(source.name, ""), profiles=(sqlite.read(source),))
    if detect.is_chrome_trace(head):
        from cudnnaudit.readers import torch_trace

        try:
            return Reading(Input(source.name, ""), profiles=(torch_trace.read(chain([head], blocks)),))
        except torch_trace.ForeignTraceError as error:
            raise InputError(source.name, str(error)) from None
    if cause := detect.why_binary(head, source.name):
        raise InputError(source.name, cause)
    tables = TableFinder()
    reading = _read_log(source, tables.watch(chain([head], blocks)), index, given)
    profiles = tuple(tables.profiles())
    if head.strip() and not (reading.input.records or reading.input.damaged or profiles):
        raise InputError(source.name, detect.why_foreign(head))
    return replace(reading, profiles=profiles)


def _with_profiles(reading: Reading, given: Gpu | None) -> Reading:
    """Adds to an input's description what its profiles tell."""
    summary, profiles = reading.input, reading.profiles
    formats = dict.fromkeys([*([summary.format] if summary.records else []), *(p.format for p in profiles)])
    named = next((gpu for profile in profiles if (gpu := gpus.identify(profile.device))), None)
    damage = [damage for profile in profiles for damage in profile.damage]
    notes = [f"{summary.path}: {remark}." for profile in profiles for remark in profile.remarks]
    if damage:
        parts, (line, reason) = counted(len(damage), "damaged part"), damage[0]
        notes.append(f"{summary.path}: {parts} of the profile left out, the first near line {line}: {reason}.")
    summary = replace(
        summary,
        format="+".join(formats),
        gpu=summary.gpu if summary.gpu and summary.records else choose_gpu(named, given),
        damaged=summary.damaged + len(damage),
        damage=(*summary.damage, *damage)[:_LISTED_DAMAGE],
        kernels=sum(kernel.calls for profile in profiles for kernel in profile.kernels),
        is_partial=any(profile.is_partial for profile in profiles),
        names_operators=all(profile.operators and not profile.replayed for profile in profiles),
    )
    return replace(reading, input=summary, notes=(*reading.notes, *notes))


def _read_log(source: Source, blocks: Iterable[bytes], index: int, given: Gpu | None) -> Reading:
    from cudnnaudit.readers.cudnn_log.events import WANTED, EventReader  # A trace alone needs no Lark.
    from cudnnaudit.readers.cudnn_log.scanner import Scanner

    scanner, events, tally = Scanner(source, WANTED), EventReader(), Tally()
    damage: list[Damage] = []
    damaged = 0
    for event in events.read(scanner.read(blocks)):
        if not isinstance(event, Damage):
            tally.add(event)
        elif (damaged := damaged + 1) <= _LISTED_DAMAGE:
            damage.append(event)
    gpu = choose_gpu(gpus.identify(events.device), given)
    found, errors = tally.results(index)
    operations = tuple(
        replace(op, gpu=choose_gpu(gpus.identify(device), given) if device else gpu) for op, device in found
    )
    summary = Input(
        source.name, "cudnn-log", events.version, gpu, scanner.records, damaged, tuple(damage), events.warnings
    )
    return Reading(summary, operations, tuple(errors), tally.timeline, notes=tuple(_notes(summary, tally)))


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
