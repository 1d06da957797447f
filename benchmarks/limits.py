"""Shows that input past a limit is refused quickly, and that below them time is linear and memory flat.

python benchmarks/limits.py        # needs 3 GB of disk
"""

import gzip
import subprocess
import tempfile
import time
from collections.abc import Iterable
from itertools import chain, repeat
from pathlib import Path

from timing import CLI, PARSE, peak_mib, write_log

MIB = 1 << 20
HEADER = b"I! CuDNN (v91900 56) function cudnnBackendExecute() called:\n"


def bomb(unit: bytes) -> Iterable[bytes]:
    """A hundred gigabytes, once expanded."""
    return repeat(gzip.compress(unit * (100 * MIB // len(unit))), 1000)


PAST_A_LIMIT = {
    "a gigabyte with no newline": lambda: chain([HEADER], repeat(b"x" * MIB, 1000)),
    "a million nested levels": lambda: chain(
        [HEADER], (b"i! " + b" " * min(n, 200) + b"a: type=t:\n" for n in range(10**6))
    ),
    "a trace with a million nested levels": lambda: [
        b'{"traceEvents": [{"ph": "X", "args": ' + b"[" * 10**6 + b"]" * 10**6 + b"}]}"
    ],
    "a bomb of zeros": lambda: bomb(b"\0"),
    "a bomb of newlines": lambda: bomb(b"\n"),
    "a bomb of table-like lines": lambda: bomb(b"50% of a kernel\n"),
    "a bomb of log-like lines": lambda: bomb(b"i! a\n"),
    "a bomb of headers": lambda: bomb(HEADER),
    "a bomb of cuBLASLt's marks": lambda: bomb(b"[cublasLt][\n"),
}


def measure(label: str, command: list[str]) -> None:
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    seconds, cause = time.perf_counter() - start, done.stderr.strip().partition("input: ")[2]
    print(f"{label}: {seconds:.1f} s, {peak_mib(command)} MiB, exit {done.returncode} {cause[:90]}", flush=True)


with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "input")
    for label, content in PAST_A_LIMIT.items():
        with path.open("wb") as file:
            file.writelines(content())
        measure(label, [CLI, "check", str(path)])
    for megabytes in (300, 3000):
        write_log(path, megabytes * 10**6)
        measure(f"check, {megabytes} MB", [CLI, "check", str(path)])
        measure(f"parse, {megabytes} MB", [*PARSE, str(path)])
