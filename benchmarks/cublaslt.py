"""Times whole processes on a cuBLASLt log beside `grep -c`, and shows that memory stays flat.

    python benchmarks/cublaslt.py [MEGABYTES...]

The log repeats the 438 products of a sample, as CUBLASLT_LOG_LEVEL=2 writes them, with new addresses and
a new time in each pass.
"""

import lzma
import re
import sys
import tempfile
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

from timing import CLI, PARSE, SAMPLES, compare, peak_mib

DEFAULT_MEGABYTES = 100
ALLOCATION_BYTES = 512


def write_products(path: Path, size: int) -> None:
    sample = lzma.decompress((SAMPLES / "h100/gemm-1.cublaslt.log.xz").read_bytes()).decode()
    lines = [line.partition("]")[2] for line in sample.splitlines(keepends=True) if "[Trace]" in line]
    parts = re.split(r"(?<==0[xX])([0-9A-Fa-f]{6,})", "".join(f"@{line}" for line in lines))
    addresses = [int(part, 16) for part in parts[1::2]]
    with path.open("w") as file:
        for step in count():
            if file.tell() >= size:
                return
            parts[1::2] = [f"{address + step * ALLOCATION_BYTES:X}" for address in addresses]
            file.write("".join(parts).replace("@", f"[{datetime(2026, 1, 2) + timedelta(seconds=step)}]"))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cublaslt.log")
        check, grep = [CLI, "check", str(path)], ["grep", "-c", "Matmul", str(path)]
        for megabytes in map(int, sys.argv[1:] or [DEFAULT_MEGABYTES]):
            write_products(path, megabytes * 10**6)
            is_small = megabytes <= DEFAULT_MEGABYTES
            compare(f"check, {megabytes} MB, in {peak_mib(check)} MiB", check, grep, "grep -c", 3 if is_small else 1)
            if is_small:
                parse = [*PARSE, str(path)]
                compare(f"parse, {megabytes} MB, in {peak_mib(parse)} MiB", parse, grep, "grep -c", 1)


if __name__ == "__main__":
    main()
