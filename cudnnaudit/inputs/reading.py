"""Reads one input into its small summary."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from cudnnaudit.errors import InputError
from cudnnaudit.evidence import gpus
from cudnnaudit.evidence.run import choose_gpu
from cudnnaudit.evidence.tally import Tally
from cudnnaudit.model.audit import Input, Reading
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.records import Call, Damage
from cudnnaudit.model.wording import counted
from cudnnaudit.readers import background, detect, environment, text
from cudnnaudit.readers.cudnn_log.skimming import Piece
from cudnnaudit.readers.limits import LimitError, check_damage
from cudnnaudit.readers.source import BLOCK, Location, Source

if TYPE_CHECKING:
    from cudnnaudit.model.engines import TensorRTEngine
    from cudnnaudit.model.profiles import Profile

_LISTED_DAMAGE = 100
_WORTH_A_PROCESS = 16 << 20


class Options(NamedTuple):
    gpu: Gpu | None = None
    """It stands in where the input names none."""
    every_operator: bool = False
    may_fork: bool = False


def expand(location: Location) -> list[Location]:
    """A folder's files, hidden ones aside; anything else as it is."""
    if not (isinstance(location, (str, os.PathLike)) and os.fspath(location) != "-" and os.path.isdir(location)):
        return [location]
    files: list[str] = []
    seen: set[str] = set()
    # A folder that cannot be listed is kept, so that reading it reports why.
    for folder, folders, names in os.walk(
        location, onerror=lambda error: files.append(error.filename), followlinks=True
    ):
        is_new = os.path.realpath(folder) not in seen
        seen.add(os.path.realpath(folder))
        folders[:] = sorted(name for name in folders if is_new and not name.startswith("."))
        files.extend(os.path.join(folder, name) for name in names if is_new and not name.startswith("."))
    if not files:
        raise InputError(os.fspath(location), "the folder holds no files")
    return [*sorted(files)]


def read(source: Source, index: int, options: Options) -> Reading:
    try:
        reading = _read(source, index, options)
    except (LimitError, ChildProcessError) as error:
        raise InputError(source.name, str(error)) from None
    except RecursionError:
        raise InputError(source.name, "its JSON nests deeper than the limit of some hundred levels") from None
    return _with_profiles(reading, options.gpu) if reading.profiles or reading.engine else reading


def _read(source: Source, index: int, options: Options) -> Reading:
    blocks = source.blocks()
    head = next(blocks, b"")
    if detect.is_sqlite(head):
        from cudnnaudit.readers import sqlite

        return Reading(Input(source.name, ""), profiles=(sqlite.read(source),))
    if detect.is_chrome_trace(head):
        from cudnnaudit.readers import torch_trace

        try:
            return Reading(
                Input(source.name, ""), profiles=(torch_trace.read(chain([head], blocks), options.every_operator),)
            )
        except torch_trace.ForeignTraceError as error:
            raise InputError(source.name, str(error)) from None
    if (start := detect.trtexec_export_start(head)) is not None:
        from cudnnaudit.readers.tensorrt import exports

        engine, damage = exports.read(chain([b"\n" * head.count(b"\n", 0, start), head[start:]], blocks))
        return _with_damage(Reading(Input(source.name, ""), engine=engine), damage)
    if cause := detect.why_binary(head, source.name):
        raise InputError(source.name, cause)
    return _read_text(source, head, chain([head], blocks), index, options)


def _read_text(source: Source, head: bytes, blocks: Iterable[bytes], index: int, options: Options) -> Reading:
    items = text.survey(source, head, blocks)
    is_large = len(head) >= BLOCK // 2 and (source.size > _WORTH_A_PROCESS or source.position < len(head) // 2)
    with (
        background.in_background(items)
        if is_large and options.may_fork and background.can_fork()
        else nullcontext(items) as surveyed
    ):
        reading, rest = _read_log(source, head, surveyed, index, options.gpu)
    facts = tuple({**environment.read(head), **rest.environment}.items())
    has_work = bool(reading.input.records or reading.input.damaged or rest.profiles)
    if head.strip() and not (has_work or rest.engine):
        if not facts:
            raise InputError(source.name, detect.why_foreign(head))
        return Reading(Input(source.name, "environment", environment=facts))
    engine = rest.engine if rest.engine and (rest.engine.names or rest.engine.latency or not has_work) else None
    return replace(
        reading, input=replace(reading.input, environment=facts), profiles=tuple(rest.profiles), engine=engine
    )


