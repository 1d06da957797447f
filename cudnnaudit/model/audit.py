"""The result of an audit: the run that its inputs show, and the findings."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from cudnnaudit.model.advice import Advice
from cudnnaudit.model.findings import Finding
from cudnnaudit.model.names import CONVOLUTION, KernelRole, Kind, Purpose, Severity, Verdict
from cudnnaudit.model.operations import Operation
from cudnnaudit.model.readings import ErrorGroup, Input
from cudnnaudit.model.schema import SCHEMA_VERSION
from cudnnaudit.model.whole_loop import HostLine, WholeLoop
from cudnnaudit.model.workload import Workload, time_by_verdict

if TYPE_CHECKING:
    from cudnnaudit.model.jobs import Collective, Straggler
    from cudnnaudit.model.kernels import Kernel
    from cudnnaudit.model.prediction import Prediction
    from cudnnaudit.model.ranks import Rank
    from cudnnaudit.model.recorded.engines import TensorRTEngine
    from cudnnaudit.model.steps import Phase, Steps

_FROM_AMPERE = r"ampere_|sm[89]\d_"
COSTLY_UNKNOWN = 0.05
"""Of the kernel time outside communication. Less without a verdict cannot hide a gain that is worth advice."""
_MUCH_CHECKING = 0.1


class KernelTime(NamedTuple):
    """A run's kernel time in total, and as shares from 0 to 1."""

    gpu_time_us: float
    convolution_time_us: float
    by_role: Mapping[KernelRole, float]
    math_by_verdict: Mapping[Verdict, float]
    graph_time_us: float


