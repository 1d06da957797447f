"""The fixes that a GPU supports, and what each does to a `Case`. Needs no torch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cudnnaudit.evidence.support import CHANNEL_MULTIPLES
from cudnnaudit.live.replay.standalone.case import Case
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.plans import DEFAULT_MATH, FMA_MATH, TENSOR_OP_MATH
from cudnnaudit.model.problems import HALF_TYPES
from cudnnaudit.model.reproduction import Fix, Fixes

_TENSOR_ALGORITHM = 1
"""In all three directions."""
_ENABLING = (Fix.CUDNN, Fix.TENSOR_OP, Fix.TF32, Fix.FP16, Fix.BF16)
_SHAPING = (Fix.ALIGNMENT, Fix.CHANNELS_LAST, Fix.PADDING)


def supported(gpu: Gpu) -> list[Fix]:
    if not gpu.has_tensor_cores:
        return [Fix.CUDNN, Fix.AUTOTUNING]
    return [fix for fix in Fix if gpu.has_tf32 or fix not in (Fix.TF32, Fix.BF16)]


def combinations(cases: Sequence[Case], gpu: Gpu) -> list[Fixes]:
    """No fix, each alone, then the useful combinations; without those that give the cases of an earlier one."""
    fixes = supported(gpu)
    shaping = tuple(fix for fix in _SHAPING if fix in fixes)
    candidates: list[Fixes] = [(), *((fix,) for fix in fixes)]
    enabling: list[Fixes] = [
        (fix,) for fix in _ENABLING if fix in fixes and any(applied(case, (fix,)) != case for case in cases)
    ]
    for first in enabling or [()]:
        candidates += [(*first, fix) for fix in shaping] + [(*first, *shaping)]
        if first != (Fix.BF16,):  # It tunes as FP16 does, and tuning is what takes the time.
            candidates += [(*first, Fix.CHANNELS_LAST, Fix.AUTOTUNING)] * bool(shaping)
            candidates.append((*first, *shaping, Fix.AUTOTUNING))
    distinct: dict[tuple[Case, ...], Fixes] = {}
    for candidate in candidates:
        variants = tuple(applied(case, candidate) for case in cases)
        needed = [fix for fix in candidate if tuple(applied(c, _without(candidate, fix)) for c in cases) != variants]
        distinct.setdefault(variants, tuple(needed))
    return sorted(distinct.values(), key=len)


def applied(case: Case, fixes: Fixes) -> Case:
    """A fix that does not bear on the case leaves it as it is."""
    for fix in fixes:
        case = _applied(case, fix)
    return case


def _without(fixes: Fixes, fix: Fix) -> Fixes:
    return tuple(other for other in fixes if other is not fix)


def _applied(case: Case, fix: Fix) -> Case:
    if fix is Fix.CUDNN:
        return replace(case, cudnn=True)
    if fix is Fix.TENSOR_OP and case.dtype in HALF_TYPES:
        return _with_math(case, TENSOR_OP_MATH)
    if fix is Fix.TF32 and case.dtype == "float32":
        return _with_math(replace(case, tf32=True), DEFAULT_MATH if case.math_type == FMA_MATH else case.math_type)
    if fix in (Fix.FP16, Fix.BF16) and case.dtype == "float32":
        return _with_math(replace(case, dtype="float16" if fix is Fix.FP16 else "bfloat16"), TENSOR_OP_MATH)
    if fix is Fix.ALIGNMENT:
        return replace(case, offset=0)
    if fix is Fix.CHANNELS_LAST:
        return replace(case, channels_last=True, strides=())
    if fix is Fix.PADDING:
        return _padded(case)
    if fix is Fix.AUTOTUNING and case.cudnn:
        return replace(case, autotune=True)
    return case


def _with_math(case: Case, math_type: str | None) -> Case:
    """Only a call to the C API has a math type, and it takes effect with one algorithm."""
    return replace(case, math_type=math_type, algo=_TENSOR_ALGORITHM) if case.math_type else case


def _padded(case: Case) -> Case:
    multiple, groups = CHANNEL_MULTIPLES.get(case.dtype, 1), case.groups
    inputs, outputs = (-(-count // multiple) * multiple for count in (case.w[1], case.w[0] // groups))
    w = (outputs * groups, inputs, *case.w[2:])
    if w == case.w or (groups > 1 and case.w[1] == 1):  # Padding would multiply a depthwise convolution's work.
        return case
    return replace(case, x=(case.x[0], inputs * groups, *case.x[2:]), w=w, y=(case.y[0], w[0], *case.y[2:]), strides=())
