"""Prints calls as cuDNN does, for tests that need a log which no sample has."""

import io
from datetime import datetime, timedelta
from math import prod
from pathlib import Path

import cudnnaudit

SAMPLES = Path(__file__).parent.parent / "sample_logs"
START = datetime(2026, 1, 2, 3, 4, 5)

DEFAULT, TENSOR_OP, FMA = "CUDNN_DEFAULT_MATH", "CUDNN_TENSOR_OP_MATH", "CUDNN_FMA_MATH"
CONVERT = "CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION"


def record(function, lines=(), *, version=91900, level="I", process=7, thread=7, us=0):
    mark = level.lower()
    stamp = (START + timedelta(microseconds=us)).isoformat(timespec="microseconds")
    return "".join(
        [
            f"\n{level}! CuDNN (v{version}) function {function}() called:\n",
            *(f"{mark}!     {line}\n" for line in lines),
            f"{mark}! Time: {stamp} (0d+0h+0m+0s since start)\n",
            f"{mark}! Process={process}; Thread={thread}; GPU=0; Handle=0x10; StreamId=(nil) (defaultStream).\n\n",
        ]
    )


def group(key, type_name, *members):
    lines = [line for member in members for line in ([member] if isinstance(member, str) else member)]
    return [f"{key}: type={type_name}:", *(f"    {line}" for line in lines)]


def ints(key, values):
    return f"{key}: type=int; val=[{','.join(map(str, values))}];"


def enum(key, name):
    return f"{key}: type=cudnnEnum_t; val={name} (1);"


def strides(dims, nhwc):
    if not nhwc:
        return [prod(dims[axis + 1 :]) for axis in range(len(dims))]
    return [prod(dims[1:]), 1, *(dims[1] * prod(dims[axis + 1 :]) for axis in range(2, len(dims)))]


