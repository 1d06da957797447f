"""The rules with a profile, as data: the inputs, and every finding of one rule with words that it must hold."""

import pytest

from tests.trace_writer import (
    DEPTHWISE,
    FALLBACK,
    GEMM,
    IM2COL,
    NORM,
    PLAIN,
    PLAIN_FP32,
    RELU,
    TENSOR,
    TO_NHWC,
    backward,
    forward,
    launch,
    summary,
    trace,
)
from tests.writer import DEFAULT, SAMPLES, check, graph, legacy

STEM = {"x": (8, 3, 224, 224), "w": (64, 3, 7, 7)}
OTHER = {"x": (8, 32, 14, 14), "w": (32, 32, 3, 3), "us": 1000}
NATIVE = {"inner": "aten::slow_conv_dilated2d"}
HEALTHY = forward(TENSOR, **OTHER)
NO_TF32 = forward(PLAIN_FP32, dtype="float", allow_tf32=False)
NO_TF32_BACKWARD = backward(PLAIN_FP32, dtype="float", mask=(True, False), us=1000)

CASES = {
    "non-tensor-kernel": {
        "permitted": ([legacy(), trace(launch(PLAIN))], ["error permitted benchmark"]),
        "a trace alone": ([trace(forward(PLAIN))], ["error FP16 -permitted"]),
        "odd channels": ([trace(forward(PLAIN, x=(8, 30, 9, 9), w=(64, 30, 3, 3)))], ["error multiple"]),
        "minor": ([trace(forward(PLAIN, dur=0.5), HEALTHY)], ["note"]),
        "won autotuning": ([trace(forward(PLAIN, benchmark=True))], ["note won"]),
        "a summary": ([summary((TENSOR, 90), (PLAIN, 10))], ["error record_shapes"]),
        "perhaps a first layer": ([summary((TENSOR, 90), (FALLBACK, 10))], ["note first"]),
        "too much for a first layer": ([summary((TENSOR, 50), (FALLBACK, 50))], ["error"]),
        "on Tensor Cores": ([legacy(), trace(launch(TENSOR))], []),
        "the math type explains it": ([legacy(math=DEFAULT), trace(launch(PLAIN))], []),
        "the engine explains it": ([graph(tensor_core=False), trace(launch(PLAIN))], []),
        "a stem": ([trace(forward(PLAIN, **STEM))], []),
        "FP32": ([summary((PLAIN_FP32, 10))], []),
        "no Tensor Cores": ([trace(forward(PLAIN), gpu=("NVIDIA GeForce GTX 1650", 7, 5))], []),
    },
    "bypassed-cudnn": {
        "switched off": ([trace(forward(IM2COL, GEMM, **NATIVE))], ["warning cudnn.enabled"]),
        "one layer": ([trace(forward(IM2COL, GEMM, **NATIVE), HEALTHY)], ["warning enabled=False"]),
        "BF16 and the legacy API": (
            [legacy(**OTHER), trace(forward(IM2COL, GEMM, **NATIVE, dtype="c10::BFloat16"), HEALTHY)],
            ["warning BF16 TORCH_CUDNN_V8_API_DISABLED"],
        ),
        "3-D": ([trace(forward(GEMM, x=(1, 8, 4, 6, 6), w=(8, 8, 3, 3, 3), **NATIVE))], ["warning 9.15"]),
        "a stem": ([trace(forward(IM2COL, GEMM, **NATIVE, **STEM))], ["note"]),
        "depthwise by design": ([trace(forward(DEPTHWISE, w=(64, 1, 3, 3)))], []),
        "depthwise without shapes": ([trace(forward(DEPTHWISE, shapes=False))], []),
        "cuDNN called cuBLAS": ([trace(forward(GEMM))], []),
    },
    "slow-convolution": {
        "a large filter": ([trace(forward(PLAIN, w=(64, 1, 51, 51)), HEALTHY)], ["warning 50% separable"]),
        "a stem": ([trace(forward(FALLBACK, **STEM), HEALTHY)], ["warning pad"]),
        "under a tenth": ([trace(forward(FALLBACK, **STEM, dur=11), HEALTHY)], []),
        "on Tensor Cores": ([trace(HEALTHY)], []),
        "without shapes": ([trace(forward(PLAIN, shapes=False))], []),
        "without times": ([graph(tensor_core=False)], []),
    },
    "time-elsewhere": {
        "normalisation": (
            [trace(HEALTHY, launch(NORM, 10, 250), launch(RELU, 20, 50))],
            ["note 25% normalisation fold"],
        ),
        "products lead": ([summary((GEMM, 90), (RELU, 10))], []),
        "convolutions lead": ([trace(HEALTHY, launch(NORM, 10, 90))], []),
        "a product outside any convolution": ([trace(HEALTHY, launch(GEMM, 10, 300))], []),
        "a product that may be 1×1": ([summary((TENSOR, 25), (GEMM, 75))], []),
        "strange kernels": ([summary((TENSOR, 10), ("mine", 90))], []),
        "a fragment": ([summary((NORM, 60), (TENSOR, 40)).splitlines()[0]], []),
    },
    "layout-transposes": {
        "measured": ([graph(nhwc=False), trace(forward(TO_NHWC, TENSOR, nhwc=False))], ["warning 50% channels_last"]),
        "cheap": ([trace(forward(TO_NHWC, TENSOR, nhwc=False), launch(NORM, 500, 9800))], ["note 1.0%"]),
        "a summary": ([summary((TENSOR, 84), (TO_NHWC, 16))], ["warning 16%"]),
        "none was launched": ([graph(nhwc=False), trace(launch(TENSOR))], []),
        "for a plain kernel": ([summary((PLAIN, 84), (TO_NHWC, 16))], []),
    },
    "fp32-convolution": {
        "the switch holds for the backward pass": ([trace(NO_TF32, NO_TF32_BACKWARD)], ["warning convolutions shows"]),
        "the switch explains the log": ([graph(dtype="FLOAT", tensor_core=False), trace(NO_TF32)], ["warning shows"]),
        "one of two processes has it off": (
            [
                graph(dtype="FLOAT", engine=2, process=8) + graph(**OTHER, dtype="FLOAT", tensor_core=False, process=8),
                graph(dtype="FLOAT", tensor_core=False) + graph(**OTHER, dtype="FLOAT", tensor_core=False),
                trace(NO_TF32, forward(PLAIN_FP32, **OTHER, dtype="float", allow_tf32=False)),
            ],
            ["warning convolutions shows"],
        ),
        "a summary": ([summary((PLAIN_FP32, 10))], ["warning probably"]),
        "passed over": ([trace(forward(PLAIN_FP32, dtype="float"))], ["note preferred"]),
    },
}


