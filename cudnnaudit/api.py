"""The functions behind `cudnnaudit.parse` and `cudnnaudit.check`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, cast

from cudnnaudit import reading, rules
from cudnnaudit.errors import InputError, UsageError
from cudnnaudit.evidence.gpus import parse_gpu
from cudnnaudit.evidence.run import assemble
from cudnnaudit.model.audit import Reading
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.readers import detect
from cudnnaudit.readers.source import Location, Progress, Source
from cudnnaudit.report import Report

if TYPE_CHECKING:
    from cudnnaudit.readers.cudnn_log.log import Log


def parse(path: Location) -> Log:
    """Opens a cuDNN API log, plain or compressed: a path, `-` for standard input, or a binary file.

    Raises `InputError` if it is missing, binary or another kind of text.
    """
    from cudnnaudit.readers.cudnn_log.log import Log

    log = Log(Source(path))
    head = next(log.source.blocks(), b"")
    if cause := detect.why_binary(head, log.source.name):
        raise InputError(log.source.name, cause)
    if head.strip() and next(iter(log), None) is None and not log.damage:
        raise InputError(log.source.name, detect.why_foreign(head))
    return log


def check(
    *paths: Location | Log,
    gpu: str | Gpu | None = None,
    select: rules.Names = None,
    ignore: rules.Names = None,
    progress: Progress | None = None,
) -> Report:
    """Audits logs and profiles: files, folders, binary files or parsed logs, as one run.

    `gpu` stands in where an input names none. `select` and `ignore` take rule names. Raises `InputError` for an
    input that cannot be read, and `UsageError` for an unknown GPU or rule.
    """
    given, chosen = resolve_gpu(gpu), rules.choose(select, ignore)
    run = assemble(read_all(paths, given, progress), given)
    return Report(**{field.name: getattr(run, field.name) for field in fields(run)}, findings=rules.apply(chosen, run))


def resolve_gpu(gpu: str | Gpu | None) -> Gpu | None:
    return gpu if gpu is None or isinstance(gpu, Gpu) else parse_gpu(str(gpu))


def read_all(
    paths: Sequence[Location | Log], given: Gpu | None, progress: Progress | None, *, every_operator: bool = False
) -> list[Reading]:
    if not paths:
        raise UsageError("there is no input to check")
    sources = [source for path in paths for source in _sources(path, progress)]
    return [reading.read(source, index, given, every_operator=every_operator) for index, source in enumerate(sources)]


def _sources(path: Location | Log, progress: Progress | None) -> list[Source]:
    if isinstance(source := getattr(path, "source", None), Source):
        return [source]
    return [Source(each, progress) for each in reading.expand(cast(Location, path))]
