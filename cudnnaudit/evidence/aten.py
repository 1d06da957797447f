"""The problem that one of PyTorch's convolution operators poses, from the arguments that the profiler recorded."""

from __future__ import annotations

from dataclasses import dataclass, replace

from cudnnaudit.model.names import Kind, Layout
from cudnnaudit.model.problems import Dims, Problem, Tensor, output_sizes, packed_strides
from cudnnaudit.model.profiles import Argument, Operator

# Source: native_functions.yaml. The two `cudnn_*_backward` operators are those of PyTorch before 1.11.
_CONVOLUTION = "input weight - stride padding dilation transposed output_padding groups"
SIGNATURES = {
    "aten::convolution": _CONVOLUTION,
    "aten::_convolution": f"{_CONVOLUTION} benchmark - - allow_tf32",
    "aten::cudnn_convolution": "input weight padding stride dilation groups",
    "aten::cudnn_convolution_transpose": "input weight padding output_padding stride dilation groups",
    "aten::cudnn_convolution_relu": "input weight - stride padding dilation groups",
    "aten::cudnn_convolution_add_relu": "input weight - - - stride padding dilation groups",
    "aten::convolution_backward": f"output {_CONVOLUTION} mask",
    "aten::cudnn_convolution_backward": "input output weight",
    "aten::cudnn_convolution_transpose_backward": "input output weight",
}
_TYPES = {"c10::Half": "float16", "c10::BFloat16": "bfloat16", "float": "float32", "double": "float64"}


@dataclass(frozen=True, slots=True)
class Arguments:
    """One operator's arguments by name. Any may be missing."""

    named: dict[str, Argument]

    @classmethod
    def of(cls, operator: Operator) -> Arguments:
        return cls(dict(zip(SIGNATURES.get(operator.name, "").split(), operator.arguments, strict=False)))

    def value(self, name: str) -> object:
        return self.named.get(name, Argument()).value

    def problem(self, kind: Kind, *, transposed: bool) -> Problem | None:
        """A transposed convolution is the backward data pass of the one from its output to its input."""
        data, weight = self._tensor("input"), self._tensor("weight")
        if data is None or weight is None or len(data.dims) != len(weight.dims):
            return None
        stride, padding, dilation = (
            self._axes(n, data, d) for n, d in (("stride", 1), ("padding", 0), ("dilation", 1))
        )
        groups = self.value("groups")
        if not isinstance(groups, int) or groups < 1:
            groups = None if transposed else max(data.dims[1] // weight.dims[1], 1)
        output = self._tensor("output")
        if output is None and stride and padding and dilation and groups and min(*stride, *dilation) > 0:
            if transposed:
                extra = self._axes("output_padding", data, 0) or (0,) * len(stride)
                axes = zip(data.dims[2:], weight.dims[2:], stride, padding, dilation, extra, strict=True)
                sizes = tuple((n - 1) * s - 2 * p + d * (r - 1) + e + 1 for n, r, s, p, d, e in axes)
            else:
                sizes = output_sizes(data.dims[2:], weight.dims[2:], stride, padding, padding, dilation)
            output = Tensor(
                data.dtype, (data.dims[0], weight.dims[1] * groups if transposed else weight.dims[0], *sizes)
            )
        x, y = (output, data) if transposed else (data, output)
        compute_type = "float64" if data.dtype == "float64" else "float32"
        x, w, y = (_laid_out(tensor, data, weight) for tensor in (x or Tensor(data.dtype, ()), weight, y))
        return Problem(kind, x, w, y, stride, padding, padding, dilation, groups, compute_type)

    def _tensor(self, name: str) -> Tensor | None:
        argument = self.named.get(name, Argument())
        dims, strides = argument.dims, argument.strides
        if not 3 <= len(dims) <= 5 or min(dims) < 1:
            return None
        if len(dims) == 3:  # cuDNN runs a 1-D convolution with a height of 1.
            dims = (*dims[:2], 1, dims[2])
            strides = packed_strides(dims) if strides else ()
        return Tensor(_TYPES.get(argument.type, argument.type or "unknown"), dims, strides)

    def _axes(self, name: str, data: Tensor, neutral: int) -> Dims:
        value, rank = self.value(name), len(data.dims) - 2
        if not isinstance(value, tuple) or len(value) not in (1, rank):
            return ()
        return (
            (neutral, *value)
            if len(self.named["input"].dims) == 3 and len(value) == 1
            else value * (rank // len(value))
        )


def _laid_out(tensor: Tensor | None, data: Tensor, weight: Tensor) -> Tensor | None:
    """PyTorch packs all three channels-last if the input or the weight is."""
    if tensor is None or not tensor.dims or not data.strides:
        return tensor
    channels_last = Layout.CHANNELS_LAST in (data.layout, weight.layout)
    return replace(tensor, strides=packed_strides(tensor.dims, channels_last=channels_last))
