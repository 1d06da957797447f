"""How a problem was computed."""

from __future__ import annotations

from dataclasses import dataclass, field

from cudnnaudit.model.names import Api

DEFAULT_MATH = "CUDNN_DEFAULT_MATH"
FMA_MATH = "CUDNN_FMA_MATH"
TENSOR_OP_MATH = "CUDNN_TENSOR_OP_MATH"
ALLOW_CONVERSION = "CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION"
TENSOR_MATH_TYPES = (TENSOR_OP_MATH, ALLOW_CONVERSION)
PLAIN_MATH_TYPES = (DEFAULT_MATH, FMA_MATH)


@dataclass(frozen=True, slots=True)
class Plan:
    """A legacy call's math type and algorithm, and the engine with its knobs wherever the log names one."""

    api: Api | None = None
    math_type: str | None = None
    algo: str | None = None
    engine: int | None = None
    knobs: tuple[tuple[str, int], ...] = ()
    tactic: str | None = None
    """TensorRT's: the name, or else the id."""
    backend: str | None = field(default=None, kw_only=True)
    """Of attention: `flash`, `efficient`, `cudnn` or `math`."""
    notes: frozenset[str] | None = field(default=None, compare=False)
    """The engine's numerical notes, without their prefix; None where the log does not tell."""
    tf32_disabled: bool = field(default=False, compare=False)
    """True under NVIDIA_TF32_OVERRIDE=0. A framework's own TF32 switch does not show here."""
