"""Sends the standard library's file functions through the shadow."""

from __future__ import annotations

import builtins
import io
import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import update_wrapper
from typing import Any

from ...hook.imports import on_import
from .protection import is_checkpoint, is_in_checkpoint_folder
from .shadow import Shadow

_Function = Callable[..., Any]
_PATH_KEYWORDS = ("file", "path", "src", "dst")
_FOLDER_DESCRIPTORS = ("dir_fd", "src_dir_fd", "dst_dir_fd")
_ABILITIES = (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids)
_thread = threading.local()


@contextmanager
def real_files() -> Iterator[None]:
    """Within it, this thread's file functions are the real ones."""
    before = getattr(_thread, "is_real", False)
    _thread.is_real = True
    try:
        yield
    finally:
        _thread.is_real = before


class _StandIn:
    """No function, because classes keep built-in functions as attributes and expect them not to become methods."""

    def __init__(self, original: _Function, handle: _Function) -> None:
        update_wrapper(self, original)
        self._original = original
        self._handle = handle

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if getattr(_thread, "is_real", False) or any(kwargs.get(key) is not None for key in _FOLDER_DESCRIPTORS):
            return self._original(*args, **kwargs)
        paths = [kwargs.pop(key) for key in _PATH_KEYWORDS if key in kwargs]
        with real_files():
            return self._handle(self._original, *args, *paths, **kwargs)

    def __reduce__(self) -> str:
        return self._original.__name__


class _FolderEntry:
    """As `os.DirEntry`, which cannot be made."""

    def __init__(self, folder: Any, name: Any) -> None:
        self.name = name
        self.path = os.path.join(folder, name)

    def __fspath__(self) -> Any:
        return self.path

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self.path) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self.path) and (follow_symlinks or not self.is_symlink())

    def is_symlink(self) -> bool:
        return os.path.islink(self.path)

    def is_junction(self) -> bool:
        return False

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return os.lstat(self.path).st_ino


