"""Recovers operations from a trace's operators, where no log accounts for their kernels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from cudnnaudit.evidence.catalog import Catalog
from cudnnaudit.evidence.classifier import classify_kernel
from cudnnaudit.evidence.measurements import measure
from cudnnaudit.evidence.threads import by_thread
from cudnnaudit.families import FAMILIES
from cudnnaudit.families.family import LaunchedKernel, Nest, TracedCall
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.names import PYTORCH
from cudnnaudit.model.operations import Conditions, Observation, Usage
from cudnnaudit.model.profiles import Launch, Operator, Profile


def traced_operations(
    profile: Profile, index: int, gpu: Gpu | None, claimed: Collection[Launch], catalog: Catalog
) -> list[Observation]:
    """In order of their first calls. `index` is the profile's input, and `claimed` the launches of logged calls."""
    nests = [nest for nest in _nests(profile) if not any(kernel.launch in claimed for kernel in nest.kernels)]
    calls: list[TracedCall] = []
    for family in FAMILIES.values():
        own = [nest for nest in nests if nest.outer.name in family.outermost]
        calls += family.from_operators(own, profile.operators)
    # A trace shows no engine or algorithm, so the math kernels stand for the plan.
    groups: dict[object, list[TracedCall]] = defaultdict(list)
    for call in sorted(calls, key=lambda call: call.kernels[0].launch.at_us):
        math = frozenset(kernel.name for kernel in call.kernels if kernel.may_be_math)
        groups[call.problem, call.plan, math].append(call)
    return [_observation(group, index, gpu, catalog) for group in groups.values()]


def _observation(calls: Sequence[TracedCall], index: int, gpu: Gpu | None, catalog: Catalog) -> Observation:
    first = calls[0]
    launches = [[kernel.launch for kernel in call.kernels] for call in calls]
    usage = Usage(
        input=index,
        first_line=None,
        calls=len(calls),
        processes=frozenset((index, call[0].process) for call in launches),
        trial=first.is_trial,
        tuned=first.is_tuned,
    )
    conditions = Conditions(gpu=gpu, framework=PYTORCH, tf32_allowed=first.tf32_allowed)
    return Observation(first.problem, first.plan, usage, conditions, measure(launches, catalog))


def _nests(profile: Profile) -> Iterator[Nest]:
    for thread in by_thread(profile.launches, profile.operators).values():
        for outer, *inner in _outermost_calls(thread.operators):
            launches = thread.launches_between(outer.start_us, outer.end_us)
            yield Nest(outer, inner, [LaunchedKernel(launch, classify_kernel(launch.name)) for launch in launches])


def _outermost_calls(operators: Sequence[Operator]) -> list[list[Operator]]:
    """Each operator that is an operation and lies within no other such, followed by the operators inside it."""
    names = frozenset().union(*(family.outermost for family in FAMILIES.values()))
    calls: list[list[Operator]] = []
    for operator in operators:
        if calls and operator.start_us < calls[-1][0].end_us:
            calls[-1].append(operator)
        elif operator.name in names:
            calls.append([operator])
    return calls
