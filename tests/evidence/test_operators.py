"""Convolutions recovered from a trace alone."""

import pytest

from tests.trace_writer import (
    DEPTHWISE,
    DGRAD,
    GEMM,
    IM2COL,
    PLAIN,
    RELU,
    TENSOR,
    TO_NHWC,
    WGRAD,
    backward,
    forward,
    trace,
)
from tests.writer import SAMPLES, check, graph

X, W = (8, 64, 28, 28), (64, 64, 3, 3)

SHAPES = {
    "strided": (forward(TENSOR, stride=2), ("conv_fwd", X, W, (8, 64, 14, 14))),
    "1-D": (
        forward(TENSOR, x=(8, 64, 50), w=(32, 64, 5)),
        ("conv_fwd", (8, 64, 1, 50), (32, 64, 1, 5), (8, 32, 1, 50)),
    ),
    "3-D": (
        forward(TENSOR, x=(1, 8, 4, 6, 6), w=(16, 8, 3, 3, 3)),
        ("conv_fwd", (1, 8, 4, 6, 6), (16, 8, 3, 3, 3), (1, 16, 4, 6, 6)),
    ),
    "transposed": (
        forward(DGRAD, w=(64, 16, 3, 3), stride=2, transposed=True, groups=2),
        ("conv_bwd_data", (8, 32, 55, 55), (64, 16, 3, 3), X),
    ),
    "only the weights' gradient": (backward(GEMM, mask=(False, True)), ("conv_bwd_filter", X, W, X)),
    "only the input's gradient": (backward(GEMM, mask=(True, False)), ("conv_bwd_data", X, W, X)),
}


@pytest.mark.parametrize("case", SHAPES)
def test_shapes(case):
    events, expected = SHAPES[case]
    assert [(op.kind, op.x.dims, op.w.dims, op.y.dims) for op in check(trace(events)).operations] == [expected]


def test_repeated_calls_are_one_operation_without_the_frameworks_bias():
    (op,) = check(trace(forward(TENSOR, RELU), forward(TENSOR, RELU, us=1000))).operations
    assert (op.calls, op.kernels, op.gpu_time_us, op.first_line) == (2, (TENSOR,), 200, None)


@pytest.mark.parametrize(
    ("kernels", "for_input"), [((TO_NHWC, DGRAD, TO_NHWC, WGRAD), 2), ((GEMM, WGRAD), 1), ((DGRAD, GEMM), 1)]
)
def test_one_backward_operator_is_split_into_its_gradients(kernels, for_input):
    assert [(op.kind, op.kernels) for op in check(trace(backward(*kernels))).operations] == [
        ("conv_bwd_data", kernels[:for_input]),
        ("conv_bwd_filter", kernels[for_input:]),
    ]


def test_without_shapes_the_kernel_gives_the_type():
    report = check(trace(forward(PLAIN, shapes=False)))
    assert [(op.dtype, op.w, op.tensor_cores) for op in report.operations] == [("float16", None, "no")]
    assert "record_shapes=True" in report.notes[0]


def test_a_call_that_tries_kernels_out_is_a_trial():
    report = check(trace(forward(PLAIN, TENSOR, benchmark=True), forward(TENSOR, us=1000, benchmark=True)))
    assert [(op.trial, op.tuned) for op in report.operations] == [(True, False), (False, True)]


def test_what_went_round_cudnn_stands_beside_the_log():
    native = forward(IM2COL, GEMM, us=1000, inner="aten::thnn_conv2d"), forward(DEPTHWISE, w=(64, 1, 3, 3), us=2000)
    report = check(graph(), trace(forward(TENSOR), *native))
    assert [op.plan.api for op in report.operations] == ["graph", "framework", "framework"]


@pytest.mark.parametrize("name", ["fp16", "fp16-nhwc", "fp16-transposed", "fp16-legacy-autotune", "fp32-notf32"])
def test_a_real_trace_alone_tells_what_it_tells_with_its_log(name):
    def facts(*endings):
        report = check(*(SAMPLES / f"h100/net-{name}.{ending}.xz" for ending in endings))
        return {
            (op.kind, op.dtype, op.x.dims, op.w.dims, op.y.dims, op.problem.stride, op.problem.padding): (
                op.tensor_cores,
                set(op.kernels),
                round(op.gpu_time_us),
            )
            for op in report.convolutions
        }

    alone = facts("trace.json")
    assert len(alone) >= 5 and alone == facts("log", "trace.json")
