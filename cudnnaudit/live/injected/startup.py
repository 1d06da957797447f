"""Runs as each Python of the program starts. It does next to nothing until a GPU framework is imported."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from .core import bytecode, injection
from .core.channel import CHANNEL_VARIABLE, Channel, Topic
from .core.imports import on_import
from .core.request import REQUEST, Request

if TYPE_CHECKING:
    from .profile.sampling import Sampler
    from .session import StepSession

_STEPLESS_FRAMEWORKS = ("jax", "tensorflow", "cupy", "onnxruntime", "tensorrt", "paddle", "mxnet", "numba.cuda")
"""We cannot find their steps, and record their kernels for a time instead."""


def start() -> None:
    folder = os.environ.get(CHANNEL_VARIABLE)
    asked = Channel(folder).notice(REQUEST) if folder else None
    if folder is None or asked is None:
        return
    injection.hide()
    on_import("subprocess", injection.pass_on)
    request = Request(**asked)
    if request.bytecode_folder:
        bytecode.keep_in(request.bytecode_folder)
    hook = _ProcessHook(Channel(folder), request)
    on_import("torch", hook.prepare_for_torch, is_before=True)
    on_import("torch", hook.follow_steps)
    for name in _STEPLESS_FRAMEWORKS:
        on_import(name, hook.follow_kernels)


class _ProcessHook:
    def __init__(self, channel: Channel, request: Request) -> None:
        self._channel, self._request = channel, request
        self._sampler: Sampler | None = None
        self._session: StepSession | None = None

    def prepare_for_torch(self, _torch: object) -> None:
        self._channel.send(Topic.HAS_TORCH)
        # Logs would slow every step. A PyTorch program is logged for one step, through the libraries' functions.
        for name, value in self._request.log_variables.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    def follow_steps(self, torch: Any) -> None:
        if str(torch.__version__).startswith("1."):
            self._channel.send(Topic.NOTE, f"Following steps needs PyTorch 2.0 or later, not {torch.__version__}.")
            return
        try:
            from .session import StepSession

            self._session = StepSession(self._channel, self._request)
            self._session.begin()
            torch.cuda._lazy_call(self._on_gpu)
        except Exception as error:  # Whatever this PyTorch lacks, its import must succeed.
            self._channel.send(Topic.NOTE, f"The steps of this PyTorch cannot be followed: {error!r}.")

    def follow_kernels(self, _framework: object = None) -> None:
        if not self._request.samples_kernels:
            return
        from .profile.sampling import Sampler

        self._sampler = self._sampler or Sampler(self._channel, self._request, self._expects_steps)
        self._sampler.start()

    def _on_gpu(self) -> None:
        self._channel.send(Topic.ON_GPU)
        if not self._expects_steps():
            self.follow_kernels()

    def _expects_steps(self) -> bool:
        return self._session is not None and self._session.expects_steps()
