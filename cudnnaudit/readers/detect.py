"""Says, in words that help, why an input cannot be read."""

from __future__ import annotations

import re
import shlex

_LOG = re.compile(rb"CuDNN \(v\d|Function cudnn\w+\(\) called|cuBLAS \(v\d|\[cublasLt\]\[")
_CONTROL = re.compile(rb"[\x00-\x07\x0e-\x1a\x1c-\x1f]")
_UTF16_TEXT = re.compile(rb"(?:[\t\n\r -~]\0){16}")
_SNIFFED = 8192
_MOST_CONTROL_BYTES = 0.02
"""Their largest share in a text. Random bytes have a tenth."""
_TAR_MAGIC_OFFSET = 257

_ARCHIVES = {b"PK\x03\x04": "zip", b"7z\xbc\xaf": "7z", b"Rar!": "rar"}
_FOREIGN = {
    b"[cudnn_frontend]": "this is the cuDNN frontend's log (CUDNN_FRONTEND_LOG_INFO), not cuDNN's API log",
    b"CUBLAS_STATUS_": "this quotes cuBLAS messages, but holds no record of its logs",
    b"CUDNN_STATUS_": "this quotes cuDNN messages, but holds no record of the API log",
}

HOW_TO_LOG = (
    "To write a cuDNN log, set these before the program starts:\n"
    "  cuDNN 9:        CUDNN_LOGLEVEL_DBG=3 CUDNN_LOGDEST_DBG=cudnn.%i.log\n"
    "  cuDNN 7 and 8:  CUDNN_LOGINFO_DBG=1 CUDNN_LOGDEST_DBG=cudnn.%i.log\n"
    "For matrix products:  CUBLASLT_LOG_LEVEL=2 CUBLASLT_LOG_FILE=cublaslt.%i.log\n"
    "%i becomes the process id. The log's folder must exist."
)
HOW_TO_LOG_PRODUCTS = (
    "To log every matrix product, set these before the program starts:\n"
    "  CUBLASLT_LOG_LEVEL=2 CUBLASLT_LOG_FILE=cublaslt.%i.log\n"
    "%i becomes the process id. The log's folder must exist."
)


def why_binary(head: bytes, name: str) -> str | None:
    """Why the input that starts with `head` is no text. None for text, and for a log with binary noise in it."""
    if head.startswith(b"NVIDIA Tegra Profiler Report") or name.endswith((".nsys-rep", ".qdrep")):
        return f"this is an Nsight Systems report; export it with `nsys export --type sqlite {shlex.quote(name)}`"
    if head.startswith(b"NVR\0") or name.endswith(".ncu-rep"):
        return f"this is an Nsight Compute report; export it with `ncu --csv --page raw --import {shlex.quote(name)}`"
    if head.startswith(b"ustar", _TAR_MAGIC_OFFSET):
        return "this is a tar archive; unpack it and pass the folder"
    for magic, archive in _ARCHIVES.items():
        if head.startswith(magic):
            return f"this is a {archive} archive; unpack it and pass the folder"
    sample = head[:_SNIFFED]
    if len(_CONTROL.findall(sample)) <= _MOST_CONTROL_BYTES * len(sample) or _LOG.search(head):
        return None
    if 2 * sum(map(len, _UTF16_TEXT.findall(sample))) > len(sample):
        return "this is UTF-16 text without a byte order mark; save it as UTF-8"
    return "this is a binary file, neither a cuDNN log nor a profile"


def why_foreign(head: bytes) -> str:
    """What to say of a text in which no reader found anything."""
    cause = next(
        (cause for mark, cause in _FOREIGN.items() if mark in head),
        "this is neither a cuDNN API log nor a profile that we read",
    )
    return (
        f"{cause}; write a log with CUDNN_LOGLEVEL_DBG=3 (cuDNN 9) or CUDNN_LOGINFO_DBG=1, and CUDNN_LOGDEST_DBG=FILE"
    )
