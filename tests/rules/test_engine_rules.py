"""TensorRT's rules: the files of an engine, and every finding with words that it must hold."""

import pytest

from tests.trtexec_writer import (
    FFMA,
    FLOAT,
    HMMA,
    IDP,
    IMMA,
    INT8,
    built,
    console,
    conv,
    engine,
    layer_info,
    other,
    reformat_timed,
    timed,
    times,
)  # fmt: skip
from tests.writer import check

BULK = conv("bulk", ms=2)
FALLEN = conv("fallen", FFMA, FLOAT)
FP32_ID, INT8_ID = 1 << 40, 1 << 41


def build(reformat_ms, chosen="Float", **options):
    reformats = (*reformat_timed("Float", "Int8", reformat_ms), *reformat_timed("Int8", "Float", reformat_ms))
    tactics = (*timed("a", "Float", FP32_ID, FFMA, 0.24), *timed("a", "Int8", INT8_ID, IMMA, 0.04))
    layer = built("a", chosen, FP32_ID if chosen == "Float" else INT8_ID)
    return [console(*reformats, *tactics, *layer, **{"precision": "FP32+INT8", **options})]


CASES = {
    "healthy": (engine(BULK, conv("b", IMMA, INT8), conv("unnamed", None), other("r")), []),
    "FP32 in FP16": (engine(BULK, FALLEN), ["warning precision-fallback FP32 layerPrecisions"]),
    "FP32 in INT8": (engine(conv("b", IMMA, INT8, 2), FALLEN), ["warning precision-fallback --fp16"]),
    "plain tactic": (engine(BULK, conv("b", IDP, INT8)), ["warning precision-fallback tactic"]),
    "first layer": (engine(BULK, conv("b", IDP, INT8, c=3)), ["note precision-fallback"]),
    "vector product": (engine(BULK, conv("fc", IDP, INT8, size=1, batch=1)), ["note precision-fallback"]),
    "costly first layer": (
        engine(BULK, conv("b", IDP, INT8, 1, c=3)),
        ["warning slow-convolution unquantised", "note precision-fallback"],
    ),
    "FP32 engine": ([layer_info(FALLEN)], ["note fp32-convolution --fp16"]),
    "FP16 was asked for": ([layer_info(FALLEN), console(precision="FP32+FP16")], ["warning precision-fallback"]),
    "loaded engine": (
        [layer_info(FALLEN), console(precision="FP32+FP16", command="trtexec --loadEngine=a --fp16")],
        ["note fp32-convolution"],
    ),
    "no Tensor Cores": ([*engine(BULK, FALLEN), console(gpu=("GTX 1070", "6.1"))], ["note no-tensor-cores"]),
    "unfused Q/DQ": (engine(BULK, other("q", ms=1, Origin="QDQ"), conv("b")), ["warning reformat-overhead 32% fuse"]),
    "input reformat": (engine(other("in", ms=0.15), BULK), ["note reformat-overhead inputIOFormats"]),
    "padded INT8": (engine(conv("b", IMMA, INT8, c=16)), ["warning channel-alignment 50%"]),
    "steady": ([times(1, 1.02, 0.99)], []),
    "unsteady inferences": ([times(1, 1, 1, 3)], ["warning unstable-timing 3.00"]),
    "unsteady layer": (engine(BULK, conv("jumpy", ms=0.24, median=0.01)), ["warning unstable-timing jumpy"]),
    "slower tactic": (build(0.01), ["warning precision-fallback", "warning slower-tactic 240 40.0 20.0"]),
    "slower for its reformats": (build(0.2), ["warning precision-fallback", "note slower-tactic 400 explain"]),
    "fastest tactic": (build(0.01, "Int8"), []),
    "small ids name nothing": ([console(*timed("x", "Half", 1, HMMA, 1), *built("a", "Half", 1))], []),
}


@pytest.mark.parametrize("case", CASES)
def test_findings(case):
    files, expected = CASES[case]
    findings = check(*files).findings
    assert [[f.severity, f.rule] for f in findings] == [words.split()[:2] for words in expected]
    for finding, words in zip(findings, expected, strict=True):
        assert all(word in f"{finding.message} {finding.why} {finding.fix}" for word in words.split()[2:])
