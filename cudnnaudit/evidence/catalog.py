"""The verdict on each kernel of a run: a hardware counter's where there is one, and else the name's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from cudnnaudit.evidence.classifier import classify_kernel
from cudnnaudit.model.gpu import Gpu
from cudnnaudit.model.kernels import Classification, Kernel
from cudnnaudit.model.names import Evidence, KernelRole, Purpose, Verdict
from cudnnaudit.model.profiles import KernelTotal, Launch, Profile

# The input types that each generation's Tensor Cores take, from the newest down.
_TENSOR_TYPES = (
    ((8, 9), {"float16", "int8", "bfloat16", "tf32", "fp8", "float64"}),
    ((8, 0), {"float16", "int8", "bfloat16", "tf32", "float64"}),
    ((0, 0), {"float16", "int8"}),
)


class Catalog:
    def __init__(self, profiles: Sequence[tuple[int, Profile]], gpus: Iterable[Gpu | None] = ()) -> None:
        """`gpus` holds the GPU of each profile."""
        kinds = {gpu and gpu.has_tensor_cores for gpu in gpus}
        self._lacks_tensor_cores = kinds == {False}
        self._profiles = profiles
        self._counted: dict[str, Verdict] = {}
        for _, profile in profiles:
            capability = (profile.device and profile.device.capability) or _TENSOR_TYPES[0][0]
            for kernel in profile.kernels:
                verdict = _by_counters(kernel, capability)
                if verdict and self._counted.get(kernel.name) is not Verdict.YES:
                    self._counted[kernel.name] = verdict

    def verdict(self, name: str) -> tuple[Verdict, Evidence]:
        if name in self._counted:
            return self._counted[name], Evidence.COUNTER
        if self._lacks_tensor_cores:  # A GTX 16 runs Tensor Core instructions on its plain units.
            return Verdict.NO, Evidence.KERNEL
        verdict = classify_kernel(name).tensor_cores
        return verdict, Evidence.NONE if verdict is Verdict.UNKNOWN else Evidence.KERNEL

    def classification(self, name: str) -> Classification:
        """Whatever its name suggests, a kernel that was seen on Tensor Cores does math."""
        named = classify_kernel(name)
        if self._counted.get(name) is Verdict.YES and named.role is not KernelRole.MATH:
            return replace(named, purpose=Purpose.GEMM)
        return named

    def kernels(self, claimed: Iterable[Launch]) -> tuple[Kernel, ...]:
        """One for each name, the costliest first. `claimed` are the launches that belong to operations."""
        claimed_calls: Counter[str] = Counter()
        claimed_us: dict[str, float] = {}
        for launch in claimed:
            claimed_calls[launch.name] += 1
            claimed_us[launch.name] = claimed_us.get(launch.name, 0) + launch.duration_us
        kernels = []
        for name, (index, calls, time) in self._totals().items():
            rest = calls - claimed_calls[name]
            rest_us = max((time or 0) - claimed_us.get(name, 0), 0) if rest else 0
            verdict, evidence = self.verdict(name)
            kernels.append(
                Kernel(
                    name,
                    self.classification(name),
                    tensor_cores=verdict,
                    evidence=evidence,
                    calls=calls,
                    gpu_time_us=time,
                    input=index,
                    unclaimed_calls=rest,
                    unclaimed_us=rest_us,
                )
            )
        return tuple(sorted(kernels, key=lambda kernel: -(kernel.gpu_time_us or 0)))

    def _totals(self) -> Mapping[str, tuple[int, int, float | None]]:
        """For each kernel: the first input that shows it, its calls and its time."""
        # Nsight Compute runs the program again, so beside another profile it gives verdicts and no further time.
        timed = [each for each in self._profiles if each[1].format != "ncu" and each[1].kernels] or self._profiles
        totals: dict[str, tuple[int, int, float | None]] = {}
        for index, profile in timed:
            for name, calls, time, _ in profile.kernels:
                first, calls_before, before = totals.get(name, (index, 0, None))
                totals[name] = (first, calls_before + calls, before if time is None else time + (before or 0))
        for index, profile in self._profiles:
            for kernel in profile.kernels:
                totals.setdefault(kernel.name, (index, kernel.calls, None))
        return totals


def _by_counters(kernel: KernelTotal, capability: tuple[int, int]) -> Verdict | None:
    if not kernel.tensor_ops:
        return None
    if any(kernel.tensor_ops.values()):
        return Verdict.YES
    # Zero proves `no` only if a counter watched the type that this kernel would have used.
    possible = next(types for since, types in _TENSOR_TYPES if capability >= since)
    named = classify_kernel(kernel.name).input_type
    tensor_type = "tf32" if named == "float32" else named
    watched = tensor_type in kernel.tensor_ops or possible <= kernel.tensor_ops.keys()
    return Verdict.NO if watched else None
