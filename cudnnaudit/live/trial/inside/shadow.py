"""The files as the program believes them to be: the real ones, under its withheld writes and removals.

All of it is kept in the shadow folder, so that the program's processes agree.
"""

from __future__ import annotations

import errno
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from .protection import Protection, is_checkpoint, is_in_checkpoint_folder, is_within

# A loader opens thousands of files in a few folders.
_real_folder = lru_cache(maxsize=4096)(os.path.realpath)


class Shadow:
    """Its methods need the real file functions. They take paths as `resolve` gives them."""

    def __init__(self, folder: str, report: Callable[[str], None], our_folders: Iterable[str]) -> None:
        self._folder = os.path.realpath(folder)
        self._written = os.path.join(self._folder, "written")
        self._removed = os.path.join(self._folder, "removed")
        self._report = report
        start = os.path.join(self._folder, "started")
        _create(start)
        self.protection = Protection(os.stat(start).st_mtime_ns, our_folders)

    def resolve(self, given: Any) -> str | None:
        """The one spelling of a path. None for descriptors, buffers and what else is not ours to move."""
        try:
            spelled = os.fsdecode(given)
            if not spelled or "\0" in spelled:
                return None
            whole = spelled if os.path.isabs(spelled) else os.path.join(os.getcwd(), spelled)
        except (TypeError, OSError):
            return None
        folder, name = os.path.split(whole.rstrip(os.sep) or os.sep)
        path = os.path.normpath(os.path.join(_real_folder(folder), name))
        if path.startswith(self._written + os.sep):
            # The program has it from the `name` of a file that it opened.
            return path[len(self._written) :]
        return None if is_within(path, self._folder) else path

    def is_empty(self) -> bool:
        return not (_is_there(self._written) or _is_there(self._removed))

    def locate(self, path: str) -> str:
        """Where to read it. For a removed file, a place where there is none."""
        twin = self._twin(path)
        if self._is_removed(path):
            return twin
        if not _is_there(twin) or (os.path.isdir(twin) and os.path.isdir(path)):
            return path
        return twin

    def holds(self, path: str) -> bool:
        """Whether the program's view of it is not the real one."""
        folder = os.path.dirname(path)
        return self.locate(path) != path or self.locate(folder) != folder

    def withholds(self, path: str) -> bool:
        return self.holds(path) or self.protection.covers(path)

    def alters_listing(self, folder: str) -> bool:
        return _is_there(self._twin(folder)) or _is_there(self._removals(folder))

    def names(self, folder: str) -> list[str]:
        listed = set(os.listdir(self.locate(folder))) - set(_names_if_any(self._removals(folder)))
        return sorted(listed.union(_names_if_any(self._twin(folder))))

    def divert(self, path: str, *, keeps_content: bool = False) -> str:
        """Where to write in its place."""
        current, twin = self.locate(path), self._twin(path)
        if os.path.isdir(current):
            raise _error(errno.EISDIR, path)
        self._prepare(path)
        if os.path.islink(twin):
            # It may lead to a real file.
            current = os.path.realpath(twin)
            os.remove(twin)
        if keeps_content and current != twin and os.path.isfile(current):
            shutil.copyfile(current, twin)
        self._tell(path)
        return twin

    def make_folder(self, path: str) -> None:
        if os.path.lexists(self.locate(path)):
            raise _error(errno.EEXIST, path)
        self._prepare(path)
        os.mkdir(self._twin(path))

    def withholds_folder(self, path: str) -> bool:
        return self.holds(path) or (is_in_checkpoint_folder(path) and not self.protection.exempts(path))

    def link(self, target: str, path: str) -> None:
        if os.path.lexists(self.locate(path)):
            raise _error(errno.EEXIST, path)
        os.symlink(self.locate(target), self.divert(path))

    def remove(self, path: str) -> None:
        current = self.locate(path)
        if not os.path.lexists(current):
            raise _error(errno.ENOENT, path)
        if _is_folder(current):
            raise _error(errno.EISDIR, path)
        if not self.withholds(path):
            os.remove(path)
            return
        with suppress(FileNotFoundError):
            os.remove(self._twin(path))
        self._hide(path)
        self._tell(path)

    def remove_folder(self, path: str) -> None:
        if self.names(path):
            raise _error(errno.ENOTEMPTY, path)
        with suppress(FileNotFoundError):
            os.rmdir(self._twin(path))
        if not os.path.lexists(path):
            return
        if self.protection.covers(path) or os.listdir(path):
            self._hide(path)
        else:
            os.rmdir(path)

    def remove_tree(self, path: str) -> None:
        for name in self.names(path):
            inner = os.path.join(path, name)
            if _is_folder(self.locate(inner)):
                self.remove_tree(inner)
            else:
                self.remove(inner)
        self.remove_folder(path)

    def withholds_move(self, source: str, target: str) -> bool:
        if self.withholds(source) or self.withholds(target):
            return True
        if _is_folder(source):
            return any(
                self.withholds_move(os.path.join(source, name), os.path.join(target, name))
                for name in {*os.listdir(source), *self.names(source)}
            )
        return is_checkpoint(source) and not self.protection.exempts(target)

    def move(self, source: str, target: str) -> None:
        current = self.locate(source)
        if not os.path.lexists(current):
            raise _error(errno.ENOENT, source)
        if source == target:
            return
        if _is_folder(current):
            self._move_folder(source, target)
            return
        twin = self.divert(target)
        with suppress(FileNotFoundError):
            os.remove(twin)
        if current == source and self.withholds(source):
            # The real file stays, so a link saves copying it.
            os.symlink(source, twin)
            self.remove(source)
        else:
            shutil.move(current, twin)
            self._hide(source)

    def _move_folder(self, source: str, target: str) -> None:
        if is_within(target, source):
            raise _error(errno.EINVAL, target)
        if os.path.lexists(self.locate(target)):
            self.remove_folder(target)
        self.make_folder(target)
        for name in self.names(source):
            self.move(os.path.join(source, name), os.path.join(target, name))
        self.remove_folder(source)

    def _twin(self, path: str) -> str:
        return self._written + path

    def _prepare(self, path: str) -> None:
        folder = os.path.dirname(path)
        if not os.path.isdir(self.locate(folder)):
            raise _error(errno.ENOENT, path)
        os.makedirs(self._twin(folder), exist_ok=True)

    def _removals(self, folder: str) -> str:
        """Holds an empty file for each name that the program removed from the folder."""
        return os.path.join(self._removed, _digest(folder))

    def _is_removed(self, path: str) -> bool:
        folder, name = os.path.split(path)
        return bool(name) and _is_there(os.path.join(self._removals(folder), name))

    def _hide(self, path: str) -> None:
        if os.path.lexists(path):
            folder, name = os.path.split(path)
            _create(os.path.join(self._removals(folder), name))

    def _tell(self, path: str) -> None:
        if _create(os.path.join(self._folder, "reported", _digest(path))):
            self._report(path)


def _create(path: str) -> bool:
    """Makes an empty file, and says whether this process was the first to."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    except FileExistsError:
        return False
    return True


def _is_there(path: str) -> bool:
    """As `os.path.lexists`, without the cost of an exception."""
    return os.access(path, os.F_OK, follow_symlinks=False)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _names_if_any(folder: str) -> list[str]:
    return os.listdir(folder) if os.path.isdir(folder) else []


def _digest(path: str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)
