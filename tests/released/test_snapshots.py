"""Whole reports, in each format. After an intended change: `pytest tests/released --snapshot-update`."""

import os
import re

import pytest
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from tests import trtexec_writer as trt
from tests.writer import DEFAULT, SAMPLES, graph, legacy, traceback

EVERY_FORMAT = ("text", "verbose", "json", "markdown", "csv", "html")
PROSE = ("text", "markdown")

COMMANDS = {
    "legacy": ("check legacy-fp16.log", EVERY_FORMAT),
    "paired": ("check h100/net-fp16.log.xz h100/net-fp16.trace.json.xz", EVERY_FORMAT),
    "rnn-and-attention": ("check h200/mixed-fp16.log.xz h200/mixed-fp16.trace.json.xz", ("verbose", "json", "csv")),
    "tf32-off": ("check h100/net-fp32-notf32.log.xz h100/net-fp32-notf32.trace.json.xz", PROSE),
    "tf32-overridden": ("check h100/net-fp32-override.log.xz", PROSE),
    "autotuned": ("check h100/net-fp16-legacy-autotune.log.xz h100/net-fp16-legacy-autotune.trace.json.xz", PROSE),
    "math-types": ("check h200/math-a.log.xz", PROSE),
    "resnet50": ("check h200/resnet50-fp16-train.trace.json.xz", PROSE),
    "without-cudnn": ("check compare/shufflenet-no-cudnn.trace.json.xz", PROSE),
    "cuda-graph": ("check h200/resnet18-fp16-b8-cudagraph.trace.json.xz", PROSE),
    "table": ("check h200/shufflenet_v2_x0_5-fp16-b8.table.txt.xz", EVERY_FORMAT),
    "counters": ("check h200/ncu-three-convs.csv.xz", PROSE),
    "errors": ("check no-gpu/9.29.0-errors.log.xz no-gpu/8.9.7-procs.log.xz", (*PROSE, "json")),
    "t4": ("check no-gpu/7.6.5-conv.log.xz --gpu t4", PROSE),
    "unreadable": ("check legacy-fp16.log compare/config.txt README.md", PROSE),
    "engine": ("check engine-8", EVERY_FORMAT),
    "ops": ("ops h200/mixed-fp16.log.xz h200/mixed-fp16.trace.json.xz", ("text", "csv")),
    "kernel": ("kernel volta_fp16_s884gemm_fp16_128x128_ldg8_f2f_nn unheard_of", ("text", "json")),
    "diff": ("diff h100/net-fp16.trace.json.xz h100/net-fp16-nhwc.trace.json.xz", EVERY_FORMAT),
    "diff-logs": ("diff h100/net-fp16.log.xz h100/net-fp32-notf32.log.xz", (*PROSE, "json")),
    "diff-cpu": ("diff compare/samplers.trace.json.xz compare/samplers-valgrind.trace.json.xz", PROSE),
    "scaling": ("scaling engine-8 engine-16 engine-32", EVERY_FORMAT),
    "reproduce": ("reproduce replayed.log", EVERY_FORMAT),
}


class TextFile(SingleFileSnapshotExtension):
    _write_mode = WriteMode.TEXT
    file_extension = _file_extension = "txt"


@pytest.fixture
def folder(tmp_path, saved, monkeypatch):
    """The samples, and inputs of the kinds that no sample has, under short relative paths."""
    for sample in SAMPLES.iterdir():
        os.symlink(sample, tmp_path / sample.name)
    for batch, tactic, ms in ((8, trt.HMMA, 0.2), (16, trt.HMMA, 0.3), (32, trt.FFMA, 1.5)):
        form = trt.HALF if tactic == trt.HMMA else trt.FLOAT
        fallen = trt.conv("fallen", trt.FFMA, trt.FLOAT, batch=batch, k=32)
        layers = trt.other("copy", ms=0.08), trt.conv("bulk", tactic, form, ms, batch=batch), fallen
        saved(trt.layer_info(*layers), f"engine-{batch}/layers.json")
        saved(trt.profile(*layers), f"engine-{batch}/profile.json")
    plain_fp32 = graph(x=(8, 30, 9, 9), w=(64, 30, 3, 3), dtype="FLOAT", tensor_core=False, nhwc=False)
    saved(legacy(math=DEFAULT, nhwc=False) * 3 + plain_fp32 + traceback("cudnnCreate", "no driver"), "replayed.log")
    monkeypatch.chdir(tmp_path)


def comparable(text):
    """Without the page's fixed assets, and without the last digits of floats, which differ between Pythons."""
    text = re.sub(r"(?s)<(style|script)>.*?</\1>|sha256-[^']+", "", text)
    return re.sub(r"\d+\.\d{9,}(?:e-?\d+)?", lambda number: f"{float(number[0]):.8g}", text)


@pytest.mark.parametrize("case", [f"{name}.{form}" for name, (_, forms) in COMMANDS.items() for form in forms])
def test_report(case, cli, folder, worker, snapshot):
    name, form = case.split(".")
    options = ["--verbose"] if form == "verbose" else ["--format", form]
    result = cli(*COMMANDS[name][0].split(), *options)
    shown = f"{comparable(result.stdout)}\n--- exit {result.exit_code}\n{result.stderr}"
    assert shown == snapshot.use_extension(TextFile)
