"""Times `check`, and `parse` with every field read, beside `grep -c` and beside Lark over the whole text.

    python benchmarks/logs.py [LOG]

Without a log it repeats a sample to 310 MB. Lark gets the first 10 MB, and so does `parse` when set beside it.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path
from sys import executable

from timing import CLI, SAMPLES, compare, peak_mib

from cudnnaudit.readers.source import Source

DEFAULT_BYTES = 310_000_000
LARK_BYTES = 10_000_000

PARSE = """
import sys, cudnnaudit
def count(fields):
    return sum(1 + (count(entry.children) if entry.children else 0) for entry in fields.entries)
print(sum(count(call.fields) for call in cudnnaudit.parse(sys.argv[1])))
"""
LARK = """
import sys, lark
from cudnnaudit.readers.cudnn_log.grammar import grammar_text
print(len(lark.Lark(grammar_text(), start="log", parser="lalr").parse(open(sys.argv[1]).read()).children))
"""


def write_log(path: Path, log: str | None) -> None:
    source = Source(log or SAMPLES / "h200/resnet18-fp16-b8-stdout.log.xz")
    with path.open("wb") as file:
        file.writelines(source.blocks())
        while not log and file.tell() < DEFAULT_BYTES:
            file.writelines(source.blocks())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("log", nargs="?")
    with tempfile.TemporaryDirectory() as folder:
        large, small = Path(folder, "large.log"), Path(folder, "small.log")
        write_log(large, parser.parse_args().log)
        with large.open("rb") as file:
            head = file.read(LARK_BYTES)
        small.write_bytes(head[: head.rfind(b"\n\n\n") + 1])

        print(f"{large.stat().st_size / 1e6:.0f} MB")
        grep = ["grep", "-c", "function", str(large)]
        for label, command, rounds in (
            ("check", [CLI, "check", str(large)], 5),
            ("parse", [executable, "-c", PARSE, str(large)], 1),
        ):
            compare(label, command, grep, "grep -c", rounds)
            print(f"{label}: {peak_mib(command)} MiB at most")

        print(f"{small.stat().st_size / 1e6:.0f} MB")
        lark = [executable, "-c", LARK, str(small)]
        compare("check", [CLI, "check", str(small), "--fail-on", "never"], lark, "Lark over the whole text", 1)
        compare("parse", [executable, "-c", PARSE, str(small)], lark, "Lark over the whole text", 1)


if __name__ == "__main__":
    main()
