"""Logs as people have them."""

import bz2
import gzip
import io
import lzma
import os
import re
import signal
import subprocess
import sys
import threading
from itertools import zip_longest

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cudnnaudit
from tests.writer import SAMPLES, check, graph, legacy, parse, record, traceback

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CLEAN = (SAMPLES / "legacy-fp16.log").read_text() + graph() + traceback("cudnnCreate", "a\n at: b", level="W")
CLEAN += traceback("cudnnDestroy", "c")
JULIA = {"I": "┌ Debug: ", "W": "┌ Warning: ", "E": "┌ Error: "}
PREFIXES = ("", "[rank3]:", "[1,0]<stdout>:", "worker-1  | ", "> ", "// ", "2026-01-02T03:04:05.6Z ", "{}: ", "{:6}\t")
COMMAND = [sys.executable, "-m", "cudnnaudit", "check"]
FILLER = record("cudnnGetVersion") * 4000


def each_line(change):
    return lambda text: "".join(change(line, n) + "\n" for n, line in enumerate(text.splitlines(), 1))


FORMS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode(), preset=0),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "zstd": lambda text: zstd.compress(text.encode()),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text.lstrip(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "latin-1 output": lambda text: text.replace("\n\n\n", "\nd\xe9j\xe0 vu\n").encode("latin-1"),
    "prose": lambda text: f"Done! Here is the log:\n```\n{text}```\nThanks! Any idea?\n",
    "output inside": lambda text: text.replace("i! Time", "Nice! Warning: slow. Time: 3 s\ni! Time"),
    "no blank lines": lambda text: re.sub(r"\n+", "\n", text),
    "double spaced": lambda text: text.replace("\n", "\n\n"),
    "trailing spaces": each_line(lambda line, _: line + "   "),
    "timestamps": each_line(lambda line, n: f"2026-01-02T03:04:05.{n:07}Z {line}"),
    "line numbers": each_line(lambda line, n: f"{n}: {line}"),
    "rank": each_line(lambda line, _: f"[rank3]:{line}"),
    "colour": each_line(lambda line, _: f"\x1b[32m{line}\x1b[0m"),
    "progress bar": lambda text: text.replace("I! ", "\r 50%|##   | 5/10 [00:01<00:01, 5it/s]I! "),
    "tabs": lambda text: text.replace("    ", "\t"),
    "no-break spaces": lambda text: text.replace("  ", "\xa0 "),
    "indentation lost": lambda text: re.sub(r"! +", "! ", text),
    "no markers": lambda text: re.sub(r"(?m)^[IiWwEe]! ", "", text),
    "Windows addresses": lambda text: re.sub(r"0x([0-9a-f]+)", lambda match: match[1].upper().rjust(16, "0"), text),
    "carriage returns": lambda text: text.replace("\n", "\r"),
    "callback": lambda text: re.sub(r"(?m)^[IiWwEe]! ", "", text).replace("\n", "\0"),
    "srun": each_line(lambda line, _: f"0: {line}"),
    "julia": lambda text: re.sub(r"(?m)^[iwe]! +", "│ ", re.sub("([IWE])! ", lambda match: JULIA[match[1]], text)),
}


def contents(log):
    return [call._replace(line=0) for call in log]


def results(report):
    return (
        report.inputs[0].records,
        report.inputs[0].damaged,
        [(op.problem, op.plan, op.calls) for op in report.operations],
    )


@pytest.mark.parametrize("form", FORMS)
def test_a_form_reads_like_the_clean_log(form):
    log = parse(FORMS[form](CLEAN))
    assert (contents(log), log.damage) == (contents(parse(CLEAN)), [])


@pytest.mark.parametrize("form", FORMS)
def test_a_large_log_is_skimmed_to_the_same_result(form):
    large = (FILLER + CLEAN) * 2
    assert results(check(FORMS[form](large))) == results(check(large))


