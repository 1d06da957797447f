from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class ConvolutionCase:
    """One convolution and its settings. In a backward pass dx, dw and dy stand in for x, w and y."""

    family = "convolution"

    kind: str  # conv_fwd, conv_bwd_data or conv_bwd_filter
    dtype: str
    x: tuple[int, ...]
    w: tuple[int, ...]
    y: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int = 1
    channels_last: bool = False
    strides: tuple[tuple[int, ...], ...] = ()  # Of x, w and y, where they are not packed alike.
    offset: int = 0  # Bytes from an aligned address.
    tf32: bool = True
    autotune: bool = False
    cudnn: bool = True
    legacy_api: bool = False  # The process needs TORCH_CUDNN_V8_API_DISABLED=1.
    math_type: str | None = None  # If set, the call goes straight to cuDNN's C API, with the three below.
    algo: int = 1
    compute_type: str = "float32"
    flips_filter: bool = False

    @property
    def traced_kind(self) -> str:
        return self.kind

    def with_math(self, math_type: str | None) -> ConvolutionCase:
        """Only a call to the C API has a math type, and it takes effect with algorithm 1 in all three directions."""
        return replace(self, math_type=math_type, algo=1) if self.math_type else self
