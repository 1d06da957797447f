from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from cudnnaudit.model.audit import Run
from cudnnaudit.model.names import Purpose, Severity
from cudnnaudit.model.wording import percent
from cudnnaudit.rules.rule import Cause, Gate, KnownBy, rule

_WORTH_NAMING = 0.05
_FIXES = {
    Purpose.NORMALISATION: "fold batch norm into the convolutions for inference; in training, go channels-last",
    Purpose.COPY: "avoid copies between layers (.contiguous(), torch.cat, casts), or fuse them with torch.compile",
    Purpose.ELEMENTWISE: "fuse the elementwise operations, as torch.compile does",
    Purpose.COMMUNICATION: "overlap communication with computation, or use larger batches",
}


@rule("time-elsewhere", Severity.NOTE, gate=Gate.NEVER, known_by=KnownBy.IDENTITY)
def time_elsewhere(run: Run) -> Iterator[Cause]:
    """A profile shows that convolutions are the smaller part of GPU time.

    Then Tensor Cores can gain little, however well they are used: half precision can even lose, because it adds
    casts. The finding names what is larger. It counts kernel time only, since logging stretches the gaps between
    kernels.

    Where a profile does not say which operator launched a matrix product, the product may be a 1×1 convolution, and
    is counted as one.
    """
    if not run.gpu_time_us or any(source.is_partial for source in run.inputs):
        return
    elsewhere: dict[Purpose, float] = defaultdict(float)
    has_convolutions = run.convolution_time_us > 0
    for kernel in run.kernels:
        may_be_convolution = has_convolutions and not run.inputs[kernel.input].names_operators
        if not (run.serves_convolutions(kernel) or (may_be_convolution and kernel.purpose is Purpose.GEMM)):
            elsewhere[kernel.purpose] += kernel.unclaimed_us / run.gpu_time_us
    ranked = sorted(elsewhere.items(), key=lambda item: -item[1])
    share = max(1 - sum(elsewhere.values()), 0)
    # Kernels that we cannot place may be convolutions.
    if share + elsewhere.get(Purpose.UNKNOWN, 0) >= 0.5:
        return
    named = ", ".join(f"{purpose} {percent(part)}" for purpose, part in ranked if part >= _WORTH_NAMING)
    largest = [kernel for kernel in run.kernels if kernel.purpose is ranked[0][0] and kernel.unclaimed_us][:3]
    message = f"convolutions take only {percent(share)} of the GPU's time" if has_convolutions else "no convolution ran"
    fix = _FIXES.get(ranked[0][0], "look at these kernels first")
    yield Cause(message, f"the rest goes to {named}", fix, kernels=largest, is_ranked=False)
