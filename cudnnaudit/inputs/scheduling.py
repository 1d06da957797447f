"""Reads many inputs: one after another, on this machine's cores, or on any executor. Only summaries travel."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, cast

from cudnnaudit.errors import InputError, UsageError
from cudnnaudit.inputs import reading
from cudnnaudit.inputs.reading import Options
from cudnnaudit.model.audit import Input, Reading
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.readers.background import can_fork, cores
from cudnnaudit.readers.source import Location, Progress, Source

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from cudnnaudit.readers.cudnn_log.log import Log

_WORTH_A_POOL = 1 << 18
"""Bytes on disk, which compressed can be hundreds of times as many."""
_CONNECT_SECONDS = 10
_ORPHAN_SECONDS = 0.5


def read_all(
    paths: Sequence[Location | Log],
    given: Gpu | None,
    progress: Progress | None = None,
    *,
    every_operator: bool = False,
    jobs: int | None = 1,
    executor: Executor | None = None,
) -> list[Reading]:
    """In argument order. An input that cannot be read gives a reading with its `error`."""
    if not paths:
        raise UsageError("there is no input to check")
    if jobs is not None and jobs < 1:
        raise UsageError("jobs must be at least 1")
    places = _distinct(place for path in paths for place in _expand(path))
    files = {index: os.fspath(place) for index, place in enumerate(places) if _is_shareable(place, executor)}
    sizes = {index: os.path.getsize(path) if os.path.isfile(path) else 0 for index, path in files.items()}
    workers = min(jobs or (cores() if sum(sizes.values()) > _WORTH_A_POOL else 1), len(files))
    # With cores to spare, a large file is read by two.
    options = Options(given, every_operator, may_fork=executor is None and (jobs or cores()) >= 2 * max(workers, 1))
    done: dict[int, Reading] = {}
    if executor or workers > 1:
        largest_first = {index: files[index] for index in sorted(files, key=lambda index: -sizes[index])}
        with closing(_scattered(executor, workers, largest_first, options)) as results:
            for index, result in results:
                done[index] = result
                if progress:
                    progress(files[index], sum(sizes[each] for each in done), sum(sizes.values()))
    return [done.get(index) or _read(place, index, options, progress) for index, place in enumerate(places)]


@contextmanager
def cluster(address: str) -> Iterator[Executor]:
    """A Dask cluster whose workers have cudnnaudit, and see the files under the same paths."""
    try:
        from distributed import Client
    except ImportError:
        raise UsageError("--scheduler needs Dask: install cudnnaudit with the extra `cluster`") from None
    try:
        client = cast(Any, Client)(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"{address}: no Dask scheduler answers there ({error})") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except Exception:  # Its class has changed between versions.
            raise UsageError(f"{address}: the Dask scheduler has no workers") from None
        yield client.get_executor(pure=False)


def read_file(path: str, name: str, index: int, options: Options) -> Reading:
    """The step that runs on a worker, whose working folder may not be ours."""
    try:
        return reading.read(Source(path, name=name), index, options)
    except InputError as error:
        return _unreadable(name, error.cause)


def _read(
    place: Location | Source | InputError,
    index: int,
    options: Options,
    progress: Progress | None,
) -> Reading:
    try:
        if isinstance(place, InputError):
            raise place
        source = place if isinstance(place, Source) else Source(place, progress)
        return reading.read(source, index, options)
    except InputError as error:
        return _unreadable(error.path, error.cause)


def _unreadable(name: str, cause: str) -> Reading:
    return Reading(Input(name, "unreadable", error=cause), notes=(f"{name} was not audited: {cause}.",))


def _expand(path: Location | Log) -> Sequence[Any]:
    if isinstance(source := getattr(path, "source", None), Source):
        return [source]
    try:
        return reading.expand(cast(Location, path))
    except InputError as error:
        return [error]


def _distinct(places: Iterable[Any]) -> list[Any]:
    """A path counts once, however often patterns and folders name it."""
    found: dict[object, Any] = {}
    for place in places:
        found.setdefault(os.path.abspath(place) if isinstance(place, (str, os.PathLike)) else object(), place)
    return list(found.values())


def _is_shareable(place: object, executor: Executor | None) -> bool:
    """Pipes and streams are ours alone. A cluster may see a file that we do not."""
    if (
        not isinstance(place, (str, os.PathLike))
        or os.fspath(place) == "-"
        or os.fspath(place).startswith(("/dev/fd/", "/dev/std", "/proc/"))
    ):
        return False
    return os.path.isfile(place) or (executor is not None and not os.path.exists(place))


def _scattered(
    executor: Executor | None, workers: int, files: dict[int, str], options: Options
) -> Generator[tuple[int, Reading], None, None]:
    from concurrent.futures import BrokenExecutor, as_completed

    lost = []
    with _pool(executor, workers) as pool:
        futures = {
            pool.submit(read_file, os.path.abspath(name), name, index, options): index for index, name in files.items()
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
            for future in futures:
                future.cancel()
    # One killed worker, mostly for want of memory, takes the whole pool along. So each file gets a pool of its own.
    for index in lost:
        yield from _scattered(None, 1, {index: files[index]}, options)


@contextmanager
def _pool(executor: Executor | None, workers: int) -> Iterator[Executor]:
    if executor:
        yield executor
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    context = multiprocessing.get_context("fork" if can_fork() else "spawn")
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(workers, context, _start_worker, (os.getpid(),)) as pool:
        try:
            yield pool
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
            raise


def _start_worker(parent: int) -> None:
    """Ctrl-C is the parent's to handle. If that is killed, its workers would wait forever and hold its output open."""
    import signal

    def end_with_parent(*_: object) -> None:
        if os.getppid() != parent:
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(signal, "setitimer"):  # Not a thread, which would keep the worker from forking.
        signal.signal(signal.SIGALRM, end_with_parent)
        signal.setitimer(signal.ITIMER_REAL, _ORPHAN_SECONDS, _ORPHAN_SECONDS)
