"""Recovers convolutions from a trace's operators: those of a trace alone, and those that never reached cuDNN."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from cudnnaudit.evidence.aten import SIGNATURES, Arguments
from cudnnaudit.evidence.classifier import classify_kernel
from cudnnaudit.evidence.threads import by_thread
from cudnnaudit.model.audit import Operation
from cudnnaudit.model.names import Api, KernelRole, Kind, Purpose, Verdict
from cudnnaudit.model.plans import Plan
from cudnnaudit.model.problems import Problem, Tensor
from cudnnaudit.model.profiles import Launch, Operator, Profile

_NATIVE_OPERATOR = re.compile(r"slow_conv|thnn_conv|conv_depthwise")
_FOR_WEIGHTS = re.compile(r"(?i:wgrad)|grad_weight|backward_weight")
_FOR_INPUT = re.compile(
    r"(?i:dgrad|fprop)|_backward_kernel|backward_input|convolve(?:Nd)?_[sd]gemm|conv[2N]d_(?:c1|grouped)"
)
_AFTER_MATH = re.compile(r"ToNchw|ToNcdhw|Slice|split_k|plitK|reduce|col2|Output|c2r|post_execute")
_MOST_MATH_KERNELS = 3
_GRADIENT_OPERATORS = {"_input": False, "_weight": True}


class _Call(NamedTuple):
    problem: Problem
    launches: list[Launch]
    is_native: bool
    tf32_allowed: bool | None
    is_tuning: bool


def convolutions(
    profile: Profile, index: int, claimed: Collection[Launch]
) -> list[tuple[Operation, list[list[Launch]]]]:
    """The convolutions whose kernels no logged execution has claimed, each with its calls' launches."""
    # Only forward operators record the switches.
    autotunes = any(Arguments.of(operator).value("benchmark") is True for operator in profile.operators)
    allows_tf32 = tf32_switch(profile.operators)
    calls = [
        call
        for thread in by_thread(profile.launches, profile.operators).values()
        for nest in _nests(thread.operators)
        for launches in [thread.launches_between(nest[0].start_us, nest[0].end_us)]
        if not any(launch in claimed for launch in launches)
        for call in _calls(nest, [launch for launch in launches if _is_convolutions_own(launch)], autotunes)
    ]
    groups: dict[object, list[_Call]] = defaultdict(list)
    for call in sorted(calls, key=lambda call: call.launches[0].at_us):
        math = frozenset(launch.name for launch in call.launches if _is_math(launch))
        groups[call.problem, call.is_native, math].append(call)
    return [
        (_operation(group, index, autotunes, allows_tf32), [call.launches for call in group])
        for group in groups.values()
    ]


def tf32_switch(operators: Iterable[Operator]) -> bool | None:
    """PyTorch's `allow_tf32`, where these operators record it and agree."""
    values = {value for op in operators if isinstance(value := Arguments.of(op).value("allow_tf32"), bool)}
    return values.pop() if len(values) == 1 else None


def _operation(group: Sequence[_Call], index: int, autotunes: bool, allows_tf32: bool | None) -> Operation:
    first = group[0]
    return Operation(
        id=0,
        problem=first.problem,
        plan=Plan(Api.FRAMEWORK if first.is_native else None),
        input=index,
        first_line=None,
        calls=len(group),
        processes=frozenset((index, call.launches[0].process) for call in group),
        trial=first.is_tuning,
        tuned=autotunes and not (first.is_tuning or first.is_native),
        framework="PyTorch",
        tf32_allowed=allows_tf32 if first.tf32_allowed is None else first.tf32_allowed,
    )


def _nests(operators: Sequence[Operator]) -> Iterator[list[Operator]]:
    """Each outermost convolution operator, followed by those inside it."""
    nest: list[Operator] = []
    for operator in operators:
        if nest and operator.start_us < nest[0].end_us:
            nest.append(operator)
        elif operator.name in SIGNATURES:
            if nest:
                yield nest
            nest = [operator]
    if nest:
        yield nest


