"""Which of the user's files a program under trial must leave as they are."""

from __future__ import annotations

import os
import re
import stat
import sys
from collections.abc import Iterable

# Also with a tail: model.pth.tar, last.ckpt.tmp, model.safetensors.index.json.
_CHECKPOINT_FILE = re.compile(r"\.(pt|pth|pt2|ckpt|safetensors|distcp)([-._~][^/]*)?$", re.IGNORECASE)
# The Trainer's and Accelerate's. They resume from the highest number, even if that folder is empty.
_CHECKPOINT_FOLDER = re.compile(r"/(tmp-)?checkpoint[-_]\d+(/|$)")
_SYSTEM = re.compile(r"/(proc|sys|dev(?!/shm))/")
_KNOWN_BY_NAME = re.compile(
    r"/(torchinductor_[^/]*|\.triton|__pycache__|(models|datasets)--[^/]+|\.cache/(torch|torch_extensions|huggingface))"
    r"(/|$)|\.lock$"
)
_CACHES = {
    "TORCH_HOME": ("hub",),
    "TORCH_EXTENSIONS_DIR": ("",),
    "TORCHINDUCTOR_CACHE_DIR": ("",),
    "TRITON_CACHE_DIR": ("",),
    "HF_HOME": ("hub", "datasets", "modules", "xet"),
    "HF_HUB_CACHE": ("",),
    "HF_DATASETS_CACHE": ("",),
    "XDG_CACHE_HOME": ("torch", "torch_extensions", "huggingface"),
}
"""The variables that move a cache, each with the folders below its value that hold one."""


class Protection:
    """Paths are absolute, with the links among their folders resolved."""

    def __init__(self, started_ns: int, our_folders: Iterable[str]) -> None:
        self._started_ns = started_ns
        self._working_folder = os.getcwd()
        self.temporary: set[str] = {os.path.realpath(folder) for folder in our_folders}
        """Our own folders, and the files and folders that this process got from `tempfile`."""

    def covers(self, path: str) -> bool:
        """A checkpoint, or any file that was there before the program."""
        return (is_checkpoint(path) or self._is_older(path)) and not self.exempts(path)

    def exempts(self, path: str) -> bool:
        """Caches, locks, temporary files, devices and pipes."""
        if _SYSTEM.match(path) or _KNOWN_BY_NAME.search(path) or _is_special(path):
            return True
        # A variable such as TRITON_CACHE_DIR=. must not make a cache of the user's project.
        caches = [folder for folder in _cache_folders() if not is_within(self._working_folder, folder)]
        return any(is_within(path, folder) for folder in (*caches, *self.temporary))

    def _is_older(self, path: str) -> bool:
        for status in (os.lstat, os.stat):
            try:
                if status(path).st_ctime_ns < self._started_ns:
                    return True
            except OSError:
                return False
        return False


def is_checkpoint(path: str) -> bool:
    return bool(_CHECKPOINT_FILE.search(path)) or is_in_checkpoint_folder(path)


def is_in_checkpoint_folder(path: str) -> bool:
    """Or is one."""
    return bool(_CHECKPOINT_FOLDER.search(path))


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def _is_special(path: str) -> bool:
    try:
        mode = os.stat(path).st_mode
    except OSError:
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def _cache_folders() -> list[str]:
    """Read anew each time, since programs set these as they run."""
    folders = [
        os.path.join(os.environ[name], part) for name in _CACHES if os.environ.get(name) for part in _CACHES[name]
    ]
    get_hub_folder = getattr(sys.modules.get("torch.hub"), "get_dir", None)
    if get_hub_folder:
        folders.append(get_hub_folder())
    return [os.path.realpath(os.path.expanduser(folder)) for folder in folders]
