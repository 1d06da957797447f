from __future__ import annotations

import ctypes
import os
import re
from functools import cache

import torch


@cache
def libcudnn() -> ctypes.CDLL:
    """The very cuDNN that PyTorch has loaded. Raises `OSError` where it is linked statically."""
    version = torch.backends.cudnn.version() or 0  # type: ignore[no-untyped-call]
    if os.name == "nt":
        return ctypes.CDLL(f"cudnn64_{version // (10_000 if version >= 90_000 else 1_000)}.dll")
    with open("/proc/self/maps") as maps:
        loaded = re.search(r" (/.*/libcudnn(?:-\w+)?\.so[\d.]*)$", maps.read(), re.MULTILINE)
    if loaded is None:
        raise OSError("this PyTorch has no cuDNN as a shared library")
    return ctypes.CDLL(loaded[1])
