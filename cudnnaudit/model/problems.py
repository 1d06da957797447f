"""What was computed, apart from how."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from math import prod

from cudnnaudit.model.names import Kind, Layout

Dims = tuple[int, ...]

HALF_TYPES = ("float16", "bfloat16")


def packed_strides(dims: Dims, *, channels_last: bool = False) -> Dims:
    """The strides of a dense tensor whose logical order is NC(D)HW."""
    order = [0, *range(2, len(dims)), 1] if channels_last else range(len(dims))
    strides, step = [0] * len(dims), 1
    for axis in reversed(order):
        strides[axis] = step
        step *= dims[axis]
    return tuple(strides)


def output_sizes(sizes: Dims, window: Dims, stride: Dims, before: Dims, after: Dims, dilation: Dims) -> Dims:
    axes = zip(sizes, window, stride, before, after, dilation, strict=True)
    return tuple((n + low + high - d * (r - 1) - 1) // s + 1 for n, r, s, low, high, d in axes)


@dataclass(frozen=True, slots=True)
class Tensor:
    """Logical dims, with the true channel count also where `vector` channels share an element. Empty if unknown."""

    dtype: str
    dims: Dims
    strides: Dims = ()
    vector: int = 1

    @property
    def elements(self) -> int:
        return prod(self.dims)

    @property
    def layout(self) -> Layout | None:
        if self.vector > 1:
            return Layout.VECTORISED
        if len(self.dims) < 3 or len(self.strides) != len(self.dims):
            return None
        dense = {
            Layout.CHANNELS_FIRST: packed_strides(self.dims),
            Layout.CHANNELS_LAST: packed_strides(self.dims, channels_last=True),
        }
        # The stride of a one-element axis moves no data, but it tells which of two equal layouts was meant.
        for axes in (range(len(self.dims)), [axis for axis, size in enumerate(self.dims) if size > 1]):
            for layout, strides in dense.items():
                if all(self.strides[axis] == strides[axis] for axis in axes):
                    return layout
        return Layout.STRIDED


@dataclass(frozen=True)
class Problem:
    """A convolution, RNN, attention or other graph. In a backward pass dx, dw and dy stand in for x, w and y."""

    kind: Kind
    x: Tensor | None = None
    w: Tensor | None = None
    y: Tensor | None = None
    stride: Dims = ()
    padding: Dims = ()
    padding_after: Dims = ()
    dilation: Dims = ()
    groups: int | None = None
    compute_type: str | None = None
    fused: tuple[str, ...] = ()
    detail: str = ""
    """What sets apart problems that are no convolutions: an RNN's cell and layers, say."""
    flips_filter: bool = field(default=False, compare=False)
    depthwise_kernel: bool = field(default=False, compare=False)
    """Stands in for the channel counts where a trace has no shapes."""

    @cached_property
    def key(self) -> str:
        """Names the problem on any machine. Stored reports hold it, so its recipe is fixed."""
        import hashlib

        tensors = [t and (t.dtype, t.dims, t.strides, t.vector) for t in (self.x, self.w, self.y)]
        geometry = (self.stride, self.padding, self.padding_after, self.dilation, self.groups)
        recipe = repr((tensors, geometry, self.compute_type, self.fused, self.detail))
        return f"{self.kind}-{hashlib.sha256(recipe.encode()).hexdigest()[:16]}"

    @property
    def dtype(self) -> str | None:
        return self.x.dtype if self.x else None

    @property
    def operand_type(self) -> str | None:
        """The type that is multiplied. It differs from x's where x is an output or the result of a fused step."""
        if self.kind is Kind.CONV_BWD_DATA and self.y and not self.w:
            return self.y.dtype
        return self.w.dtype if self.w and self.kind in (Kind.CONV_FWD, Kind.CONV_BWD_DATA) else self.dtype

    @property
    def is_half(self) -> bool:
        return self.operand_type in HALF_TYPES

    @property
    def layout(self) -> Layout | None:
        return self.x.layout if self.x and self.kind.is_convolution else None

    @property
    def channels(self) -> Dims:
        """Input and output channels of one group; empty unless this is a convolution of known shape."""
        if not (self.kind.is_convolution and self.w):
            return ()
        return self.w.dims[1], self.w.dims[0] // (self.groups or 1)

    @property
    def is_thin(self) -> bool:
        """Depthwise, or under 8 input channels a group: too little work for a Tensor Core tile."""
        inputs = self.channels or (self.x.dims[1:2] if self.x and self.kind.is_convolution else ())
        return self.depthwise_kernel or (bool(inputs) and inputs[0] < 8)

    @property
    def is_depthwise(self) -> bool:
        return self.channels[0] == 1 and self.groups != 1 if self.channels else self.depthwise_kernel

    @property
    def is_3d(self) -> bool:
        return self.kind.is_convolution and self.w is not None and len(self.w.dims) == 5

    @property
    def flops(self) -> int:
        """Of one direct convolution, a multiply-add counting two. Zero for other kinds."""
        if not (self.kind.is_convolution and self.w and self.y):
            return 0
        # A dynamic dim is -1. No real count is near the cap, which keeps absurd shapes from overflowing a float.
        return min(2 * abs(self.y.elements * prod(self.w.dims[1:])), 2**128)
