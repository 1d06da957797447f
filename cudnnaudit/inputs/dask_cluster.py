"""Connects to a Dask cluster, as an executor for `read_all`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

from cudnnaudit.errors import UsageError

if TYPE_CHECKING:
    from concurrent.futures import Executor

_CONNECT_SECONDS = 10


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
