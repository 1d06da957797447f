from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch

from cudnnaudit.families.convolution.case import ConvolutionCase
from cudnnaudit.live.replay.standalone.library import libcudnn
from cudnnaudit.live.replay.standalone.operands import OUTPUT

# The enums of cudnn.h; they are the same from cuDNN 7 to 9.
DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 9}
MATH_TYPES = ["CUDNN_DEFAULT_MATH", "CUDNN_TENSOR_OP_MATH", "CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION", "CUDNN_FMA_MATH"]
# Each direction's name in the API, and which of x, w and y are its two inputs.
DIRECTIONS = {
    "conv_fwd": ("Forward", 0, 1),
    "conv_bwd_data": ("BackwardData", 1, 2),
    "conv_bwd_filter": ("BackwardFilter", 0, 2),
}


class AlgorithmTiming(ctypes.Structure):
    _fields_ = (
        *(("algo", ctypes.c_int), ("status", ctypes.c_int), ("time", ctypes.c_float), ("memory", ctypes.c_size_t)),
        *(("determinism", ctypes.c_int), ("math_type", ctypes.c_int), ("reserved", ctypes.c_int * 3)),
    )


def cudnn(function: str, *arguments: Any) -> None:
    if status := getattr(libcudnn(), function)(*arguments):
        libcudnn().cudnnGetErrorString.restype = ctypes.c_char_p
        raise RuntimeError(f"{function}: {libcudnn().cudnnGetErrorString(status).decode()}")


def create(what: str) -> ctypes.c_void_p:
    pointer = ctypes.c_void_p()
    cudnn(f"cudnnCreate{what}", ctypes.byref(pointer))
    return pointer


@cache
def handle() -> ctypes.c_void_p:
    return create("")


def ints(values: Sequence[int]) -> ctypes.Array[ctypes.c_int]:
    return (ctypes.c_int * len(values))(*values)


def c_call(case: ConvolutionCase, x: torch.Tensor, w: torch.Tensor, y: torch.Tensor) -> Callable[[], torch.Tensor]:
    """The legacy API on PyTorch's tensors, since PyTorch cannot force a math type or an algorithm."""
    dtype, tensors = DATA_TYPES[case.dtype], (x, w, y)
    described = [create("TensorDescriptor"), create("FilterDescriptor"), create("TensorDescriptor")]
    for i in (0, 2):
        cudnn(
            "cudnnSetTensorNdDescriptor",
            described[i],
            dtype,
            x.dim(),
            ints(tensors[i].shape),
            ints(tensors[i].stride()),
        )
    is_nhwc = w.stride(-1) != 1 if case.strides else case.channels_last
    cudnn("cudnnSetFilterNdDescriptor", described[1], dtype, int(is_nhwc), w.dim(), ints(w.shape))
    conv, geometry = create("ConvolutionDescriptor"), map(ints, (case.padding, case.stride, case.dilation))
    mode, compute_type = int(not case.flips_filter), DATA_TYPES[case.compute_type]
    cudnn("cudnnSetConvolutionNdDescriptor", conv, len(case.stride), *geometry, mode, compute_type)
    cudnn("cudnnSetConvolutionGroupCount", conv, case.groups)
    cudnn("cudnnSetConvolutionMathType", conv, MATH_TYPES.index(str(case.math_type)))

    (name, a, b), out, algo = DIRECTIONS[case.kind], OUTPUT[case.kind], case.algo
    problem = (handle(), described[a], described[b], conv, described[out])
    if case.autotune:
        count, ranked = ctypes.c_int(), (AlgorithmTiming * 16)()
        cudnn(f"cudnnFindConvolution{name}Algorithm", *problem, len(ranked), ctypes.byref(count), ranked)
        algo = ranked[0].algo
        cudnn("cudnnSetConvolutionMathType", conv, ranked[0].math_type)
    size = ctypes.c_size_t()
    cudnn(f"cudnnGetConvolution{name}WorkspaceSize", *problem, algo, ctypes.byref(size))
    workspace = torch.empty(size.value, dtype=torch.uint8, device=x.device)
    scalar = ctypes.c_double if case.dtype == "float64" else ctypes.c_float

    def call() -> torch.Tensor:
        data = [ctypes.c_void_p(tensor.data_ptr()) for tensor in (*tensors, workspace)]
        inputs = (ctypes.byref(scalar(1)), described[a], data[a], described[b], data[b])
        output = (ctypes.byref(scalar(0)), described[out], data[out])
        cudnn(f"cudnnConvolution{name}", handle(), *inputs, conv, algo, data[3], size, *output)
        return tensors[out]

    return call