class _FolderEntries:
    """As what `os.scandir` returns."""

    def __init__(self, entries: list[_FolderEntry]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> _FolderEntries:
        return self

    def __next__(self) -> _FolderEntry:
        return next(self._entries)

    def __enter__(self) -> _FolderEntries:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter([])


class _FileCalls:
    """Each method takes the real function, and then that function's arguments."""

    def __init__(self, shadow: Shadow) -> None:
        self.shadow = shadow

    def read(self, real: _Function, given: Any = None, *args: Any, **kwargs: Any) -> Any:
        return real(source_of(self.shadow, given), *args, **kwargs)

    def open(self, real: _Function, given: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("opener"):
            # What it opens is up to the opener, which comes back through `os.open`.
            _thread.is_real = False
            return real(given, mode, *args, **kwargs)
        place = self._place(given, creates=bool(set(mode) & set("wax")), updates="+" in mode, truncates="w" in mode)
        return real(place, mode, *args, **kwargs)

    def open_descriptor(self, real: _Function, given: Any, flags: int, *args: Any, **kwargs: Any) -> Any:
        path = self.shadow.resolve(given)
        if path and flags & os.O_EXCL and flags & os.O_CREAT and not self.shadow.withholds_folder(path):
            # So `tempfile` makes its files, which programs then reach both by name and by descriptor.
            descriptor = real(given, flags, *args, **kwargs)
            self.shadow.protection.temporary.add(path)
            return descriptor
        truncates = bool(flags & os.O_TRUNC)
        creates = truncates or bool(flags & (os.O_CREAT | os.O_APPEND))
        place = self._place(
            given, creates=creates, updates=bool(flags & (os.O_WRONLY | os.O_RDWR)), truncates=truncates
        )
        if truncates and place is not given:
            flags |= os.O_CREAT
        return real(place, flags, *args, **kwargs)

    def _place(self, given: Any, *, creates: bool, updates: bool, truncates: bool) -> Any:
        path = self.shadow.resolve(given) if creates or updates else None
        if path is None or os.path.isdir(self.shadow.locate(path)):
            return source_of(self.shadow, given)
        if not (creates or is_checkpoint(path) or self.shadow.holds(path)):
            # Data sets are opened for update only to be mapped, and are too large to copy.
            return given
        return self.shadow.divert(path, keeps_content=not truncates) if self.shadow.withholds(path) else given

    def list_folder(self, real: _Function, given: Any = None) -> Any:
        names = self._altered_names(given)
        return real(given) if names is None else names

    def scan_folder(self, real: _Function, given: Any = None) -> Any:
        names = self._altered_names(given)
        if names is None:
            return real(given)
        return _FolderEntries([_FolderEntry(given or os.curdir, name) for name in names])

    def _altered_names(self, given: Any) -> list[Any] | None:
        path = self.shadow.resolve(os.curdir if given is None else given)
        if path and os.path.islink(path):
            path = os.path.realpath(path)
        if path is None or not (self.shadow.alters_listing(path) or self.shadow.holds(path)):
            return None
        return [os.fsencode(name) if isinstance(given, bytes) else name for name in self.shadow.names(path)]

    def make_folder(self, real: _Function, given: Any, *args: Any, **kwargs: Any) -> Any:
        path = self.shadow.resolve(given)
        if path and self.shadow.withholds_folder(path):
            return self.shadow.make_folder(path)
        return real(given, *args, **kwargs)

    def make_temporary_folder(self, real: _Function, *args: Any, **kwargs: Any) -> Any:
        _thread.is_real = False
        folder = real(*args, **kwargs)
        with real_files():
            path = self.shadow.resolve(folder)
        if path and not is_in_checkpoint_folder(path):
            self.shadow.protection.temporary.add(path)
        return folder

    def remove(self, real: _Function, given: Any, **kwargs: Any) -> Any:
        path = self.shadow.resolve(given)
        return self.shadow.remove(path) if path else real(given, **kwargs)

    def remove_folder(self, real: _Function, given: Any, **kwargs: Any) -> Any:
        path = self.shadow.resolve(given)
        return self.shadow.remove_folder(path) if path else real(given, **kwargs)

    def remove_tree(self, real: _Function, given: Any, ignore_errors: bool = False, *args: Any, **kwargs: Any) -> Any:
        path = self.shadow.resolve(given)
        if path is None or os.path.islink(path) or not os.path.isdir(self.shadow.locate(path)):
            return real(source_of(self.shadow, given), ignore_errors, *args, **kwargs)
        try:
            return self.shadow.remove_tree(path)
        except OSError:
            if not ignore_errors:
                raise

    def move(self, real: _Function, source: Any, target: Any, **kwargs: Any) -> Any:
        old, new = self.shadow.resolve(source), self.shadow.resolve(target)
        if old and new and self.shadow.withholds_move(old, new):
            return self.shadow.move(old, new)
        return real(source, target, **kwargs)

    def copy(self, real: _Function, source: Any, target: Any, **kwargs: Any) -> Any:
        old, new = self.shadow.resolve(source), self.shadow.resolve(target)
        if not (old and new) or old == new or not os.path.isfile(self.shadow.locate(old)):
            real(source_of(self.shadow, source), source_of(self.shadow, target), **kwargs)
        elif self.shadow.withholds(new) or (self.shadow.holds(old) and not self.shadow.protection.exempts(new)):
            real(self.shadow.locate(old), self.shadow.divert(new))
        else:
            real(source_of(self.shadow, source), target, **kwargs)
        return target

    def link(self, real: _Function, source: Any, target: Any, *args: Any, **kwargs: Any) -> Any:
        new = self.shadow.resolve(target)
        # A symbolic link's source is relative to the link.
        start = os.path.dirname(new) if new and real.__name__ == "symlink" else ""
        old = self.shadow.resolve(os.path.join(start, os.fsdecode(source)))
        if old and new and (self.shadow.withholds(new) or self.shadow.holds(old)):
            return self.shadow.link(old, new)
        return real(source, target, *args, **kwargs)


def source_of(shadow: Shadow, given: Any) -> Any:
    """What to read in its place: the very argument, unless the shadow holds the file."""
    path = None if shadow.is_empty() else shadow.resolve(given)
    if path is None:
        return given
    current = shadow.locate(path)
    return given if current == path else current


def redirect(shadow: Shadow) -> None:
    calls = _FileCalls(shadow)
    readers = ("stat", "lstat", "access", "readlink", "chmod", "utime", "listxattr", "getxattr", "setxattr")
    handlers: dict[str, _Function] = {
        **{name: calls.read for name in readers if hasattr(os, name)},
        "open": calls.open_descriptor,
        "listdir": calls.list_folder,
        "scandir": calls.scan_folder,
        "mkdir": calls.make_folder,
        "remove": calls.remove,
        "unlink": calls.remove,
        "rmdir": calls.remove_folder,
        "rename": calls.move,
        "replace": calls.move,
        "link": calls.link,
        "symlink": calls.link,
    }
    for name, handle in handlers.items():
        _replace(os, name, handle)
    vars(builtins)["open"] = _replace(io, "open", calls.open)
    _replace(shutil, "rmtree", calls.remove_tree)
    _replace(shutil, "copyfile", calls.copy)
    on_import("tempfile", lambda module: _replace(module, "mkdtemp", calls.make_temporary_folder))


def _replace(module: Any, name: str, handle: _Function) -> _StandIn:
    original = getattr(module, name)
    stand_in = _StandIn(original, handle)
    stand_in.__module__ = module.__name__
    setattr(module, name, stand_in)
    for able in _ABILITIES:
        if original in able:
            able.add(stand_in)
    # Before Python 3.11, pathlib keeps the functions that it found when it was imported.
    accessor = getattr(sys.modules.get("pathlib"), "_NormalAccessor", None)
    if accessor and vars(accessor).get(name) is original:
        setattr(accessor, name, stand_in)
    return stand_in
