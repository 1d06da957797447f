from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from cudnnaudit.model.audit import Run
from cudnnaudit.model.names import Purpose, Severity
from cudnnaudit.model.wording import family_plural, listed, percent
from cudnnaudit.rules.rule import Cause, Gate, KnownBy, rule

_WORTH_NAMING = 0.05
_KERNELS_NAMED = 3
_FIXES = {
    Purpose.NORMALISATION: "fold batch norm into the convolutions for inference; in training, go channels-last",
    Purpose.COPY: "avoid copies between layers (.contiguous(), torch.cat, casts), or fuse them with torch.compile",
    Purpose.ELEMENTWISE: "fuse the elementwise operations, as torch.compile does",
    Purpose.COMMUNICATION: "overlap communication with computation, or use larger batches",
}


@rule("time-elsewhere", Severity.NOTE, gate=Gate.NEVER, known_by=KnownBy.IDENTITY)
def time_elsewhere(run: Run) -> Iterator[Cause]:
    """A profile shows that convolutions, matrix products and attention are the smaller part of GPU time.

    Then Tensor Cores can gain little, however well they are used: half precision can even lose, because it adds
    casts. The finding names what is larger. It counts kernel time only, since logging stretches the gaps between
    kernels.
    """
    if not run.gpu_time_us or any(source.is_partial for source in run.inputs):
        return
    elsewhere: dict[Purpose, float] = defaultdict(float)
    for kernel in run.kernels:
        if not (kernel.purpose.family or kernel.purpose is Purpose.HELPER or run.serves_convolutions(kernel)):
            elsewhere[kernel.purpose] += kernel.unclaimed_us / run.gpu_time_us
    ranked = sorted(elsewhere.items(), key=lambda item: -item[1])
    share = max(1 - sum(elsewhere.values()), 0)
    # Kernels that we cannot place may be math.
    if share + elsewhere.get(Purpose.UNKNOWN, 0) >= 0.5:
        return
    named = ", ".join(f"{purpose} {percent(part)}" for purpose, part in ranked if part >= _WORTH_NAMING)
    leading = ranked[0][0]
    largest = [kernel for kernel in run.kernels if kernel.purpose is leading and kernel.unclaimed_us][:_KERNELS_NAMED]
    fix = _FIXES.get(leading, "look at these kernels first")
    yield Cause(_message(run, share), f"the rest goes to {named}", fix, kernels=largest, is_ranked=False)


def _message(run: Run, share: float) -> str:
    families = [family_plural(name) for name in run.work.by_family]
    if not families:
        return "no convolution, matrix product or attention ran"
    return f"{listed(families)} take only {percent(share)} of the GPU's time"
