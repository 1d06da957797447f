"""Fuzzes one reader with atheris: `python fuzz/fuzz.py TARGET [libFuzzer options]`, e.g. `log -max_total_time=300`.

An input may be refused with an `AuditError`; any other exception is a fault. Keep its file in tests/fuzzed/.
"""

import io
import lzma
import random
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.readers.test_fuzzed import exercise

PARTS = [re.compile(part) for part in (rb"\d+(?:\.\d+)?", rb"\[[^\[\]]*\]", rb'"[^"]*"', rb"[^\n]*\n", rb"\w+")]
COPY_CHANCE = 0.3
"""How often a part is replaced by another part of the input, and not by one of `VALUES`."""
VALUES = [
    b"",
    b"0",
    b"-1",
    b"1e308",
    b"1e-320",
    b"9" * 19,
    b"9" * 400,
    b"[]",
    b"[0]",
    b"[1,1,1]",
    b"null",
    b"{}",
    b"NULL",
]


def seeds(target: str) -> Iterator[str | bytes]:
    from tests import trace_writer as traces
    from tests import trtexec_writer as trt
    from tests import writer

    if target == "log":
        yield from (writer.legacy(), writer.graph(), writer.traceback("cudnnCreate", "a\n at: b"))
        for path in writer.SAMPLES.glob("*/*.log.xz"):
            text = io.TextIOWrapper(io.BytesIO(lzma.decompress(path.read_bytes())), errors="replace").read()
            yield from {record.partition("\n")[0]: record for record in text.split("\n\n\n")}.values()
    elif target in ("cublas", "cublaslt"):
        from tests.readers.test_cublas import LOGS

        yield from (LOGS["classic" if target == "cublas" else "lt"], LOGS["mixed"])
        text = lzma.decompress((writer.SAMPLES / f"h200/calls.{target}.log.xz").read_bytes()).decode()
        yield from set(re.split(r"(?m)^(?=I! |\[)", text))
    elif target == "table":
        from tests.readers.test_tables import FORMS

        yield from (text for _, text in FORMS.values())
        yield from (path.read_text() for path in writer.SAMPLES.glob("compare/*.txt"))
    elif target == "trace":
        yield traces.trace(
            traces.forward(traces.TO_NHWC, traces.TENSOR), traces.backward(traces.DGRAD, traces.WGRAD, us=200)
        )
        yield traces.trace(
            traces.forward(traces.GEMM, transposed=True), traces.launch(traces.NORM, api="cudaGraphLaunch")
        )
    elif target == "tensorrt":
        from tests.rules.test_engine_rules import CASES

        yield from (text for files, _ in CASES.values() for text in files)
        yield trt.console("=== Profile (1 iterations ) ===", "Layer Time Avg. Median Time %", "a 1 2 3 4")
    elif target == "sqlite":
        with tempfile.TemporaryDirectory() as folder:
            yield traces.nsys_export(Path(folder, "db"), traces.launch(traces.TENSOR)).read_bytes()
    else:
        raise SystemExit("the targets are log, cublas, cublaslt, table, trace, tensorrt and sqlite")


def mutate(data: bytes, size: int, seed: int) -> bytes:
    """Half the time it changes a whole value or line, which gets past the syntax to the code behind it."""
    choose = random.Random(seed)
    spans = [match.span() for match in choose.choice(PARTS).finditer(data)]
    if not spans or choose.random() < 0.5:
        return atheris.Mutate(data, size)
    (start, end), (other, other_end) = choose.choice(spans), choose.choice(spans)
    replacement = data[other:other_end] if choose.random() < COPY_CHANCE else choose.choice(VALUES)
    return (data[:start] + replacement + data[end:])[:size]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds(sys.argv[1])):
            data = seed.encode() if isinstance(seed, str) else seed
            exercise(data)  # The readers load on use, and must be there to be instrumented.
            Path(corpus, str(number)).write_bytes(data)
        for name, module in list(sys.modules.items()):
            if name.startswith("cudnnaudit."):
                owners = [module, *(each for each in vars(module).values() if isinstance(each, type))]
                functions = {each for owner in owners for each in vars(owner).values() if type(each) is type(seeds)}
                for function in functions:
                    if function.__module__ == name:
                        atheris.instrument_func(function)
        atheris.Setup([sys.argv[0], corpus, "-timeout=10", *sys.argv[2:]], exercise, custom_mutator=mutate)
        atheris.Fuzz()
