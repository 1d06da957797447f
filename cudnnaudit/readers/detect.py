"""Tells an input's format from its first bytes, and says in words that help why one cannot be read."""

from __future__ import annotations

import re
import shlex

_LOG = re.compile(rb"CuDNN \(v\d|Function cudnn\w+\(\) called")
_CONTROL = re.compile(rb"[\x00-\x07\x0e-\x1a\x1c-\x1f]")
_TRACE_EVENT = re.compile(rb'\s*\[\s*\{[^{}]*"ph"')
_TRTEXEC_EXPORT = re.compile(
    rb'\s*(?:\{\s*(?:"Bindings"[^{}]*)?"Layers"\s*:\s*\[|\[\s*\{\s*(?:"count"\s*:|[^{}]*"(?:computeMs|averageMs)"))'
)
_TRTEXEC_SIGNS = (b"TensorRT.trtexec", b"[TRT] ", b"=== Profile (", b"=== Performance summary ===")
_FENCE = re.compile(rb"```\w*")
_SNIFFED = 8192

_ARCHIVES = {b"PK\x03\x04": "zip", b"7z\xbc\xaf": "7z", b"Rar!": "rar"}
_FOREIGN = {
    b"[cudnn_frontend]": "this is the cuDNN frontend's log (CUDNN_FRONTEND_LOG_INFO), not cuDNN's API log",
    b"I! cuBLAS": "this is a cuBLAS log, not a cuDNN API log",
    b"CUDNN_STATUS_": "this quotes cuDNN messages, but holds no record of the API log",
}

HOW_TO_LOG = (
    "To write a cuDNN log, set these before the program starts:\n"
    "  cuDNN 9:        CUDNN_LOGLEVEL_DBG=3 CUDNN_LOGDEST_DBG=cudnn.%i.log\n"
    "  cuDNN 7 and 8:  CUDNN_LOGINFO_DBG=1 CUDNN_LOGDEST_DBG=cudnn.%i.log\n"
    "%i becomes the process id. The log's folder must exist."
)


def is_sqlite(head: bytes) -> bool:
    return head.startswith(b"SQLite format 3\0")


def is_chrome_trace(head: bytes) -> bool:
    start = head.lstrip()[:1]
    return (start == b"{" and b'"traceEvents"' in head) or (start == b"[" and _TRACE_EVENT.match(head) is not None)


def trtexec_export_start(head: bytes) -> int | None:
    """It may stand in a Markdown fence, after a few words."""
    fence = None if has_trtexec_log(head) else _FENCE.search(head, 0, _SNIFFED)
    return next((start for start in (0, fence.end() if fence else 0) if _TRTEXEC_EXPORT.match(head, start)), None)


def has_trtexec_log(head: bytes) -> bool:
    return any(sign in head for sign in _TRTEXEC_SIGNS)


def why_binary(head: bytes, name: str) -> str | None:
    """None for text, and for a log with binary noise in it."""
    if head.startswith(b"NVIDIA Tegra Profiler Report") or name.endswith((".nsys-rep", ".qdrep")):
        return f"this is an Nsight Systems report; export it with `nsys export --type sqlite {shlex.quote(name)}`"
    if head.startswith(b"NVR\0") or name.endswith(".ncu-rep"):
        return f"this is an Nsight Compute report; export it with `ncu --csv --page raw --import {shlex.quote(name)}`"
    if head[257:262] == b"ustar":
        return "this is a tar archive; unpack it and pass the folder"
    for magic, archive in _ARCHIVES.items():
        if head.startswith(magic):
            return f"this is a {archive} archive; unpack it and pass the folder"
    sample = head[:_SNIFFED]
    if len(_CONTROL.findall(sample)) * 50 > len(sample) and not _LOG.search(head):
        return "this is a binary file, neither a cuDNN log nor a profile"
    return None


def why_foreign(head: bytes) -> str:
    """For text in which nothing was recognised."""
    cause = next(
        (cause for mark, cause in _FOREIGN.items() if mark in head),
        "this is neither a cuDNN API log nor a profile that we read",
    )
    return (
        f"{cause}; write a log with CUDNN_LOGLEVEL_DBG=3 (cuDNN 9) or CUDNN_LOGINFO_DBG=1, and CUDNN_LOGDEST_DBG=FILE"
    )
