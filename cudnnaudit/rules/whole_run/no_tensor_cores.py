from __future__ import annotations

from collections.abc import Iterator

from cudnnaudit.model.audit import Run
from cudnnaudit.model.names import Severity
from cudnnaudit.rules.rule import Cause, Gate, KnownBy, rule


@rule("no-tensor-cores", Severity.NOTE, gate=Gate.ALWAYS, known_by=KnownBy.IDENTITY)
def no_tensor_cores(run: Run) -> Iterator[Cause]:
    """The GPU has no Tensor Cores.

    They came with Volta (compute capability 7.0). The GTX 16 series and the small Turing Quadros (T400 to T2000)
    report 7.5 and have none. No setting can enable them, so the rules that advise on them stay silent.
    """
    for gpu in dict.fromkeys(each.gpu for each in run.inputs if each.gpu and not each.gpu.has_tensor_cores):
        why = "this Turing chip was built without them" if gpu.capability >= (7, 0) else "it predates Volta"
        fix = "no setting enables them: half precision saves memory here, and may not save time"
        yield Cause(f"{gpu.name} has no Tensor Cores", why, fix)
