"""Tells which framework ran a program, so that advice is in its terms."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from cudnnaudit.model.names import JAX, MXNET, ONNX_RUNTIME, PADDLE, PYTORCH, TENSORFLOW, TENSORRT
from cudnnaudit.model.operations import Observation
from cudnnaudit.model.readings import Input

if TYPE_CHECKING:
    from cudnnaudit.model.kernels import Kernel

# Each framework's own kernels, demangled or not.
_KERNELS = {
    PYTORCH: r"\bat::|_ZN2at|^triton_(?:poi|red|per|tem)_",
    MXNET: r"mxnet|mshadow",
    TENSORFLOW: r"tensorflow|_GPU_DT_[A-Z]",
    ONNX_RUNTIME: r"onnxruntime",
    PADDLE: r"\b(?:phi|paddle)::|_ZN(?:3phi|6paddle)",
    TENSORRT: r"nvinfer1|^trt_|__myl_|cuInt8::",
    JAX: r"^(?:loop|input|wrapped)_\w*fusion(?:_\d+)?$",
}
_TORCHRUN = re.compile(r"\[default\d+\]")


def framework_of(inputs: Sequence[Input], operations: Iterable[Observation], kernels: Sequence[Kernel]) -> str | None:
    """None where nothing tells, or where several did the work."""
    found = {op.framework for op in operations if op.framework}
    for name, pattern in _KERNELS.items():
        if any(re.search(pattern, kernel.name) for kernel in kernels):
            found.add(name)
    if any(source.format.startswith("onnxruntime-") for source in inputs):
        return ONNX_RUNTIME  # Whichever provider's kernels it ran.
    if TENSORFLOW in found:
        found.discard(JAX)  # XLA compiles for both, and names its kernels alike.
    if not found and any(map(_shows_pytorch, inputs)):
        return PYTORCH
    return found.pop() if len(found) == 1 else None


def _shows_pytorch(source: Input) -> bool:
    has_torchrun_prefix = any(_TORCHRUN.search(prefix) for _, prefix in source.processes)
    return source.format.startswith("torch-") or has_torchrun_prefix or PYTORCH in dict(source.environment)
