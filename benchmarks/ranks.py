"""Times `check FOLDER` with two jobs beside one: `python benchmarks/ranks.py`. The folder has 16 logs of 200 MB."""

import os
import tempfile
from pathlib import Path

from timing import CLI, compare, write_log

with tempfile.TemporaryDirectory() as folder:
    write_log(first := Path(folder, "rank0.log"), 200_000_000)
    for rank in range(1, 16):
        os.link(first, Path(folder, f"rank{rank}.log"))
    compare("two jobs", [CLI, "check", folder, "--jobs", "2"], [CLI, "check", folder, "--jobs", "1"], "one job", 3)
