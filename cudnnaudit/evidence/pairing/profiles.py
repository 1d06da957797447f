"""Brings a run's profiles to its logs: pairs what can be paired, and says what cannot."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from cudnnaudit.evidence.kernels.catalog import Catalog
from cudnnaudit.evidence.kernels.classifier import classify_kernel
from cudnnaudit.evidence.kernels.cut_names import notes_on_cuts
from cudnnaudit.evidence.logs.processes import Job
from cudnnaudit.evidence.pairing import join, logged_step, products
from cudnnaudit.evidence.pairing.listed_operators import listed_operations
from cudnnaudit.evidence.pairing.log_directory import LogDirectory
from cudnnaudit.evidence.pairing.measurements import measure
from cudnnaudit.evidence.pairing.operators import module_names, traced_operations
from cudnnaudit.evidence.pairing.threads import Thread, by_thread
from cudnnaudit.families.convolution.operators import benchmark_switch, tf32_switch
from cudnnaudit.model.kernels import Kernel
from cudnnaudit.model.names import CONVOLUTION, MATMUL, PYTORCH, Verdict
from cudnnaudit.model.operations import Observation
from cudnnaudit.model.readings import Reading
from cudnnaudit.model.recorded.profiles import Launch, Profile
from cudnnaudit.model.wording import counted, listed


class PairedRun(NamedTuple):
    operations: list[Observation]
    kernels: tuple[Kernel, ...]
    notes: list[str]
    refusals: list[str]
    """A sentence for each profile that is not of any log's run."""


def apply_profiles(readings: Sequence[Reading]) -> PairedRun:
    profiles = [(index, profile) for index, reading in enumerate(readings) for profile in reading.profiles]
    code = None
    if any(reading.code for reading in readings):
        from cudnnaudit.evidence.kernels.code import CodeIndex

        code = CodeIndex(readings)
    catalog = Catalog(profiles, (readings[index].input.gpu for index, _ in profiles), code)
    by_input = [list(reading.operations) for reading in readings]
    logs = {index: reading for index, reading in enumerate(readings) if reading.operations}
    directory = LogDirectory(readings)
    # cuDNN's logs pair by time, and cuBLAS's by their ids.
    every_log, timed_logs = _Logs(list(logs.values())), _Logs([log for log in logs.values() if log.times])
    notes = list(code.notes()) if code else []
    unmatched: list[tuple[int, Profile, str]] = []
    matched: list[tuple[int, Profile]] = []
    for index, profile in profiles:
        source = readings[index].input
        own_logs = directory.logs_of(index, profile)
        claimed: set[Launch] = set()
        is_logged_apart = any(timeline.untraced_us for timeline in profile.timelines)  # As `profile` does it.
        for each in [] if is_logged_apart else own_logs:
            by_input[each] = _paired(by_input[each], logs[each], profile, claimed, catalog)
        traced = traced_operations(profile, index, source.gpu, claimed, catalog)
        if any(op.problem.lacks_shapes for op in traced):
            notes.append(f"{source.path}: what only the trace shows has no shapes; profile with record_shapes=True.")
        blind_spots = [f"{source.path}: {note}" for note in _blind_spots(profile, catalog, has_log=bool(logs))]
        if is_logged_apart and own_logs:
            logged = [op for each in own_logs for op in by_input[each]]
            for each in own_logs:
                by_input[each] = []
            by_input[index] += logged_step.with_plans(traced, logged, profile.steps or 1)
            notes += blind_spots
            continue
        with_products = [each for each in own_logs if any(map(products.is_logged_product, by_input[each]))]
        if with_products:
            traced = _pair_products(by_input, with_products, traced)
        by_input[index] += traced
        unpaired = timed_logs if timed_logs.readings or with_products else every_log
        if unpaired.readings and profile.kernels and not claimed:
            if cause := _why_another_run(readings[index], profile, unpaired):
                unmatched.append((index, profile, cause))
            elif not profile.replayed:
                notes.append(
                    f"{source.path}: the profile has no times to pair by, so its kernels stand beside the log."
                )
        if claimed or with_products:
            matched.append((index, profile))
        notes += blind_spots
    refusals, rank_notes = _explain_unmatched(readings, matched, unmatched)
    notes += rank_notes
    if not any(by_input) and not any(profile.kernels for _, profile in profiles):  # Else that shows the same work.
        for index, profile in profiles:
            by_input[index] += listed_operations(profile, index, readings[index].input.gpu)
    notes += (f"{readings[index].input.path}: {_assumed_type(count)}" for index, count in (+catalog.assumed).items())
    notes += (f"{readings[index].input.path}: {_undecided(count)}" for index, count in catalog.undecided().items())
    operations = [op for found in by_input for op in found]
    launches = (launch for op in operations for call in op.launches for launch in call)
    kernels = catalog.kernels(launches)
    by_name = {kernel.name: kernel for kernel in kernels}
    for index, profile in profiles:
        notes += (f"{readings[index].input.path}: {note}" for note in notes_on_cuts(profile, by_name))
    return PairedRun(operations, kernels, notes, refusals)


def _pair_products(
    by_input: list[list[Observation]], own_logs: Sequence[int], traced: list[Observation]
) -> list[Observation]:
    """Joins a trace's products with those of its logs, in `by_input`. Gives what is left of the trace."""
    # A log that was split has each product's calls in several files, and the trace has them once.
    logged = [op for each in own_logs for op in by_input[each] if products.is_logged_product(op)]
    for each in own_logs:
        by_input[each] = [op for op in by_input[each] if not products.is_logged_product(op)]
    joined, traced = products.paired(products.gathered(logged), traced)
    by_input[own_logs[0]] += joined
    # Without shapes they cannot be paired, and would count twice. Their kernels stand beside the log.
    return [op for op in traced if not (op.family == MATMUL and op.problem.lacks_shapes)]