def _with_damage(reading: Reading, damage: Sequence[Damage]) -> Reading:
    if not damage:
        return reading
    summary, (line, reason) = reading.input, damage[0]
    parts = counted(len(damage), "damaged part")
    note = f"{summary.path}: {parts} of the profile left out, the first near line {line}: {reason}."
    summary = replace(
        summary, damaged=summary.damaged + len(damage), damage=(*summary.damage, *damage)[:_LISTED_DAMAGE]
    )
    return replace(reading, input=summary, omissions=(*reading.omissions, note))


def _with_profiles(reading: Reading, given: Gpu | None) -> Reading:
    """Adds to an input's description what its profiles and its engine tell."""
    summary, profiles = reading.input, reading.profiles
    parts: list[Profile | TensorRTEngine] = [*profiles, *filter(None, [reading.engine])]
    formats = dict.fromkeys([*([summary.format] if summary.records else []), *(part.format for part in parts)])
    named = next((gpu for part in parts if (gpu := gpus.identify(part.device))), None)
    notes = [f"{summary.path}: {remark}." for profile in profiles for remark in profile.remarks]
    summary = replace(
        summary,
        format="+".join(formats),
        gpu=summary.gpu if summary.gpu and summary.records else choose_gpu(named, given),
        kernels=sum(kernel.calls for profile in profiles for kernel in profile.kernels),
        processes=summary.processes
        or tuple((number, profile.rank) for profile in profiles for number in sorted(profile.processes)),
        is_partial=any(profile.is_partial for profile in profiles),
        names_operators=all(profile.operators and not profile.replayed for profile in profiles),
        environment=(*summary.environment, *(fact for profile in profiles for fact in profile.environment)),
    )
    reading = replace(reading, input=summary, notes=(*reading.notes, *notes))
    return _with_damage(reading, [damage for profile in profiles for damage in profile.damage])


def _read_log(
    source: Source, head: bytes, surveyed: Iterator[text.Batch | text.Rest], index: int, given: Gpu | None
) -> tuple[Reading, text.Rest]:
    from cudnnaudit.readers.cudnn_log.events import EventReader  # A trace alone needs no Lark.
    from cudnnaudit.readers.cudnn_log.scanner import Scanner

    ending: list[text.Rest] = []

    def records() -> Iterator[Call | Damage]:
        yield from scanner.read(pieces())
        yield from filter(None, [ending[0].broken])

    def pieces() -> Iterator[Piece]:
        for item in surveyed:
            if isinstance(item, text.Rest):
                ending.append(item)
            else:
                source.report_progress(item.position)
                yield from item.pieces

    scanner, events, tally = Scanner(parses_all=text.is_short(head)), EventReader(), Tally()
    damage: list[Damage] = []
    damaged = 0
    for event in events.read(records()):
        if not isinstance(event, Damage):
            tally.add(event)
        elif (damaged := damaged + 1) <= _LISTED_DAMAGE:
            damage.append(event)
        else:
            check_damage(damaged, damage[0].reason)
    gpu = choose_gpu(gpus.identify(events.device), given)
    found, errors = tally.results(index)
    operations = tuple(
        replace(op, gpu=choose_gpu(gpus.identify(device), given) if device else gpu) for op, device in found
    )
    summary = Input(
        source.name,
        "cudnn-log",
        events.version,
        gpu,
        scanner.records + ending[0].passed,
        damaged,
        tuple(damage),
        events.warnings,
        processes=tuple((each, scanner.lanes.get(each, "")) for each in sorted(tally.processes)),
    )
    omissions = tuple(_omissions(summary, tally))
    return Reading(summary, operations, tuple(errors), tally.times, omissions=omissions), ending[0]


def _omissions(summary: Input, tally: Tally) -> Iterator[str]:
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