@given(
    st.sampled_from(PREFIXES),
    st.sampled_from(["    ", "\t", "\xa0" * 4, ""]),
    st.sampled_from(["\n", "\r\n", "  \n", "\n\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([bytes, gzip.compress, zstd.compress]),
    st.booleans(),
)
@settings(max_examples=60)
def test_forms_combine(prefix, indent, ending, encoding, pack, is_large):
    text = (FILLER[: len(FILLER) // 4] if is_large else "") + CLEAN
    lines = (prefix.format(n) + line.replace("    ", indent) for n, line in enumerate(text.split("\n"), 1))
    assert results(check(pack(ending.join(lines).encode(encoding)))) == results(check(text))


@given(st.integers(0, len(CLEAN)), st.sampled_from(["plain", "crlf", "utf-16", "timestamps"]), st.booleans())
def test_a_log_cut_at_any_byte_reports_what_is_whole(size, form, is_large):
    convert = FORMS.get(form, str)
    start = (FILLER[: len(FILLER) // 4] if is_large else "") + graph(w=(8, 64, 3, 3))
    before, whole = convert(start), convert(start + CLEAN)
    report = check(whole[: len(before) + size * (len(whole) - len(before)) // len(CLEAN)])
    verdicts = {op.problem: op.tensor_cores for op in check(whole).operations}
    assert all(
        op.tensor_cores in (verdicts[op.problem], "likely", "unknown") and op.calls == 1 for op in report.operations
    )
    assert report.operations and report.inputs[0].damaged <= 1


@pytest.mark.parametrize("form", ["plain", "gzip", "timestamps"])
def test_a_second_process_reads_a_large_log_to_the_same_result(saved, form):
    path = saved(FORMS.get(form, str)((FILLER * 12 + CLEAN) * 3 + legacy()[:-90]))
    alone, shared = (subprocess.run([*COMMAND, path, "--jobs", jobs], capture_output=True).stdout for jobs in "12")
    assert alone == shared and b"1 damaged" in alone


def test_the_second_process_reads_a_file_on_standard_input(saved):
    with saved(gzip.compress((FILLER * 3 + CLEAN).encode())).open("rb") as file:
        shared = subprocess.run([*COMMAND, "-", "--jobs", "2"], stdin=file, capture_output=True).stdout
        file.seek(0)
        alone = subprocess.run([*COMMAND, "-", "--jobs", "1"], stdin=file, capture_output=True).stdout
    assert alone == shared and b"convolution" in alone


def test_a_log_that_is_still_being_written(saved):
    path = saved(legacy() + legacy()[:-50])
    assert (len(cudnnaudit.parse(path)), len(cudnnaudit.parse(path).damage)) == (1, 1)
    path.write_text(legacy() * 2)
    assert (len(cudnnaudit.parse(path)), cudnnaudit.parse(path).damage) == (2, [])


def test_ctrl_c_ends_quietly():
    process = subprocess.Popen([*COMMAND, "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdin.write(FILLER.encode())  # More than a pipe holds, so the command is reading by now.
    process.send_signal(signal.SIGINT)
    assert (process.communicate(), process.returncode) == ((b"", b""), 130)


def test_skimming_keeps_line_numbers():
    text = (FILLER + CLEAN) * 3
    headers = [n for n, line in enumerate(text.split("\n"), 1) if re.search(r"function cudnnConvolution\w+\(", line)]
    assert [call.line for call in parse(text).convolutions() if call.algo] == headers


@pytest.mark.parametrize("repeats", [1, 40])
def test_ranks_interleaved_line_by_line(repeats):
    ranks = [legacy(w=(8 * (rank + 1), 64, 3, 3), process=rank) * (rank + 1) * repeats for rank in range(3)]
    lines = [[f"[default{rank}]:{line}\n" for line in text.splitlines()] for rank, text in enumerate(ranks)]
    mixed = "".join(line for turn in zip_longest(*lines, fillvalue="") for line in turn)
    assert [(op.w.dims[0], op.calls // repeats) for op in check(mixed).operations] == [(8, 1), (16, 2), (24, 3)]
    numbers = [call.line for call in parse(mixed)]
    assert numbers == sorted(numbers)


@given(st.integers(0, len(CLEAN)), st.integers(0, len(CLEAN)))
def test_a_cut_at_either_end_invents_nothing(one, other):
    start, end = sorted((one, other))
    whole = contents(parse(CLEAN))
    kept = contents(parse(record("cudnnStart") + CLEAN[start:end]))[1:]
    assert all(call in whole for call in kept)
    assert len(kept) >= len(re.findall(r"[IWE]! CuDNN.*?StreamId=[^\n]*\.(?:\n|$)", CLEAN[start:end], re.S))


@pytest.mark.parametrize("padding", ["", FILLER], ids=["small", "large"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("val=[8,64,28,28];", "val=[8,64,2"),
        ("val=[8,64,28,28];", "val=[8,64,2step 5 done\n8,28];"),
        ("val=1;", "val=1"),
        ("i!         dimA", "        dimA"),
        ("Forward() called:", "For"),
        ("I! CuDNN (v7605) function cudnnConvolutionForward() called:", ""),
        ("i! Process=7; Thread=7; GPU=0; Handle=0x10; StreamId=(nil) (defaultStream).", ""),
        ("2026-01-02", "2026-13-02"),
        ("i! Time", "e! Time?"),
    ],
)
def test_damage_costs_one_record(old, new, padding):
    before = padding + legacy(w=(8, 64, 3, 3))
    report = check(before + legacy().replace(old, new, 1) + legacy(w=(16, 64, 3, 3)) + padding)
    assert [op.w.dims[0] for op in report.operations] == [8, 16]
    (damage,) = report.inputs[0].damage
    assert damage.line - before.count("\n") in (2, 3)


def test_processes_that_overwrote_each_other():
    report = cudnnaudit.check(SAMPLES / "no-gpu/8.9.7-procs.log.xz")
    assert report.inputs[0].damaged > 0
    assert "%i" in report.notes[0]


@pytest.mark.parametrize("form", ["gzip", "xz"])
def test_a_cut_archive_gives_what_it_holds(form):
    data = FORMS[form]("".join(legacy(us=n * 7919) for n in range(2000)))
    log = parse(data[: len(data) // 2])
    assert 100 < len(log) < 2000
    assert "cut short" in log.damage[-1].reason


def test_a_pipe_can_be_read_twice():
    read_end, write_end = os.pipe()

    def feed():
        with open(write_end, "wb") as pipe:
            pipe.write(gzip.compress(CLEAN.encode()))

    threading.Thread(target=feed).start()
    with open(read_end, "rb") as pipe:
        log = cudnnaudit.parse(pipe)
    assert list(log) == list(log) == list(parse(CLEAN))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("read", [parse, check])
def test_utf16_without_a_bom_is_refused_by_name(read, encoding):
    with pytest.raises(cudnnaudit.InputError, match="UTF-16 text without a byte order mark"):
        read(("█ 50%\n" + CLEAN).encode(encoding))


def test_a_text_file_object_is_refused():
    with pytest.raises(cudnnaudit.InputError, match="'rb'"):
        cudnnaudit.parse(io.StringIO(CLEAN))


def test_an_unknown_descriptor_without_indentation_is_not_guessed_at():
    text = record("cudnnNew", ["desc: type=cudnnNew_t:", "a: type=int; val=1;", "b: type=int; val=2;"])
    assert list(parse(text.replace("\n", "\n> "))[0].fields) == ["desc", "a", "b"]
    log = parse(FORMS["indentation lost"](text))
    assert (len(log), "indentation is lost" in log.damage[0].reason) == (0, True)


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: legacy() + "x" * (18 << 20), "line is over"),
        (lambda: record("f", ["a: type=int; val=1;"] * 100_001), "record at line 2"),
        (lambda: record("f", [" " * 4 * depth + "a: type=t:" for depth in range(100)]), "nests deeper"),
        (lambda: gzip.compress(b"\n" * (70 << 20)), "compression bomb"),
        (lambda: '{"traceEvents": [{"ph": "X", "args": ' + "[" * 10**6 + "]" * 10**6 + "}]}", "nests deeper"),
    ],
)
def test_limits_are_refused_by_name(make, limit):
    with pytest.raises(cudnnaudit.InputError, match=limit):
        check(make())
