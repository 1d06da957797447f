"""Reads many inputs: one after another, on this machine's cores, or on any executor. Only summaries travel."""

from __future__ import annotations

import os
from collections.abc import Generator, Sequence
from contextlib import closing, nullcontext
from typing import TYPE_CHECKING

from cudnnaudit.errors import InputError, UsageError
from cudnnaudit.inputs import reading
from cudnnaudit.inputs.cores import can_fork, core_count, interrupts_held, process_pool
from cudnnaudit.inputs.paths import Place, places_of, shareable_path
from cudnnaudit.inputs.reading import ReadOptions
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.readings import Input, Reading
from cudnnaudit.readers.io.source import Location, Progress, Source

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from cudnnaudit.readers.cudnn_log.log import Log

_WORTH_A_POOL = 1 << 18
"""Bytes on disk, which compressed can be hundreds of times as many."""


def read_all(
    paths: Sequence[Location | Log],
    given: Gpu | None,
    progress: Progress | None = None,
    *,
    every_operator: bool = False,
    jobs: int | None = 1,
    executor: Executor | None = None,
) -> list[Reading]:
    """One reading for each input, in argument order. Work that several hold is in only one of them.

    An input that cannot be read gives a reading with its `error`.
    """
    if not paths:
        raise UsageError("there is no input to check")
    if jobs is not None and jobs < 1:
        raise UsageError("jobs must be at least 1")
    places = places_of(paths)
    shareable = (shareable_path(place, on_cluster=executor is not None) for place in places)
    files = {index: path for index, path in enumerate(shareable) if path is not None}
    sizes = {index: os.path.getsize(path) if os.path.isfile(path) else 0 for index, path in files.items()}
    total_size = sum(sizes.values())
    cores = jobs or core_count()
    workers = min(cores, len(files)) if jobs or total_size > _WORTH_A_POOL else 1
    has_spare_cores = cores >= 2 * max(workers, 1)
    options = ReadOptions(given, every_operator, may_fork=has_spare_cores and executor is None)
    done: dict[int, Reading] = {}
    if executor or workers > 1:
        largest_first = {index: files[index] for index in sorted(files, key=lambda index: -sizes[index])}
        with closing(_scattered(executor, workers, largest_first, options)) as results:
            for index, result in results:
                done[index] = result
                if progress:
                    progress(files[index], sum(sizes[each] for each in done), total_size)
    readings = [done.get(index) or _read_here(place, index, options, progress) for index, place in enumerate(places)]
    if len(readings) == 1 and len(readings[0].profiles) < 2:
        return readings
    from cudnnaudit.inputs.repeats import counted_once

    return counted_once(readings)


def read_runs(
    runs: Sequence[Sequence[Location]], given: Gpu | None, progress: Progress | None, *, jobs: int | None
) -> Generator[list[Reading], None, None]:
    """The readings of each run that is to be compared. Where cores allow, a second process reads the later runs."""
    cores, later = core_count() if jobs is None else jobs, runs[len(runs) // 2 :]
    are_files = all(shareable_path(path, on_cluster=False) for paths in later for path in paths)
    if cores < 2 or not are_files or not can_fork():
        yield from (read_all(paths, given, progress, every_operator=True, jobs=jobs) for paths in runs)
        return
    from cudnnaudit.inputs.background import in_background

    with in_background(read_all(paths, given, every_operator=True, jobs=cores // 2) for paths in later) as theirs:
        for paths in runs[: -len(later)]:
            yield read_all(paths, given, progress, every_operator=True, jobs=cores // 2)
        try:
            yield from theirs
        except ChildProcessError as error:
            raise InputError(", ".join(str(path) for paths in later for path in paths), str(error)) from None


def read_file(path: str, name: str, index: int, options: ReadOptions) -> Reading:
    """The step that runs on a worker. `path` is absolute, because the worker's folder may not be ours."""
    try:
        return reading.read(Source(path, name=name), index, options)
    except InputError as error:
        return _unreadable(name, error.cause)


def _read_here(place: Place, index: int, options: ReadOptions, progress: Progress | None) -> Reading:
    if isinstance(place, InputError):
        return _unreadable(place.path, place.cause)
    try:
        source = place if isinstance(place, Source) else Source(place, progress)
        return reading.read(source, index, options)
    except InputError as error:
        return _unreadable(error.path, error.cause)


def _unreadable(name: str, cause: str) -> Reading:
    return Reading(Input(name, "unreadable", error=cause), notes=(f"{name} was not audited: {cause}.",))


def _scattered(
    executor: Executor | None, workers: int, files: dict[int, str], options: ReadOptions
) -> Generator[tuple[int, Reading], None, None]:
    """Each file's index and reading as it is finished, by the executor or else by a pool of `workers` processes."""
    from concurrent.futures import BrokenExecutor, as_completed

    lost = []
    with nullcontext(executor) if executor else process_pool(workers) as pool:
        with nullcontext() if executor else interrupts_held():  # A pool starts its workers with its first tasks.
            futures = {
                pool.submit(read_file, os.path.abspath(name), name, index, options): index
                for index, name in files.items()
            }
        try:
            for future in as_completed(futures):
                index = futures[future]
                try:
                    yield index, future.result()
                except Exception as error:  # The worker died, or lacks this package.
                    if isinstance(error, BrokenExecutor) and executor is None and len(files) > 1:
                        lost.append(index)
                    else:
                        yield index, _unreadable(files[index], f"its worker failed ({type(error).__name__}: {error})")
        finally:
            # Our own pool is killed instead. Before Python 3.12, its thread would then crash on a cancelled future.
            if executor:
                for future in futures:
                    future.cancel()
    # One killed worker, mostly for want of memory, takes the whole pool along. So each file gets a pool of its own.
    for index in lost:
        yield from _scattered(executor=None, workers=1, files={index: files[index]}, options=options)
