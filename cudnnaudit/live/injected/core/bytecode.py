"""Lets the starts of one program share the bytecode that its installation lacks.

Images built with uv often have none, and may not write any. Each start would then compile all of PyTorch's source.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import SourceFileLoader
from importlib.util import cache_from_source
from typing import Any


def keep_in(folder: str) -> None:
    get_code, own_settings = SourceFileLoader.get_code, (sys.pycache_prefix, sys.dont_write_bytecode)

    def get_or_keep_code(loader: SourceFileLoader, name: str) -> Any:
        if os.path.exists(cache_from_source(loader.path)):
            return get_code(loader, name)
        sys.pycache_prefix, sys.dont_write_bytecode = folder, False
        try:
            return get_code(loader, name)
        finally:
            sys.pycache_prefix, sys.dont_write_bytecode = own_settings

    SourceFileLoader.get_code = get_or_keep_code  # type: ignore[method-assign, assignment]
