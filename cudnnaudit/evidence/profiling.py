"""Brings a run's profiles to its logs: pairs what can be paired, and says what cannot."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from cudnnaudit.evidence import join, operators
from cudnnaudit.evidence.catalog import Catalog
from cudnnaudit.evidence.classifier import classify_kernel
from cudnnaudit.evidence.measurements import measured
from cudnnaudit.model.audit import Operation, Reading
from cudnnaudit.model.kernels import Kernel
from cudnnaudit.model.names import Purpose
from cudnnaudit.model.profiles import Launch, Profile
from cudnnaudit.model.wording import counted, listed


class Profiled(NamedTuple):
    operations: list[Operation]
    kernels: tuple[Kernel, ...]
    notes: list[str]
    refusals: list[str]
    """A sentence for each profile that is not of any log's run."""


def apply_profiles(readings: Sequence[Reading]) -> Profiled:
    profiles = [(index, profile) for index, reading in enumerate(readings) for profile in reading.profiles]
    catalog = Catalog(profiles)
    operations = [list(reading.operations) for reading in readings]
    logs = [index for index, reading in enumerate(readings) if reading.operations]
    processes = {log: {moment.process for moment in readings[log].times} for log in logs}
    of_convolutions: list[Launch] = []
    notes, refusals = [], []
    for index, profile in profiles:
        claimed: set[Launch] = set()
        candidates = (log for log in logs if processes[log] & profile.processes)
        pairings = ((log, join.pair(readings[log].times, readings[log].operations, profile)) for log in candidates)
        for log, pairing in ((log, pairing) for log, pairing in pairings if pairing):
            for position, paired in pairing.calls.items():
                calls = [call for call in paired if claimed.isdisjoint(call)]  # Logs may overlap.
                op = operations[log][position] = measured(operations[log][position], calls, catalog)
                launches = [launch for call in calls for launch in call]
                claimed.update(launches)
                of_convolutions += launches if op.kind.is_convolution else ()
            if profile.format == "torch-trace":
                operations[log] = _in_pytorch(operations[log], profile)
        for op, calls in operators.convolutions(profile, index, claimed):
            operations[index].append(measured(replace(op, gpu=readings[index].input.gpu), calls, catalog))
            of_convolutions += (launch for call in calls for launch in call)
        path = readings[index].input.path
        if any(op.first_line is None and op.w is None for op in operations[index]):
            notes.append(f"{path}: what only the trace shows has no shapes; profile with record_shapes=True.")
        if logs and profile.kernels and not claimed:
            if cause := _why_another_run(readings[index], profile, [readings[log] for log in logs]):
                refusals.append(f"{path} is not paired with the log: {cause}.")
            elif not profile.replayed:
                notes.append(f"{path}: the profile has no times to pair by, so its kernels stand beside the log.")
        notes += (f"{path}: {note}" for note in _blind_spots(profile, has_log=bool(logs)))
    return Profiled([op for each in operations for op in each], catalog.kernels(of_convolutions), notes, refusals)


def _in_pytorch(operations: Sequence[Operation], profile: Profile) -> list[Operation]:
    """A log's operations, with what the trace of their run says of the framework."""
    switch = operators.tf32_switch(profile.operators)
    return [
        replace(op, framework="PyTorch", tf32_allowed=switch if is_traced else op.tf32_allowed)
        for op in operations
        for is_traced in [{process for _, process in op.processes} <= profile.processes]
    ]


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