def _explain_unmatched(
    readings: Sequence[Reading], matched: Sequence[tuple[int, Profile]], unmatched: Sequence[tuple[int, Profile, str]]
) -> tuple[list[str], list[str]]:
    """The refusals of profiles that are of another run, and a note on those of ranks that only lack a log."""
    refusals, unlogged = [], []
    job = Job(readings, matched)
    for index, profile, cause in unmatched:
        path = readings[index].input.path
        if job.has_unlogged_rank(index, profile):
            unlogged.append(path)
        else:
            refusals.append(f"{path} is not paired with the log: {cause}.")
    if not unlogged:
        return refusals, []
    ranks = counted(len(unlogged), "rank")
    return refusals, [f"Only a trace, and no log, shows the work of {ranks}: {listed(unlogged, most=3)}."]


def _paired(
    operations: list[Observation], log: Reading, profile: Profile, claimed: set[Launch], catalog: Catalog
) -> list[Observation]:
    """A log's operations with their kernels in this profile, which are added to `claimed`."""
    pairing = join.pair(log.times, log.operations, profile)
    if not pairing:
        return operations
    measured, threads = list(operations), by_thread((), (each for each in profile.operators if each.module))
    # A log that begins in a warm process, as that of `watch` does, lacks the trials which chose its plans.
    was_tuned_before = not log.opens_process and benchmark_switch(profile.operators)
    for position, paired in pairing.calls.items():
        calls = [call for call in paired if claimed.isdisjoint(call)]  # Logs may overlap.
        op = measured[position].measured(measure(calls, catalog))
        if was_tuned_before and op.family == CONVOLUTION and not op.trial:
            op = replace(op, usage=replace(op.usage, tuned=True))
        measured[position] = op.named(module_names([op.name, *(_module_of(call[0], threads) for call in calls)]))
        claimed.update(launch for call in calls for launch in call)
    return _in_pytorch(measured, profile) if profile.format == "torch-trace" else measured


def _module_of(launch: Launch, threads: Mapping[tuple[int, int], Thread]) -> str | None:
    thread = threads.get((launch.process, launch.thread))
    operator = thread.operator_at(launch.at_us) if thread else None
    return operator.module if operator else None


def _in_pytorch(operations: Sequence[Observation], profile: Profile) -> list[Observation]:
    """A log's operations, with what the trace of their run says of the framework."""
    switch = tf32_switch(profile.operators)

    def is_traced(op: Observation) -> bool:
        """The switch is cuDNN's. cuBLAS has another."""
        return op.family != MATMUL and all(process in profile.processes for _, process in op.processes)

    return [op.under(framework=PYTORCH, tf32_allowed=switch if is_traced(op) else op.tf32_allowed) for op in operations]


@dataclass(frozen=True)
class _Logs:
    """Logs taken together, as every profile that finds no partner is held against them."""

    readings: Sequence[Reading]

    @cached_property
    def processes(self) -> set[int]:
        return {process for log in self.readings for op in log.operations for _, process in op.processes}

    @cached_property
    def named_processes(self) -> str:
        return listed(sorted(self.processes), most=4)

    @cached_property
    def capabilities(self) -> set[tuple[int, int] | None]:
        return {log.input.gpu.capability if log.input.gpu else None for log in self.readings}


def _why_another_run(reading: Reading, profile: Profile, logs: _Logs) -> str | None:
    if profile.processes and not profile.processes & logs.processes:
        theirs = listed(sorted(profile.processes), most=4)
        return f"they are from different runs (process {theirs} against {logs.named_processes})"
    if profile.device and reading.input.gpu and not logs.capabilities & {None, reading.input.gpu.capability}:
        return "they are from different runs, on different GPUs"
    if profile.launches and profile.epoch_us is not None and not profile.replayed:
        return "their calls do not fall together in any time zone, so they are from different runs or parts of a run"
    return None


def _blind_spots(profile: Profile, catalog: Catalog, *, has_log: bool) -> Iterator[str]:
    if profile.replayed:
        unseen = "a log sees its operations only once, at capture" if has_log else "they belong to no operator"
        yield f"{counted(profile.replayed, 'kernel')} ran from a CUDA graph: {unseen}, so no shapes are known for them."
    tritons = [kernel.name for kernel in profile.kernels if classify_kernel(kernel.name).family == "Triton"]
    if compiled := [name for name in tritons if catalog.verdict(name)[0] is Verdict.UNKNOWN]:
        are_math = any(classify_kernel(name).could_be_math for name in compiled)
        doubt = (
            "their names do not tell whether they use Tensor Cores" if are_math else "none of them multiplies matrices"
        )
        yield f"torch.compile or Triton made {counted(len(compiled), 'kernel')}, which no log can see; {doubt}."
    if earlier := sum(timeline.kernels_before_steps() for timeline in profile.timelines):
        kernels = counted(earlier, "kernel")
        yield f"kernel time includes {kernels} from before the first marked step; the step's figures do not."
    # A trace's own remark says what it lacks, and whole graphs count in the shares.
    if profile.is_partial and profile.format != "torch-trace" and not profile.graphs_us:
        noun = "export" if profile.format == "nsys-sqlite" else "table"
        yield f"the {noun} lists only part of the GPU's time, so shares are of the listed kernels."


def _assumed_type(kernels: int) -> str:
    return (
        f"the 'no' of {counted(kernels, 'kernel')} without a type in the name holds for the types that the other math "
        "kernels have; collect the counters of the other types to be sure."
    )


def _undecided(kernels: int) -> str:
    return (
        f"the zeros of {counted(kernels, 'kernel')} prove nothing, since the counters watch only some of the types "
        "that Tensor Cores take; collect those of the other types too."
    )
