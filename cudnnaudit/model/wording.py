"""Words for the model's values, shared by rules and reports."""

from __future__ import annotations

from collections.abc import Iterable

from cudnnaudit.model.names import Api, Kind
from cudnnaudit.model.plans import Plan
from cudnnaudit.model.problems import Dims, Problem

_KINDS = {
    Kind.CONV_FWD: "forward",
    Kind.CONV_BWD_DATA: "backward data",
    Kind.CONV_BWD_FILTER: "backward filter",
    Kind.OTHER: "other graph",
}
_TYPES = {"float16": "FP16", "bfloat16": "BF16", "float32": "FP32", "float64": "FP64"}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(words: Iterable[object], most: int = 6) -> str:
    """The distinct words as `a, b and c`."""
    items = list(dict.fromkeys(map(str, words)))
    if len(items) > most:
        items[most - 1 :] = [f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def percent(share: float) -> str:
    """Never rounds something to nothing, or nearly all to all."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1 - 1e-9:
        return ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 - 1e-9 else f"{share:.0%}"


def duration(microseconds: float) -> str:
    value, unit = next(
        ((microseconds / n, u) for n, u in ((1e6, "s"), (1e3, "ms")) if microseconds >= n), (microseconds, "µs")
    )
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def kind_name(kind: Kind) -> str:
    return _KINDS.get(kind) or kind.replace("rnn", "RNN").replace("fwd", "forward").replace("bwd", "backward").replace(
        "_", " "
    )


def type_name(dtype: str | None) -> str:
    return _TYPES.get(dtype or "", (dtype or "").upper())


def dims(sizes: Dims) -> str:
    return "×".join(map(str, sizes))


def shapes(problem: Problem) -> str:
    """`32×256×56×56 * 128×256×1×1  stride 2`, with only what differs from the usual."""
    parts = [" * ".join(dims(tensor.dims) for tensor in (problem.x, problem.w) if tensor and tensor.dims)]
    for name, values in (("stride", problem.stride), ("dilation", problem.dilation)):
        if set(values) - {1}:
            parts.append(f"{name} {values[0] if len(set(values)) == 1 else dims(values)}")
    if (problem.groups or 1) > 1:
        parts.append(f"groups {problem.groups}")
    if problem.kind.is_convolution and problem.fused:
        parts.append("+".join(("", *problem.fused)))
    if problem.kind.is_rnn:
        parts.append(problem.detail)
    return "  ".join(filter(None, parts)) or "shapes not recorded"


def algo_name(algo: str) -> str:
    name = algo.partition("_ALGO_")[2] or algo
    return f"ALGO_{name}" if name.isdigit() else name


def plan_name(plan: Plan) -> str:
    parts = (
        plan.api is Api.FRAMEWORK and "not cuDNN",
        plan.tactic,
        plan.algo and algo_name(plan.algo),
        plan.math_type and plan.math_type.removeprefix("CUDNN_"),
        plan.engine is not None and f"engine {plan.engine}",
    )
    return ", ".join(part for part in parts if part)


def suggestion(word: str, known: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    return next((f"did you mean {near}?" for near in get_close_matches(word, list(known), n=1, cutoff=0.5)), None)
