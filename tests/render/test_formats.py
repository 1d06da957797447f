import csv
import io
import json
import os

import pytest
from markdown_it import MarkdownIt

import cudnnaudit
from tests import trtexec_writer as trt
from tests.writer import DEFAULT, SAMPLES, check, graph, legacy, stream, traceback

HOSTILE = "=cmd|' /c' <b>[x](http://a.example) ![y](z) `c` **d** _e_ @someone &amp; \x1b[31m\n# f"


def results():
    """Each with the hostile text as a layer's name."""
    engines = [trt.engine(trt.conv("bulk", ms=9), trt.conv(HOSTILE, trt.FFMA, trt.FLOAT, ms)) for ms in (1, 90)]
    before, after = ([stream(text) for text in engine] for engine in engines)
    return check(*engines[0]), cudnnaudit.diff(before, after)


@pytest.mark.parametrize("result", results(), ids=["check", "diff"])
def test_text_from_an_input_stays_text(result):
    tokens = MarkdownIt("commonmark").enable("table").parse(result.to_markdown(folded=False))
    lines = [token.children for token in tokens if token.type == "inline" and "cmd" in token.content]
    assert lines and all({child.type for child in children} == {"text"} for children in lines)
    shown = "".join(child.content for child in lines[-1])
    assert "@someone" not in shown and HOSTILE.partition("\x1b")[0] in shown.replace("\u2060", "")
    cells = [cell for row in csv.reader(io.StringIO(result.to_csv())) for cell in row if "cmd" in cell]
    assert cells and all(cell.startswith("'=") for cell in cells)
    assert not any("\x1b" in text for text in (str(result), result.to_html(), result.to_markdown(), result.to_csv()))


def test_csv_has_each_operation_and_each_finding():
    report = check(legacy(math=DEFAULT) + legacy(w=(8, 64, 3, 3)) + traceback("cudnnCreate", "no"))
    rows = [(row["rule"], row["w"]) for row in csv.DictReader(io.StringIO(report.to_csv()))]
    assert rows == [("default-math", "64x64x3x3"), ("", "8x64x3x3"), ("cudnn-error", "")]


@pytest.mark.parametrize(
    ("suffix", "start"), [("html", "<!DOCTYPE"), ("md", "## cudnnaudit"), ("json", "{"), ("csv", "")]
)
@pytest.mark.parametrize("command", ["check", "diff", "scaling"])
def test_every_command_writes_every_format(cli, saved, tmp_path, command, suffix, start):
    small, large = (saved(trt.profile(trt.conv("a", ms=ms)), f"{ms}.json") for ms in (1, 5))
    arguments = {
        "check": [SAMPLES / "legacy-fp16.log"],
        "diff": [small, large],
        "scaling": [f"1={small}", f"2={large}"],
    }
    result = cli(command, *arguments[command], "--output", tmp_path / f"out.{suffix}")
    text = (tmp_path / f"out.{suffix}").read_text("utf-8")
    assert (result.exit_code, result.stdout) == (1, "") and text.startswith(start) and len(text.splitlines()) > 1


def test_a_failed_write_leaves_the_old_file(cli, saved, monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    old = saved("old", "out/report.html")
    monkeypatch.setattr(os, "replace", refuse)
    result = cli("check", SAMPLES / "legacy-fp16.log", "--output", old)
    assert (result.exit_code, old.read_text(), os.listdir(old.parent)) == (2, "old", ["report.html"])
    assert "no space left" in result.stderr


def test_a_stored_report_keeps_its_keys_and_their_values(monkeypatch):
    def holds(old, new):
        if isinstance(old, dict):
            return all(key in new and holds(value, new[key]) for key, value in old.items())
        if isinstance(old, list):
            return len(old) == len(new) and all(map(holds, old, new))
        return old == new or (isinstance(old, str) and " " in old)  # Sentences may be reworded.

    monkeypatch.chdir(SAMPLES)
    stored = json.loads((SAMPLES.parent / "tests/stored/report-v1.json").read_text("utf-8"))
    assert holds(stored, cudnnaudit.check("legacy-fp16.log").to_dict())


@pytest.mark.parametrize(
    ("log", "headline"),
    [
        (graph(), "100% of the convolutions' FLOPs ran on Tensor Cores"),
        (legacy(), "100% of the convolutions' FLOPs likely ran on Tensor Cores"),
        (legacy(math=DEFAULT), "100% of the convolutions' FLOPs ran without Tensor Cores"),
        (graph(status="NOT_SUPPORTED"), "The input cannot tell whether the convolutions ran on Tensor Cores"),
        (traceback("cudnnCreate", "no"), "The input shows no operation"),
    ],
    ids=["yes", "likely", "no", "unknown", "only an error"],
)
def test_the_headline_claims_only_what_is_known(log, headline):
    assert check(log).to_markdown().startswith(f"## cudnnaudit check: {headline}\n")


def test_a_page_is_green_only_if_the_input_tells():
    pages = (check(graph(status=status)).to_html() for status in ("SUCCESS", "NOT_SUPPORTED"))
    assert ['<header class="yes">' in page for page in pages] == [True, False]


def test_an_unreadable_input_stands_beside_the_count_of_findings(tmp_path):
    report = check(graph(), tmp_path / "absent.log")
    for text in (str(report), report.to_markdown(), report.to_html()):
        assert "1 input could not be read. No findings." in text


def test_ops_takes_its_format_from_the_suffix(cli, tmp_path):
    cli("ops", SAMPLES / "legacy-fp16.log", "-o", tmp_path / "ops.csv")
    assert (tmp_path / "ops.csv").read_text("utf-8").startswith("id,")