@pytest.mark.parametrize(("rule", "case"), [(rule, case) for rule in CASES for case in CASES[rule]])
def test_findings(rule, case):
    inputs, expected = CASES[rule][case]
    findings = check(*inputs, select=rule).findings
    assert [finding.severity for finding in findings] == [words.split()[0] for words in expected]
    for finding, words in zip(findings, expected, strict=True):
        text = f"{finding.message} {finding.why} {finding.fix}"
        for word in words.split()[1:]:
            assert word[1:] not in text if word.startswith("-") else word in text


def test_findings_are_ranked_by_time_and_not_by_flops():
    log = graph(tensor_core=False) + graph(**OTHER)
    report = check(log, trace(launch(PLAIN, 10, 10), launch(PLAIN, 1010, 90)), ignore="slow-convolution")
    assert [(f.rule, f.share) for f in report.findings] == [("non-tensor-kernel", 0.9), ("non-tensor-engine", 0.1)]


def test_a_finding_names_only_the_plain_kernel():
    (finding,) = check(summary((TENSOR, 90), (PLAIN, 10))).findings
    assert (finding.kernels, finding.operations) == ((PLAIN,), ())


@pytest.mark.parametrize(
    ("names", "rules"),
    [
        ("h100/net-fp16.log h100/net-fp16.trace.json", ["layout-transposes"]),
        ("h100/net-fp16-nhwc-autotune.trace.json", []),
        ("h200/shufflenet_v2_x0_5-fp16-b8.table.txt", ["time-elsewhere", "non-tensor-kernel"]),
    ],
)
def test_real_runs(names, rules):
    assert [f.rule for f in check(*(SAMPLES / f"{name}.xz" for name in names.split())).findings] == rules
