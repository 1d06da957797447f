"""Finds the user's own code in a stack: where something is called, what it is named there, and where it failed."""

from __future__ import annotations

import linecache
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import FrameType

_OURS = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_LIBRARIES = (_OURS, sysconfig.get_path("stdlib"))
_FRAMEWORKS = ("torch.", "lightning.", "pytorch_lightning.", "transformers.", "accelerate.", "diffusers.", "peft.")
"""They are not the user's code, wherever they are installed."""
_HINTS = {
    "view size is not compatible": "use `.reshape` in place of `.view`",
    "save a non contiguous tensor": "make the weights `.contiguous()` for safetensors",
    "unsafe to autocast": "use `binary_cross_entropy_with_logits`",
    "overwritten by a subsequent run": "`.clone()` the outputs that outlive a step",
    "Cannot re-initialize CUDA in forked": "keep the data set off the GPU",
    "unsupported ScalarType BFloat16": "call `.float()` before `.numpy()`",
}
_LONGEST_MESSAGE = 240


def is_frameworks(frame: FrameType) -> bool:
    """What torch.compile generates lies in a cache folder, but is named as a module of torch's."""
    return str(frame.f_globals.get("__name__")).startswith(_FRAMEWORKS)


def _is_users(frame: FrameType) -> bool:
    return not is_frameworks(frame) and is_users_file(frame.f_code.co_filename)


def is_users_file(path: str) -> bool:
    if path.startswith((*_LIBRARIES, "<")) or "site-packages" in path or "dist-packages" in path:
        return False
    return not _is_installed(path)


@cache
def _is_installed(path: str) -> bool:
    """Outside site-packages, as by `pip install --target`."""
    folders = (each for each in sys.path if isinstance(each, str) and each and path.startswith(each + os.sep))
    return any(os.path.relpath(path, folder).replace(os.sep, "/") in _installed_in(folder) for folder in folders)


@cache
def _installed_in(folder: str) -> set[str]:
    records = Path(folder).glob("*.dist-info/RECORD")
    return {line.partition(",")[0] for record in records for line in linecache.getlines(str(record))}


def user_frames(frame: FrameType | None) -> Iterator[FrameType]:
    """From the innermost outward."""
    while frame is not None:
        if _is_users(frame):
            yield frame
        frame = frame.f_back


def place_of(frame: FrameType | None) -> str:
    own = next(user_frames(frame), None)
    return f"{os.path.basename(own.f_code.co_filename)}:{own.f_lineno}" if own else ""


def site_of(frame: FrameType | None) -> str:
    """As `place_of`, with the whole path. A patch is made for it."""
    own = next(user_frames(frame), None)
    return f"{os.path.realpath(own.f_code.co_filename)}:{own.f_lineno}" if own else ""


def why_failed(error: BaseException) -> str:
    """`fails at `x.view(-1)` in train.py:15: ...; use `.reshape` in place of `.view``."""
    text = str(error).strip()
    if "out of memory" in text:
        return "ran out of memory"
    where = ""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if _is_users(frame):
            path = frame.f_code.co_filename
            where = f" at `{linecache.getline(path, line).strip()}` in {os.path.basename(path)}:{line}"
            break
    hint = next((hint for sign, hint in _HINTS.items() if sign in text), None)
    first_line = text.replace(":\n", ": ", 1).partition("\n")[0][:_LONGEST_MESSAGE]  # A colon leads to the cause.
    return f"fails{where}; {hint}" if hint else f"fails{where}: {type(error).__name__}: {first_line}"
