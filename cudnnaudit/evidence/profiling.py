"""Brings a run's profiles to its logs: pairs what can be paired, and says what cannot."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cudnnaudit.evidence import join
from cudnnaudit.evidence.catalog import Catalog
from cudnnaudit.evidence.classifier import classify_kernel
from cudnnaudit.evidence.measurements import measure
from cudnnaudit.evidence.operators import traced_operations
from cudnnaudit.families.convolution.operators import tf32_switch
from cudnnaudit.model.audit import Reading
from cudnnaudit.model.kernels import Kernel
from cudnnaudit.model.names import CONVOLUTION, PYTORCH, Purpose
from cudnnaudit.model.operations import Observation
from cudnnaudit.model.profiles import Launch, Profile
from cudnnaudit.model.wording import counted, listed


class Profiled(NamedTuple):
    operations: list[Observation]
    kernels: tuple[Kernel, ...]
    notes: list[str]
    refusals: list[str]
    """A sentence for each profile that is not of any log's run."""


def apply_profiles(readings: Sequence[Reading]) -> Profiled:
    profiles = [(index, profile) for index, reading in enumerate(readings) for profile in reading.profiles]
    catalog = Catalog(profiles)
    by_input = [list(reading.operations) for reading in readings]
    logs = {index: reading for index, reading in enumerate(readings) if reading.operations}
    processes = {index: {moment.process for moment in log.times} for index, log in logs.items()}
    notes, refusals = [], []
    for index, profile in profiles:
        source = readings[index].input
        claimed: set[Launch] = set()
        for log_index, log in logs.items():
            if processes[log_index] & profile.processes:
                by_input[log_index] = _paired(by_input[log_index], log, profile, claimed, catalog)
        by_input[index] += traced_operations(profile, index, source.gpu, claimed, catalog)
        if any(op.first_line is None and op.w is None for op in by_input[index]):
            notes.append(f"{source.path}: what only the trace shows has no shapes; profile with record_shapes=True.")
        if logs and profile.kernels and not claimed:
            if cause := _why_another_run(readings[index], profile, list(logs.values())):
                refusals.append(f"{source.path} is not paired with the log: {cause}.")
            elif not profile.replayed:
                notes.append(
                    f"{source.path}: the profile has no times to pair by, so its kernels stand beside the log."
                )
        notes += (f"{source.path}: {note}" for note in _blind_spots(profile, has_log=bool(logs)))
    operations = [op for found in by_input for op in found]
    of_convolutions = (
        launch for op in operations if op.family == CONVOLUTION for call in op.launches for launch in call
    )
    return Profiled(operations, catalog.kernels(of_convolutions), notes, refusals)


def _paired(
    operations: list[Observation], log: Reading, profile: Profile, claimed: set[Launch], catalog: Catalog
) -> list[Observation]:
    """A log's operations with their kernels in this profile, which are added to `claimed`."""
    pairing = join.pair(log.times, log.operations, profile)
    if not pairing:
        return operations
    measured = list(operations)
    for position, paired in pairing.calls.items():
        calls = [call for call in paired if claimed.isdisjoint(call)]  # Logs may overlap.
        measured[position] = measured[position].measured(measure(calls, catalog))
        claimed.update(launch for call in calls for launch in call)
    return _in_pytorch(measured, profile) if profile.format == "torch-trace" else measured


def _in_pytorch(operations: Sequence[Observation], profile: Profile) -> list[Observation]:
    """A log's operations, with what the trace of their run says of the framework."""
    switch = tf32_switch(profile.operators)

    def is_traced(op: Observation) -> bool:
        return all(process in profile.processes for _, process in op.processes)

    return [op.under(framework=PYTORCH, tf32_allowed=switch if is_traced(op) else op.tf32_allowed) for op in operations]


def _why_another_run(reading: Reading, profile: Profile, logs: Sequence[Reading]) -> str | None:
    ours = {process for log in logs for op in log.operations for _, process in op.processes}
    if profile.processes and not profile.processes & ours:
        theirs = listed(sorted(profile.processes), most=4)
        return f"they are from different runs (process {theirs} against {listed(sorted(ours), most=4)})"
    gpus = {log.input.gpu and log.input.gpu.capability for log in logs}
    if profile.device and reading.input.gpu and not gpus & {None, reading.input.gpu.capability}:
        return "they are from different runs, on different GPUs"
    if profile.launches and profile.epoch_us is not None and not profile.replayed:
        return "their calls do not fall together in any time zone, so they are from different runs or parts of a run"
    return None


def _blind_spots(profile: Profile, *, has_log: bool) -> Iterator[str]:
    if profile.replayed:
        unseen = "a log sees its convolutions only once, at capture" if has_log else "they belong to no operator"
        yield f"{counted(profile.replayed, 'kernel')} ran from a CUDA graph: {unseen}, so only their names are judged."
    if compiled := sum(classify_kernel(kernel.name).family == "Triton" for kernel in profile.kernels):
        are_math = any(_is_triton_math(kernel.name) for kernel in profile.kernels)
        doubt = "their names do not tell whether they use Tensor Cores" if are_math else "none of them is a convolution"
        yield f"torch.compile or Triton made {counted(compiled, 'kernel')}, which a cuDNN log cannot see; {doubt}."
    if profile.is_partial:
        yield "the table lists only part of the GPU's time, so shares are of the listed kernels."


def _is_triton_math(name: str) -> bool:
    named = classify_kernel(name)
    return named.family == "Triton" and named.purpose is not Purpose.COMPILED
