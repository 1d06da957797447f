"""Each remedy's words and code, and its test of whether it is in use already."""

import pytest

from cudnnaudit.remedies import REMEDIES
from cudnnaudit.rules import RULES
from tests.trace_writer import PLAIN_FP32, TENSOR, forward, trace
from tests.trtexec_writer import FFMA, FLOAT, conv, layer_info
from tests.writer import DEFAULT, FMA, SAMPLES, check, graph, legacy, tuning

TUNED = tuning((1, True), [(2, True), (3, False)])
CASES = {
    "tensor-op-math": (legacy(), legacy(math=DEFAULT)),
    "tf32": (trace(forward(PLAIN_FP32, dtype="float")), trace(forward(PLAIN_FP32, dtype="float", allow_tf32=False))),
    "mixed-precision": (graph(), graph(dtype="FLOAT")),
    "align-pointers": (graph(), graph(address=0x7F02)),
    "channels-last": (graph(), graph(nhwc=False)),
    "pad": (graph(), graph(w=(30, 64, 3, 3))),
    "autotune": (TUNED, graph()),
    "fixed-shapes": (graph(), TUNED),
    "enable-cudnn": (trace(forward(TENSOR)), trace(forward(TENSOR, inner="aten::slow_conv2d"))),
    "upgrade-cudnn": (graph(), legacy()),
}


@pytest.mark.parametrize("name", CASES)
def test_a_remedy_knows_whether_it_is_in_use(name):
    assert [REMEDIES[name].is_in_use(check(text).convolutions[0]) for text in CASES[name]] == [True, False]


@pytest.mark.parametrize(
    ("name", "text", "code"),
    [
        ("tf32", trace(forward(PLAIN_FP32, dtype="float")), "torch.backends.cudnn.allow_tf32 = True"),
        ("tf32", legacy(math=FMA), "PyTorch: torch.backends.cudnn.allow_tf32 = True; C API: CUDNN_DEFAULT_MATH"),
        ("mixed-precision", layer_info(conv("plain", FFMA, FLOAT)), "--fp16"),
    ],
)
def test_code_fits_the_framework(name, text, code):
    assert REMEDIES[name].how(check(text).convolutions) == code


def test_findings_point_to_registered_remedies():
    report = check(SAMPLES / "legacy-fp16.log")
    remedies = {finding.rule: finding.remedies for finding in report.findings}
    assert (remedies["default-math"], remedies["layout-transposes"]) == (("tensor-op-math",), ("channels-last",))
    assert set(remedies) <= set(RULES) and {name for names in remedies.values() for name in names} <= set(REMEDIES)