def geometry(x, w, stride, dilation, pad):
    rank = len(x) - 2
    padding = [size // 2 for size in w[2:]] if pad is None else [pad] * rank
    sizes = [(n + 2 * p - dilation * (r - 1) - 1) // stride + 1 for n, r, p in zip(x[2:], w[2:], padding, strict=True)]
    return [x[0], w[0], *sizes], padding, [stride] * rank, [dilation] * rank


KEYS = {"Forward": "x w y", "BackwardData": "dx w dy", "BackwardFilter": "x dw dy"}
ALGOS = {"Forward": "FWD_ALGO_IMPLICIT_PRECOMP_GEMM", "BackwardData": "BWD_DATA_ALGO_1"}


def legacy(
    x=(8, 64, 28, 28), w=(64, 64, 3, 3), *, dtype="HALF", math=TENSOR_OP, algo=None, nhwc=True, kind="Forward",
    stride=1, dilation=1, pad=None, workspace=1 << 30, address=0x7F00, function=None, version=7605, **where,
):  # fmt: skip
    y, padding, steps, gaps = geometry(x, w, stride, dilation, pad)
    data = enum("dataType", f"CUDNN_DATA_{dtype}")
    x_key, w_key, y_key = KEYS[kind].split()

    def tensor(key, dims):
        return group(
            f"{key}Desc", "cudnnTensorDescriptor_t", data, ints("dimA", dims), ints("strideA", strides(dims, nhwc))
        )

    layout = enum("format", "CUDNN_TENSOR_NHWC" if nhwc else "CUDNN_TENSOR_NCHW")
    convolution = [enum("dataType", "CUDNN_DATA_FLOAT"), enum("mathType", math), ints("padA", padding)]
    convolution += [ints("strideA", steps), ints("dilationA", gaps), f"groupCount: type=int; val={x[1] // w[1]};"]
    lines = [
        *tensor(x_key, x),
        f"{x_key}Data: location=dev; addr={address:#x};",
        *group(f"{w_key}Desc", "cudnnFilterDescriptor_t", data, ints("dimA", w), layout),
        *group("convDesc", "cudnnConvolutionDescriptor_t", convolution),
        enum("algo", "CUDNN_CONVOLUTION_" + (algo or ALGOS.get(kind, "BWD_FILTER_ALGO_1"))),
        f"workSpaceSizeInBytes: type=size_t; val={workspace};",
        *tensor(y_key, y),
    ]
    return record(function or f"cudnnConvolution{kind}", lines, version=version, **where)


def set_math(*math_types, version=7605, **where):
    return "".join(
        record("cudnnSetConvolutionMathType", [enum("mathType", m)], version=version, **where) for m in math_types
    )


def graph(
    x=(8, 64, 28, 28), w=(64, 64, 3, 3), *, dtype="HALF", engine=1, tensor_core=True, knob="TILE_SIZE", nhwc=True,
    status="SUCCESS", gpu=("NVIDIA H200", 900), address=0x7F00, us=0, **where,
):  # fmt: skip
    y, padding, steps, gaps = geometry(x, w, 1, 1, None)

    def tensor(key, dims):
        members = (enum("type", f"CUDNN_DATA_{dtype}"), ints("dimA", dims), ints("strideA", strides(dims, nhwc)))
        return group(key, "CUDNN_BACKEND_TENSOR_DESCRIPTOR", *members)

    convolution = [enum("computeType", "CUDNN_DATA_FLOAT"), ints("upperPadA", padding), ints("lowerPadA", padding)]
    convolution += [ints("strideA", steps), ints("dilationA", gaps)]
    operands = (
        tensor("xDesc", x),
        tensor("wDesc", w),
        group("convDesc", "CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR", convolution),
    )
    operation = group(
        "operation", "CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR", *operands, tensor("yDesc", y)
    )
    notes = ["numericalNotes: type=cudnnBackendDescriptor_t; val=NULL_PTR;"]
    if tensor_core:
        notes = group(
            "numericalNotes", "cudnnBackendDescriptor_t", "CUDNN_NUMERICAL_NOTE_TENSOR_CORE: type=bool; val=true;"
        )
    chosen = group(
        "engine",
        "CUDNN_BACKEND_ENGINE_DESCRIPTOR",
        group("opGraph", "CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR", operation),
        f"engine_id: type=int; val={engine};",
        group("knobDesc", "cudnnBackendDescriptor_t", f"CUDNN_KNOB_TYPE_{knob}: type=int; val=2;"),
        notes,
    )
    device = (f'deviceName: type=string; val="{gpu[0]}";', f"deviceVer: type=int; val={gpu[1]};")
    lines = [
        *group("handle", "cudnnHandle_t", group("deviceProp", "CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR", *device)),
        *group(
            "executionPlan",
            "CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR",
            group("engcfg", "CUDNN_BACKEND_ENGINECFG_DESCRIPTOR", chosen),
        ),
        *group("variantPack", "CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR", f"Uid=120: location=dev; addr={address:#x};"),
    ]
    result = [enum("status", f"CUDNN_STATUS_{status}")]
    return record("cudnnBackendExecute", lines, us=us, **where) + record(
        "cudnnBackendExecute", result, us=us + 50, **where
    )


def tuning(winner, losers, **problem):
    """Each candidate twice, as PyTorch runs them, and then the winner. A candidate is (engine, tensor_core)."""
    runs = [graph(engine=engine, tensor_core=noted, **problem) for engine, noted in (winner, *losers)]
    return "".join(run * 2 for run in runs) + runs[0]


def traceback(function, *reasons, level="E", **where):
    word = "Error" if level == "E" else "Warning"
    lines = [f"    {word}: CUDNN_STATUS_BAD_PARAM; Reason: {reason}" for reason in reasons]
    return record(function, [f"Info: Traceback contains {len(lines)} message(s)", *lines], level=level, **where)


def stream(text):
    return io.BytesIO(text.encode() if isinstance(text, str) else text)


def parse(text):
    return cudnnaudit.parse(stream(text))


def check(*inputs, **options):
    """Audits texts and paths as one run."""
    return cudnnaudit.check(*(stream(each) if isinstance(each, (str, bytes)) else each for each in inputs), **options)
