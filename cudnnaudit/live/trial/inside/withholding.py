"""Keeps a program that runs with altered numerics from damaging its user's files.

`file_calls` covers what goes through Python's file functions. The libraries here open files in native code, and what
they save is a checkpoint whatever its name.
"""

from __future__ import annotations

import io
import os
import shutil
from collections.abc import Callable, Iterable
from functools import partial, wraps
from typing import Any, NamedTuple

from ...hook.imports import on_import
from .file_calls import real_files, redirect, source_of
from .shadow import Shadow


class _FileArgument(NamedTuple):
    module: str
    function: str
    position: int
    keyword: str
    is_written: bool


# Each is replaced in the module that defines it, before its package passes it on.
_FILE_ARGUMENTS = (
    _FileArgument("torch.serialization", "save", 1, "f", is_written=True),
    _FileArgument("torch.serialization", "load", 0, "f", is_written=False),
    _FileArgument("torch.jit._serialization", "save", 1, "f", is_written=True),
    _FileArgument("torch.jit._serialization", "load", 0, "f", is_written=False),
    _FileArgument("torch.jit._script", "ScriptModule.save", 1, "f", is_written=True),
    _FileArgument("torch.jit._script", "RecursiveScriptModule.save", 1, "f", is_written=True),
    _FileArgument("torch.export", "save", 1, "f", is_written=True),
    _FileArgument("torch.export", "load", 0, "f", is_written=False),
    _FileArgument("safetensors", "serialize_file", 1, "filename", is_written=True),
    _FileArgument("safetensors", "safe_open", 0, "filename", is_written=False),
    _FileArgument("safetensors.torch", "load_file", 0, "filename", is_written=False),
)


def withhold(shadow_folder: str, report: Callable[[str], None], our_folders: Iterable[str] = ()) -> None:
    """Call it before torch is imported. Of all processes that share the folder, one reports each withheld path.

    Files in `our_folders` are written as usual, also those that are older than the program.
    """
    shadow = Shadow(shadow_folder, report, our_folders)
    redirect(shadow)
    for argument in _FILE_ARGUMENTS:
        on_import(argument.module, partial(_replace, shadow, argument))


def _replace(shadow: Shadow, argument: _FileArgument, module: Any) -> None:
    class_name, _, name = argument.function.rpartition(".")
    owner = getattr(module, class_name, None) if class_name else module
    original = getattr(owner, name, None)
    if original is None:
        return
    place = _target_of if argument.is_written else source_of

    @wraps(original, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        values = list(args)
        with real_files():
            if argument.position < len(values):
                values[argument.position] = place(shadow, values[argument.position])
            elif argument.keyword in kwargs:
                kwargs[argument.keyword] = place(shadow, kwargs[argument.keyword])
        return original(*values, **kwargs)

    if isinstance(original, type):
        # Annotations such as `safe_open | None` need it to stay a class.
        setattr(owner, name, type(name, (), {"__new__": lambda _, *args, **kwargs: call(*args, **kwargs)}))
    else:
        setattr(owner, name, call)


def _target_of(shadow: Shadow, given: Any) -> Any:
    if isinstance(given, (io.BufferedWriter, io.BufferedRandom, io.FileIO)):
        _move_open_file(shadow, given)
        return given
    path = shadow.resolve(given)
    if path is None or (shadow.protection.exempts(path) and not shadow.holds(path)):
        return given
    return shadow.divert(path)


def _move_open_file(shadow: Shadow, file: Any) -> None:
    """A new file whose name did not show it to be a checkpoint goes into the shadow now, and stays open."""
    path = shadow.resolve(file.name)
    if path is None or shadow.withholds(path) or shadow.protection.exempts(path) or "r" in file.mode:
        return
    if not os.path.isfile(path) or not os.path.samestat(os.lstat(path), os.fstat(file.fileno())):
        return
    file.flush()
    twin = shadow.divert(path)
    shutil.move(path, twin)
    with open(twin, "r+b", buffering=0) as moved:
        moved.seek(file.tell())
        os.dup2(moved.fileno(), file.fileno(), inheritable=False)