def _calls(nest: Sequence[Operator], launches: list[Launch], autotunes: bool) -> Iterator[_Call]:
    if not any(map(_is_math, launches)):
        return
    arguments = Arguments.of(nest[0])
    transposed = arguments.value("transposed") is True or any("transpose" in operator.name for operator in nest)
    is_native = any(_NATIVE_OPERATOR.search(operator.name) for operator in nest) or any(
        classify_kernel(launch.name).in_framework for launch in launches
    )
    allowed = tf32_switch(nest)
    if nest[0].name.endswith("backward"):
        for_input, for_weights = _split_gradients(nest, launches, arguments.value("mask"), is_native)
        passes = [(Kind.CONV_FWD if transposed else Kind.CONV_BWD_DATA, for_input), (Kind.CONV_BWD_FILTER, for_weights)]
    else:
        passes = [(Kind.CONV_BWD_DATA if transposed else Kind.CONV_FWD, launches)]
    for kind, own in passes:
        if own:
            problem = arguments.problem(kind, transposed=transposed) or _shapeless(kind, own)
            # A call that launches several different math kernels is trying them out.
            distinct = len({launch.name for launch in own if _is_math(launch)})
            is_tuning = not is_native and distinct > (1 if autotunes else _MOST_MATH_KERNELS)
            yield _Call(replace(problem, fused=_fused(nest[0])), own, is_native, allowed, is_tuning)


def _fused(operator: Operator) -> tuple[str, ...]:
    return ("add", "add", "relu") if operator.name.endswith("_relu") else ()


def _shapeless(kind: Kind, launches: Sequence[Launch]) -> Problem:
    """Without `record_shapes`, calls that launch the same kernels count as one problem."""
    named = [classify_kernel(launch.name) for launch in launches]
    # A conversion comes first where half-precision data is computed in FP32.
    dtype = next((each.input_type for each in named if each.input_type), None)
    kernels = " ".join(sorted({launch.name for launch in launches if _is_math(launch)}))
    x = Tensor("float32" if dtype == "tf32" else dtype, ()) if dtype else None
    return Problem(kind, x, detail=kernels, depthwise_kernel=any(each.purpose is Purpose.DEPTHWISE for each in named))


def _split_gradients(
    nest: Sequence[Operator], launches: list[Launch], mask: object, is_native: bool
) -> tuple[list[Launch], list[Launch]]:
    """One operator computes both gradients, the input's first. Returns the launches of each."""
    if isinstance(mask, tuple) and len(mask) > 1 and not (mask[0] and mask[1]):
        return (launches, []) if mask[0] else ([], launches)
    math = [position for position, launch in enumerate(launches) if _is_math(launch)]
    for_weights = {position: _is_for_weights(nest, launches, position) for position in math}
    open_positions = [position for position in math if for_weights[position] is None]
    known = set(for_weights.values()) - {None}
    for rank, position in enumerate(open_positions):
        if len(known) == 1:
            for_weights[position] = True not in known
        else:  # PyTorch's own kernels take turns, group by group; cuDNN finishes one gradient first.
            in_turn = rank % 2 == 1 if is_native else 2 * rank >= len(open_positions)
            for_weights[position] = in_turn or len(math) == 1
    verdicts = {classify_kernel(launches[position].name).tensor_cores for position in open_positions}
    if len(open_positions) > 2 and {Verdict.YES, Verdict.NO} <= verdicts:
        return [], []  # A wrong split would give a wrong verdict. The kernels stay in the report, unclaimed.
    halves: tuple[list[Launch], list[Launch]] = ([], [])
    for position, launch in enumerate(launches):
        halves[bool(for_weights[_owner(launches, math, position)])].append(launch)
    return halves


def _is_for_weights(nest: Sequence[Operator], launches: Sequence[Launch], position: int) -> bool | None:
    launch = launches[position]
    for operator in nest[1:]:
        for ending, for_weights in _GRADIENT_OPERATORS.items():
            if operator.name.endswith(ending) and operator.start_us <= launch.at_us <= operator.end_us:
                return for_weights
    if _FOR_WEIGHTS.search(launch.name) or _FOR_INPUT.search(launch.name):
        return _FOR_WEIGHTS.search(launch.name) is not None
    before = launches[position - 1].name if position else ""
    after = launches[position + 1].name if position + 1 < len(launches) else ""
    if "col2" in after or "winogradForward" in before:
        return False
    return True if "2col_kernel" in before or "Wgrad" in before else None


def _owner(launches: Sequence[Launch], math: Sequence[int], position: int) -> int:
    """The math kernel that a helper serves: the one before it if it handles results, else the one after."""
    index = bisect_left(math, position)
    if index == len(math) or (index and math[index] != position and _AFTER_MATH.search(launches[position].name)):
        return math[index - 1]
    return math[index]


def _is_math(launch: Launch) -> bool:
    """An unknown kernel within a convolution operator may be the one that does the work."""
    named = classify_kernel(launch.name)
    return named.role is KernelRole.MATH or (named.family is None and not named.in_framework)


def _is_convolutions_own(launch: Launch) -> bool:
    """Not the framework's copies, nor its bias and the bias's gradient."""
    named = classify_kernel(launch.name)
    return not named.in_framework or named.purpose in (Purpose.DEPTHWISE, Purpose.HELPER)
