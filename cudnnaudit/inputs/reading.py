"""Reads one input into its small summary, whatever its format."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from cudnnaudit.errors import InputError
from cudnnaudit.evidence.hardware import gpus
from cudnnaudit.evidence.hardware.gpus import choose_gpu
from cudnnaudit.inputs.cores import can_fork
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.readings import Input, Reading
from cudnnaudit.model.recorded.records import Damage
from cudnnaudit.model.wording import counted
from cudnnaudit.readers import detect, registry, text
from cudnnaudit.readers.interface import Contents, OpenInput
from cudnnaudit.readers.io.limits import LISTED_DAMAGE, LimitError
from cudnnaudit.readers.io.source import BLOCK, Source

if TYPE_CHECKING:
    from cudnnaudit.model.recorded.engines import TensorRTEngine
    from cudnnaudit.model.recorded.profiles import Profile

_WORTH_A_PROCESS = 16 << 20
"""Bytes of plain text. For less, a second process saves too little to pay for its start."""


class ReadOptions(NamedTuple):
    gpu: Gpu | None = None
    """It stands in where the input names none."""
    every_operator: bool = False
    """Whether to keep all outermost operators of a trace, as `diff` needs."""
    may_fork: bool = False
    """Whether a core is free to help with a large text."""


def read(source: Source, index: int, options: ReadOptions) -> Reading:
    """The summary of the run's input number `index`. Raises `InputError`."""
    try:
        reading, contents = _read(source, index, options)
    except (LimitError, ChildProcessError) as error:
        raise InputError(source.name, str(error)) from None
    except RecursionError:
        raise InputError(source.name, "its JSON nests deeper than the limit of some hundred levels") from None
    reading = replace(reading, input=replace(reading.input, environment=contents.environment))
    if contents.code is not None:
        summary = replace(reading.input, format="ptx" if contents.code else "inductor-config")
        reading = replace(reading, input=summary, code=contents.code, chosen_code=contents.chosen_code)
    if contents.profiles or contents.engine:
        reading = _with_profiles(reading, contents, options.gpu)
    omissions = (f"{source.name}: {omission}." for omission in contents.omissions)
    reading = replace(reading, omissions=(*reading.omissions, *omissions))
    damage = [*contents.damage, *(each for profile in contents.profiles for each in profile.damage)]
    return _with_damage(reading, damage) if damage else reading


def _read(source: Source, index: int, options: ReadOptions) -> tuple[Reading, Contents]:
    """The reading of the input's logs, which may be empty, and all else that it holds."""
    blocks = source.blocks()
    head = next(blocks, b"")
    opened = OpenInput(source, head, chain([head], blocks), options.every_operator)
    if reader := registry.file_reader(head):
        return Reading(Input(source.name, "")), reader.read(opened)
    if cause := detect.why_binary(head, source.name):
        raise InputError(source.name, cause)
    return _read_text(opened, index, options)


def _read_text(opened: OpenInput, index: int, options: ReadOptions) -> tuple[Reading, Contents]:
    with _survey(opened, index, options) as surveyed:
        # A trace alone needs no Lark, and a second process skims while it loads.
        from cudnnaudit.inputs.log_summary import summarise_log

        reading, contents = summarise_log(opened, surveyed, index, options.gpu)
    engine = contents.engine
    has_results = bool(engine and (engine.names or engine.latency))
    if reading.input.records or reading.input.damaged or contents.profiles:
        # Beside other work, a few lines from TensorRT without layers or results are only the program's output.
        if not has_results:
            contents = contents._replace(engine=None)
    elif opened.head.strip() and not (has_results or (engine and registry.names_tensorrt(opened.head))):
        contents = contents._replace(engine=None)
        if not contents.environment:
            raise InputError(opened.source.name, detect.why_foreign(opened.head))
        reading = Reading(Input(opened.source.name, "environment"))
    return reading, contents


def _survey(
    opened: OpenInput, index: int, options: ReadOptions
) -> AbstractContextManager[Iterator[text.WantedPieces | text.TextEnd]]:
    """The pass over a text: in a second process if the text is large, or if much of the work is decompression."""
    source, head = opened.source, opened.head

    def new_sink() -> text.CublasSink:
        from cudnnaudit.inputs.cublas_summary import CublasSummary

        return CublasSummary(source.name, index, parses_all=text.is_short(head))

    has_more_blocks = len(head) >= BLOCK // 2
    is_compressed = source.position < len(head) // 2
    # cuBLASLt's records are folded during the pass, which would leave the first process idle.
    has_work_for_two = b"[cublasLt][" not in head or b"CuDNN" in head
    is_large = has_more_blocks and (is_compressed or source.size > _WORTH_A_PROCESS)
    if options.may_fork and is_large and has_work_for_two and can_fork():
        from cudnnaudit.inputs.background import in_background

        return in_background(text.survey(opened, new_sink))
    return nullcontext(text.survey(opened, new_sink))


def _with_profiles(reading: Reading, contents: Contents, given: Gpu | None) -> Reading:
    """Adds an input's profiles and engine to its reading, and what they tell to its description."""
    summary, profiles = reading.input, contents.profiles
    parts: list[Profile | TensorRTEngine] = [*profiles, contents.engine] if contents.engine else [*profiles]
    formats = [summary.format] if summary.records else []
    formats += [part.format for part in parts]
    named_gpu = next(filter(None, (gpus.identify(part.device) for part in parts)), None)
    processes = tuple((process, profile.rank) for profile in profiles for process in sorted(profile.processes))
    summary = replace(
        summary,
        format="+".join(dict.fromkeys(formats)),
        gpu=summary.gpu if summary.gpu and summary.records else choose_gpu(named_gpu, given),
        kernels=sum(kernel.calls for profile in profiles for kernel in profile.kernels),
        processes=summary.processes or processes,
        is_partial=any(profile.is_partial for profile in profiles),
        graph_time_us=sum(sum(profile.graphs_us) for profile in profiles),
        unlisted_us=sum(profile.unlisted_us for profile in profiles),
        has_untimed_graphs=any(profile.has_untimed_graphs for profile in profiles),
        names_operators=all(profile.operators and profile.launches and not profile.replayed for profile in profiles),
        environment=(*summary.environment, *(fact for profile in profiles for fact in profile.environment)),
    )
    notes = [f"{summary.path}: {remark}." for profile in profiles for remark in profile.remarks]
    return replace(reading, input=summary, profiles=profiles, engine=contents.engine, notes=(*reading.notes, *notes))


def _with_damage(reading: Reading, damage: Sequence[Damage]) -> Reading:
    summary, first = reading.input, damage[0]
    parts = counted(len(damage), "damaged part")
    note = f"{summary.path}: {parts} of the profile left out, the first near line {first.line}: {first.reason}."
    summary = replace(summary, damaged=summary.damaged + len(damage), damage=(*summary.damage, *damage)[:LISTED_DAMAGE])
    return replace(reading, input=summary, omissions=(*reading.omissions, note))