@dataclass(frozen=True)
class Run:
    """All that is known of the audited program: what the rules read."""

    inputs: tuple[Input, ...]
    operations: tuple[Operation, ...]
    errors: tuple[ErrorGroup, ...] = ()
    notes: tuple[str, ...] = ()
    """What limits the conclusions: an unknown GPU, damage."""
    kernels: tuple[Kernel, ...] = ()
    refusals: tuple[str, ...] = ()
    """The notes that say why a profile is not paired with the log."""
    engines: tuple[TensorRTEngine, ...] = ()
    omissions: tuple[str, ...] = ()
    """The notes that say which parts of the inputs do not count."""
    is_sequential: bool = False
    """Its processes ran one after another, so they are no ranks of one job."""
    steps_or_totals: Steps | None = None
    """A step, as a timeline or a printed table's totals show it."""
    framework: str | None = None
    """The one that ran the program, where the inputs tell."""
    prediction: Prediction | None = None
    """Set where nothing was measured, and all times are estimates."""
    ranks: tuple[Rank, ...] = ()
    """Those that have a timeline, by their numbers."""
    collectives: tuple[Collective, ...] = ()
    """Of the slowest rank, the costliest first."""
    straggler: Straggler | None = None

    @cached_property
    def slowest(self) -> Rank | None:
        """The rank that sets the pace. `steps` are its own."""
        return next((rank for rank in self.ranks if rank.steps is self.steps_or_totals), None)

    @property
    def phases(self) -> tuple[Phase, ...]:
        return self.slowest.phases if self.slowest else ()

    @property
    def loop(self) -> WholeLoop:
        timeline = self.steps_or_totals and self.steps_or_totals.timeline
        return timeline.loop if timeline else WholeLoop()

    @property
    def host_lines(self) -> tuple[HostLine, ...]:
        return self.loop.host_lines

    @property
    def steps(self) -> Steps | None:
        """Only as a timeline shows it."""
        found = self.steps_or_totals
        return found if found and found.has_timeline else None

    @property
    def replayed_share(self) -> float:
        """The part of the kernels that CUDA graphs launched."""
        return self.steps_or_totals.replayed_share if self.steps_or_totals else 0.0

    @property
    def predates_ampere(self) -> bool:
        """No GPU is named, but nvprof profiled it, which runs on no later one; and no kernel's name says otherwise."""
        profiled = [source for source in self.inputs if source.kernels]
        is_nvprofs = bool(profiled) and all("nvprof" in source.format and not source.gpu for source in profiled)
        return is_nvprofs and not any(re.search(_FROM_AMPERE, kernel.name) for kernel in self.kernels)

    @property
    def unreadable(self) -> list[Input]:
        return [source for source in self.inputs if source.error]

    @property
    def is_empty(self) -> bool:
        # What fills a graph's inputs says nothing of the work inside it.
        kernels = self.work.kernels if any(source.hides_graphs for source in self.inputs) else self.kernels
        return not (kernels or self.loop.is_on_cpu) and all(op.kind is Kind.OTHER for op in self.operations)

    @cached_property
    def work(self) -> Workload:
        """The operations of all families."""
        return Workload(
            tuple(op for op in self.operations if not op.trial and op.kind is not Kind.OTHER),
            tuple(kernel for kernel in self.kernels if kernel.role is KernelRole.MATH),
            is_profiled=bool(self.gpu_time_us),
            counts_loose_kernels=not self._has_unprofiled_outlier,
            graph_time_us=self.graph_time_us,
            unplaced_us=sum(kernel.unclaimed_us for kernel in self.unsettled if kernel.role is not KernelRole.MATH),
        )

    @cached_property
    def unsettled(self) -> tuple[Kernel, ...]:
        """Kernels that could be math and have no verdict, the costliest first. Empty if together they cost little."""
        undecided = {name for op in self.operations if op.tensor_cores is Verdict.UNKNOWN for name in op.kernels}
        found = [
            kernel
            for kernel in self.kernels
            if kernel.tensor_cores is Verdict.UNKNOWN
            and kernel.classification.could_be_math
            and (kernel.unclaimed_us or kernel.name in undecided)
        ]
        time_us = sum(kernel.gpu_time_us or 0 for kernel in found)
        is_costly = time_us > COSTLY_UNKNOWN * (self.gpu_time_us - self.communication_time_us)
        return tuple(found) if is_costly and not self.engines else ()  # An engine's layers have verdicts of their own.

    @cached_property
    def checking_us(self) -> float:
        """The time of the kernels with which an autotuner checks its candidates."""
        return sum(kernel.gpu_time_us or 0 for kernel in self.kernels if kernel.purpose is Purpose.TUNING)

    @property
    def is_of_autotuner(self) -> bool:
        """So much went to an autotuner's checks that the kernels of no operation may well be its candidates."""
        return self.checking_us > _MUCH_CHECKING * self.gpu_time_us

    @property
    def _has_unprofiled_outlier(self) -> bool:
        """Whether only some processes ran work without Tensor Cores, and the kernel totals may be of the others."""
        logged = [op for op in self.operations if op.family == CONVOLUTION and not op.trial]
        if not self.kernels or any(op.gpu_time_us for op in self.operations):
            return False
        processes = {process for op in logged for process in op.processes}
        profiled = sum(len(source.processes) or 1 for source in self.inputs if source.kernels)
        is_uneven = any(op.tensor_cores is Verdict.NO and op.processes != processes for op in logged)
        return is_uneven and profiled < len(processes)

    @cached_property
    def summary(self) -> Workload:
        """The convolutions."""
        own = self.work.of_family(CONVOLUTION)
        graph_time_us = self.graph_time_us if own.operations or own.kernels else 0.0
        return replace(own, counts_loose_kernels=False, graph_time_us=graph_time_us)

    @property
    def convolutions(self) -> tuple[Operation, ...]:
        return self.summary.operations

    def cost_of(self, op: Operation) -> float:
        """For ordering the operations of one family: its time or FLOPs."""
        family = self.summary if op.family == CONVOLUTION else self.work.by_family.get(op.family)
        return family.costs.get(op.id, 0) if family else 0

    @cached_property
    def gpu_time_us(self) -> float:
        """Of all kernels, those inside whole graphs included."""
        return sum(kernel.gpu_time_us or 0 for kernel in self.kernels) + self.graph_time_us

    @cached_property
    def graph_time_us(self) -> float:
        return sum(source.graph_time_us for source in self.inputs)

    @cached_property
    def communication_time_us(self) -> float:
        """The part of `gpu_time_us` in the kernels of collectives."""
        return sum(kernel.gpu_time_us or 0 for kernel in self.kernels if kernel.purpose is Purpose.COMMUNICATION)

    @cached_property
    def exposed_share(self) -> float:
        """The part of the communication that no compute hides. Without a timeline, all of it."""
        whole_us = sum(rank.steps.communication_us for rank in self.ranks)
        return sum(rank.exposed_communication_us for rank in self.ranks) / whole_us if whole_us else 1.0

    @property
    def costly_us(self) -> float:
        """`gpu_time_us` without the communication that compute hides, which costs nothing."""
        return self.gpu_time_us - self.communication_time_us * (1 - self.exposed_share)

    @cached_property
    def trials_us(self) -> float:
        """The kernel time of autotuning trials. They run once, and can fill a trace."""
        return sum(op.gpu_time_us or 0 for op in self.operations if op.trial)

    @property
    def lasting_us(self) -> float:
        """All other kernel time."""
        return max(self.gpu_time_us - self.trials_us, 0)

    @property
    def lasting_role_shares(self) -> Mapping[KernelRole, float]:
        """As `role_shares`, without autotuning trials."""
        roles = {kernel.name: kernel.role for kernel in self.kernels}
        times = {role: share * self.gpu_time_us for role, share in self.role_shares.items()}
        for launch in (launch for op in self.operations if op.trial for call in op.launches for launch in call):
            times[roles[launch.name]] -= launch.duration_us
        # Rounded, so that a role which only trials had comes to nothing.
        return {role: max(round(time_us, 3), 0) / (self.lasting_us or 1) for role, time_us in times.items()}

    @property
    def profile(self) -> KernelTime | None:
        if not self.gpu_time_us:
            return None
        by_verdict = dict(self.math_shares)
        del by_verdict[Verdict.LIKELY]  # No kernel has this verdict.
        return KernelTime(self.gpu_time_us, self.convolution_time_us, self.role_shares, by_verdict, self.graph_time_us)

    @property
    def math_shares(self) -> Mapping[Verdict, float]:
        """The time of all math kernels, matrix products and attention included, by verdict."""
        return time_by_verdict(self.work.kernels)

    @property
    def role_shares(self) -> Mapping[KernelRole, float]:
        total = self.gpu_time_us or 1
        return {
            role: sum(kernel.gpu_time_us or 0 for kernel in self.kernels if kernel.role is role) / total
            for role in KernelRole
        }

    def serves_convolutions(self, kernel: Kernel) -> bool:
        """Whether launches that belong to no operation are a convolution's all the same."""
        is_helper = kernel.role is KernelRole.LAYOUT or kernel.purpose is Purpose.HELPER
        return kernel.purpose.is_convolution or (is_helper and self._has_loose_convolutions)

    @cached_property
    def _has_loose_convolutions(self) -> bool:
        return any(kernel.purpose.is_convolution and kernel.unclaimed_calls for kernel in self.kernels)

    @cached_property
    def convolution_time_us(self) -> float:
        loose = sum(kernel.unclaimed_us for kernel in self.kernels if self.serves_convolutions(kernel))
        return loose + sum(op.gpu_time_us or 0 for op in self.convolutions)

    def math_kernels(self, operations: Iterable[Operation]) -> list[Kernel]:
        names = {name for op in operations for name in op.kernels}
        return [kernel for kernel in self.work.kernels if kernel.name in names]


@dataclass(frozen=True)
class Audit(Run):
    """A run and its findings, most severe and costly first."""

    schema_version: ClassVar[int] = SCHEMA_VERSION
    findings: tuple[Finding, ...] = ()
    advice: tuple[Advice, ...] = ()
    """What to do, the largest expected gain first."""
    title: str = ""
    """What the report calls the run, where its inputs' names would say nothing: the program that was profiled."""

    def operations_of(self, finding: Finding) -> list[Operation]:
        return [self.operations[index] for index in finding.operations]

    @cached_property
    def findings_by_operation(self) -> Mapping[int, list[Finding]]:
        found: dict[int, list[Finding]] = {op.id: [] for op in self.operations}
        for finding in self.findings:
            for index in finding.operations:
                found[index].append(finding)
        return found

    def has_findings(self, at_least: Severity) -> bool:
        return any(finding.severity.rank >= at_least.rank and not finding.known for finding in self.findings)
