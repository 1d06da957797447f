"""The child process that replays convolutions. It answers pickled requests on its standard streams."""

from __future__ import annotations

import os
import pickle
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from math import inf
from typing import IO, Any

from cudnnaudit.errors import MissingError
from cudnnaudit.live.replay.child import Stage
from cudnnaudit.live.replay.standalone.case import Case
from cudnnaudit.live.requirements import current_gpu, require_gpu
from cudnnaudit.model.audit import Operation
from cudnnaudit.model.records import Version
from cudnnaudit.model.reproduction import Machine, ReplayMeasurement, Timing

EXACT_RESULT = "exact result"
_LONG_US = 50_000


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must not land among the answers.
    try:
        require_gpu()
    except MissingError as error:
        _send(answers, error)
        return
    serve(sys.stdin.buffer, answers, {"machine": machine, "observe": observe, "measure": measure})


def serve(requests: IO[bytes], answers: IO[bytes], functions: dict[str, Callable[..., Any]]) -> None:
    _send(answers, None)
    with suppress(EOFError):
        while True:
            name, arguments = pickle.load(requests)
            try:
                result = functions[name](*arguments)
                for answer in result if isinstance(result, Iterator) else [result]:
                    _send(answers, answer)
            except Exception as error:  # Whatever it is, it costs this request only.
                _send(answers, RuntimeError(cause(error)))


def cause(error: Exception) -> str:
    text = str(error).strip().partition("\n")[0][:200] or type(error).__name__
    return "it does not fit in this GPU's memory" if "out of memory" in text or "ALLOC_FAILED" in text else text


def machine() -> Machine:
    import torch

    number = torch.backends.cudnn.version()  # type: ignore[no-untyped-call]
    uuid = getattr(torch.cuda.get_device_properties(0), "uuid", None)
    version = Version.from_number(number) if number else None
    return Machine(current_gpu(), version, str(torch.__version__), uuid=f"GPU-{uuid}" if uuid else None)


def observe(case: Case) -> Operation:
    """The convolution as the replay's own log and kernels show it."""
    from cudnnaudit.live.replay.standalone.operands import random_values

    return _watched(_warm_call(case, random_values(case)))


def measure(cases: Sequence[Case], with_errors: bool) -> Iterator[Stage | list[ReplayMeasurement]]:
    """The first case is the convolution as it ran; the others are its fixes."""
    import torch

    from cudnnaudit.live.replay.standalone import measuring
    from cudnnaudit.live.replay.standalone.operands import random_values

    torch.cuda.empty_cache()
    values, exact = random_values(cases[0]), None
    if with_errors:
        yield Stage(EXACT_RESULT)
        exact = measuring.exact_result(cases[0], values)
        torch.cuda.synchronize()
    calls, results, hopeless = {}, {}, inf
    for case in cases:
        yield Stage(case)
        try:
            call = _warm_call(case, values)
            once = measuring.microseconds(call, 1, 0)
            if once > hopeless:  # Its rounds could take minutes, and tell no more.
                results[case] = ReplayMeasurement(Timing(once, once, once))
                continue
            hopeless = max(2 * once, _LONG_US) if case == cases[0] else hopeless
            error = None if exact is None else measuring.relative_error(cases[0], call(), exact)
            results[case], calls[case] = ReplayMeasurement(None, error, _watched(call).tensor_cores), call
        except RuntimeError as failure:
            results[case] = ReplayMeasurement(failure=cause(failure))
            torch.cuda.synchronize()  # It raises if this case has spoilt the GPU for the others.
    yield Stage(None)
    for case, samples in zip(calls, measuring.interleaved(list(calls.values())), strict=True):
        results[case] = replace(results[case], timing=Timing(*statistics.quantiles(samples)))
    yield [results[case] for case in cases]


def _warm_call(case: Case, values: list[Any]) -> Callable[[], Any]:
    import torch

    from cudnnaudit.live.replay.standalone.c_call import c_call
    from cudnnaudit.live.replay.standalone.operands import operands
    from cudnnaudit.live.replay.standalone.pytorch_call import pytorch_call

    call = (c_call if case.math_type else pytorch_call)(case, *operands(case, values))
    call()
    torch.cuda.synchronize()
    return call


def _watched(call: Callable[[], Any]) -> Operation:
    from cudnnaudit.live.watch import watch

    with watch() as audit:
        call()
    if not audit.report.convolutions:
        raise RuntimeError(" ".join(("neither its log nor its trace shows the convolution.", *audit.report.notes)))
    return audit.report.convolutions[0]


def _send(answers: IO[bytes], answer: object) -> None:
    answers.write(pickle.dumps(answer))
    answers.flush()
