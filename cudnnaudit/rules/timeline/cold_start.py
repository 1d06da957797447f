from __future__ import annotations

from collections.abc import Iterator

from cudnnaudit.evidence.pace import is_cold
from cudnnaudit.model.audit import Run
from cudnnaudit.model.names import Severity
from cudnnaudit.model.wording import duration, percent
from cudnnaudit.remedies.remedy import Scope
from cudnnaudit.remedies.warm_up import WARM_UP
from cudnnaudit.rules.rule import Cause, rule
from cudnnaudit.rules.timeline.waiting import TRAITS


@rule("cold-start", Severity.WARNING, **TRAITS)
def cold_start(run: Run) -> Iterator[Cause]:
    """The profile is mostly the cost of first calls, so its times are not those of a later step.

    A first call loads libraries and kernels, allocates memory, starts the loader's workers, and lets cuDNN choose a
    plan; under `torch.compile` it compiles. That can take seconds, and happens once, or once for each new shape.

    Run a few steps before the profiler starts, or let `cudnnaudit profile` wait until they are warm. The verdicts on
    kernels still hold. The GPU's idle time is not judged.

    It fires when over half of the profile, and at least 20 ms, goes to such set-up, or to what the first marked step
    waits longer than the others.
    """
    steps = run.timing
    if steps and is_cold(steps):
        share, time = percent(steps.cold_us / steps.time_us), duration(steps.cold_us * steps.count)
        yield Cause(
            f"first calls take {share} of the profile",
            f"{time} went to loading, allocating, compiling or choosing plans, which later steps do not repeat",
            WARM_UP.advise(Scope.of_run(run)),
            remedies=(WARM_UP,),
            input=steps.input,
        )
