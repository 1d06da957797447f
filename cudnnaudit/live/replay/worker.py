"""The child process that replays convolutions. It answers the requests that a `Child` sends."""

from __future__ import annotations

import os
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from math import inf
from typing import Any

from cudnnaudit.errors import MissingError
from cudnnaudit.families.convolution.case import ConvolutionCase
from cudnnaudit.live.replay.child import Stage
from cudnnaudit.live.requirements import current_gpu, require_gpu
from cudnnaudit.model.audit import Operation
from cudnnaudit.model.records import Version
from cudnnaudit.model.reproduction import Machine, ReplayMeasurement, Timing

if sys.platform == "win32":
    from multiprocessing.connection import PipeConnection as Connection
else:
    from multiprocessing.connection import Connection

EXACT_RESULT = "exact result"
"""The stage in which the result is computed against which the fixes' errors are measured."""
_LONG_US = 50_000
_HOPELESS_RATIO = 2
"""A fix is timed only once if that takes this many times as long as the original, and over `_LONG_US`."""
_QUOTED_CHARACTERS = 200


def main() -> None:
    parent = connect()
    try:
        require_gpu()
    except MissingError as error:
        parent.send(error)
        return
    serve(parent, {"machine": machine, "observe": observe, "measure": measure})


def connect() -> Connection:
    """This process's end of the connection, whose handle is its argument."""
    handle = int(sys.argv[1])
    # A program that a library starts must not hold the connection open, or a crash would look like a hang.
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, False)
    else:
        os.set_inheritable(handle, False)
    return Connection(handle)


def serve(parent: Connection, functions: dict[str, Callable[..., Any]]) -> None:
    """Says that it is ready, and calls the functions by name until the parent is gone. A generator answers often."""
    parent.send(None)
    with suppress(EOFError, ConnectionError):
        while True:
            name, arguments = parent.recv()
            try:
                result = functions[name](*arguments)
                answers = result if isinstance(result, Iterator) else [result]
                for answer in answers:
                    parent.send(answer)
            except Exception as error:  # Whatever it is, it costs this request only.
                parent.send(RuntimeError(cause(error)))


def cause(error: Exception) -> str:
    text = str(error).strip().partition("\n")[0][:_QUOTED_CHARACTERS] or type(error).__name__
    return "it does not fit in this GPU's memory" if "out of memory" in text or "ALLOC_FAILED" in text else text


def machine() -> Machine:
    import torch

    number = torch.backends.cudnn.version()  # type: ignore[no-untyped-call]
    uuid = getattr(torch.cuda.get_device_properties(0), "uuid", None)
    version = Version.from_number(number) if number else None
    return Machine(current_gpu(), version, str(torch.__version__), uuid=f"GPU-{uuid}" if uuid else None)


def observe(case: ConvolutionCase) -> Operation:
    """The convolution as the replay's own log and kernels show it."""
    from cudnnaudit.live.replay.standalone.operands import random_values

    return _watched(_warm_call(case, random_values(case)))


def measure(cases: Sequence[ConvolutionCase], with_errors: bool) -> Iterator[Stage | list[ReplayMeasurement]]:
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
    calls: dict[ConvolutionCase, Callable[[], Any]] = {}
    results: dict[ConvolutionCase, ReplayMeasurement] = {}
    hopeless_us = inf
    for case in cases:
        yield Stage(case)
        try:
            call = _warm_call(case, values)
            once = measuring.microseconds(call, 1, 0)
            if once > hopeless_us:  # Its rounds could take minutes, and tell no more.
                results[case] = ReplayMeasurement(Timing(once, once, once))
                continue
            if case == cases[0]:
                hopeless_us = max(_HOPELESS_RATIO * once, _LONG_US)
            error = None if exact is None else measuring.relative_error(cases[0], call(), exact)
            results[case] = ReplayMeasurement(None, error, _watched(call).tensor_cores)
            calls[case] = call
        except RuntimeError as failure:
            results[case] = ReplayMeasurement(failure=cause(failure))
            torch.cuda.synchronize()  # It raises if this case has spoilt the GPU for the others.
    yield Stage(None)
    for case, samples in zip(calls, measuring.interleaved(list(calls.values())), strict=True):
        results[case] = replace(results[case], timing=Timing(*statistics.quantiles(samples)))
    yield [results[case] for case in cases]


def _warm_call(case: ConvolutionCase, values: list[Any]) -> Callable[[], Any]:
    import torch

    from cudnnaudit.live.replay.standalone.c_call import c_call
    from cudnnaudit.live.replay.standalone.operands import operands
    from cudnnaudit.live.replay.standalone.pytorch_call import pytorch_call

    make_call = c_call if case.math_type else pytorch_call
    call = make_call(case, *operands(case, values))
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
