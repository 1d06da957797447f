"""Recognises a trace in Chrome's JSON format, and reads it as torch.profiler's."""

from __future__ import annotations

import re

from cudnnaudit.errors import InputError
from cudnnaudit.readers import torch_trace
from cudnnaudit.readers.interface import Contents, OpenInput

_ARRAY_OF_EVENTS = re.compile(rb'\s*\[\s*\{[^{}]*"ph"')


def recognises(head: bytes) -> bool:
    """A trace is an object with `traceEvents`, or the bare array of those events."""
    if head.lstrip().startswith(b"{"):
        return b'"traceEvents"' in head
    return _ARRAY_OF_EVENTS.match(head) is not None


def read(opened: OpenInput) -> Contents:
    try:
        return Contents(profiles=(torch_trace.read(opened.blocks, opened.every_operator),))
    except torch_trace.ForeignTraceError as error:
        raise InputError(opened.source.name, str(error)) from None
