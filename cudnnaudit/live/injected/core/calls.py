"""Reports the end of each outermost call of a model or an optimizer.

The classes are wrapped once, as torch is imported, and never change again. Hooks on modules would take some layers
off their fused paths, and any later change could make torch.compile compile again.
"""

from __future__ import annotations

import functools
import itertools
import sys
import threading
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import FrameType, FunctionType
from typing import Any

import torch

from .imports import on_import
from .steps import CallKind

_WRAPPED = "_cudnnaudit_follows"
_NEAREST_FRAMES = 4


def _never() -> bool:
    return False


# torch.compile takes either for True, and so sees nothing of a wrapper but the call that it wraps.
_is_compiling: Callable[[], bool] = getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", None) or getattr(
    torch._utils, "is_compiling", _never
)


def _owner(module: torch.nn.Module, frame: FrameType | None) -> torch.nn.Module:
    """The model of whose method this is a call. A trainer calls the parts of its model, and never the whole."""
    for _ in range(_NEAREST_FRAMES):
        if frame is None:
            break
        caller = frame.f_locals.get("self") if frame.f_code.co_varnames[:1] == ("self",) else None
        if isinstance(caller, torch.nn.Module) and any(part is module for part in caller.modules()):
            module = caller
        frame = frame.f_back
    return module


class CallFollower:
    def __init__(self, on_call: Callable[[CallKind, Hashable], None], on_optimizer: Callable[[], None]) -> None:
        self._on_call, self._on_optimizer = on_call, on_optimizer
        self._is_within = {"model": False, "optimizer": False}
        """For all threads at once: autograd's and DataParallel's work for the thread that called."""
        self.is_on = True
        self.labels: dict[int, str] = {}
        """By a module's id, the name of the range in which its calls run."""
        self.models: weakref.WeakValueDictionary[int, torch.nn.Module] = weakref.WeakValueDictionary()
        """By the id of each module that was called outermost, the model that it is or belongs to."""
        self.has_weights = False
        self.on_start: Callable[[CallKind, Hashable, Sequence[Any], Mapping[str, Any]], None] | None = None
        """It is told of the start of each outermost call, with that call's arguments."""
        self.failure: Exception | None = None
        """What `on_start` raised. It must not reach the program."""
        self._keeps_gradients = False

    def is_within_call(self) -> bool:
        return any(self._is_within.values())

    def keeps_gradients(self) -> bool:
        """Whether a model's call under `on_start` was recorded for a backward pass."""
        return self._keeps_gradients

    def _start(self, call_kind: CallKind, caller: int, arguments: Sequence[Any], options: Mapping[str, Any]) -> None:
        model = self.models.get(caller)
        if model is not None and torch.is_grad_enabled():
            self._keeps_gradients |= any(weight.requires_grad for weight in model.parameters())
        try:
            if self.on_start:
                self.on_start(call_kind, caller, arguments, options)
        except Exception as error:
            self.on_start, self.failure = None, error

    def install(self) -> None:
        module_class: Any = torch.nn.Module
        module_class.__call__ = self._module_call(module_class.__call__)
        torch.autograd.backward = self._followed(torch.autograd.backward, CallKind.BACKWARD)
        if hasattr(torch.cuda, "CUDAGraph"):
            graph_class: Any = torch.cuda.CUDAGraph
            graph_class.replay = self._followed(graph_class.replay, CallKind.REPLAY, is_method=True)
        if hasattr(torch, "compile"):
            torch.compile = self._compile(torch.compile)
        self._follow_optimizers()
        self._await_weights()
        on_import("torch._dynamo", self._hide_from_compiler)

    def _module_call(self, call: Callable[..., Any]) -> Any:
        outermost, is_within = self._followed(call, CallKind.MODEL, is_method=True), self._is_within

        @functools.wraps(call)
        def call_module(module: torch.nn.Module, /, *arguments: Any, **options: Any) -> Any:
            if _is_compiling():
                return call(module, *arguments, **options)
            if self.is_on and not is_within["model"] and self._is_model(module):
                return outermost(module, *arguments, **options)
            if id(module) not in self.labels:
                return call(module, *arguments, **options)
            with torch.profiler.record_function(self.labels[id(module)]):
                return call(module, *arguments, **options)

        return call_module

    def _followed(
        self, call: Callable[..., Any], call_kind: CallKind, *, is_method: bool = False, owner: object = None
    ) -> Any:
        # Lightning runs the model within the optimizer's step, so each kind has its own outermost call.
        kind, is_within = "optimizer" if call_kind is CallKind.OPTIMIZER else "model", self._is_within

        @functools.wraps(call)
        def followed(*arguments: Any, **options: Any) -> Any:
            if _is_compiling() or not self.is_on or is_within[kind]:
                return call(*arguments, **options)
            caller = id(arguments[0] if is_method else call if owner is None else owner)
            if self.on_start:
                self._start(call_kind, caller, arguments[is_method:], options)
            is_within[kind] = True
            try:
                if caller in self.labels:
                    with torch.profiler.record_function(self.labels[caller]):
                        result = call(*arguments, **options)
                else:
                    result = call(*arguments, **options)
            finally:
                is_within[kind] = False
            # A profiler belongs to one thread, so the calls of two threads are never one series.
            self._on_call(call_kind, (caller, threading.get_ident()))
            return result

        return followed

    def _compile(self, compile_: Callable[..., Any]) -> Any:
        """A compiled function calls no module that we could see, so it counts as a model itself."""

        @functools.wraps(compile_)
        def compile_and_follow(*arguments: Any, **options: Any) -> Any:
            compiled = compile_(*arguments, **options)
            is_decorator = not arguments and options.get("model") is None
            if _is_compiling() or is_decorator or not isinstance(compiled, FunctionType):
                return compiled
            # `generate` compiles a model's `__call__` for decoding, which is still that model's call.
            owner = getattr(arguments[0], "__self__", None) if arguments else None
            return self._followed(compiled, CallKind.MODEL, owner=owner if id(owner) in self.models else None)

        return compile_and_follow

    def _follow_optimizers(self) -> None:
        """By wrapping `step`: PyTorch's hooks run within its range, where that of a whole step cannot end."""
        optimizer_class: Any = torch.optim.Optimizer
        initialise = optimizer_class.__init__

        @functools.wraps(initialise)
        def initialise_and_follow(optimizer: Any, /, *arguments: Any, **options: Any) -> None:
            initialise(optimizer, *arguments, **options)
            own_class = type(optimizer)
            if not hasattr(own_class.step, _WRAPPED):
                own_class.step = self._followed(own_class.step, CallKind.OPTIMIZER, is_method=True)
                setattr(own_class.step, _WRAPPED, True)
            self._on_optimizer()

        optimizer_class.__init__ = initialise_and_follow

    def _await_weights(self) -> None:
        module_class: Any = torch.nn.Module
        register = module_class.register_parameter

        def register_first(module: torch.nn.Module, /, *arguments: Any, **options: Any) -> None:
            self.has_weights = True
            if module_class.register_parameter is register_first:
                module_class.register_parameter = register
            register(module, *arguments, **options)

        module_class.register_parameter = register_first

    def _is_model(self, module: torch.nn.Module) -> bool:
        """Not a loss, nor a transform that a loader calls for each sample."""
        if id(module) in self.models:
            return True
        weights = itertools.chain(module.parameters(), module.buffers())
        if next(weights, None) is None and not isinstance(module, torch.jit.ScriptModule):
            return False
        self.models[id(module)] = _owner(module, sys._getframe(2))
        self.has_weights = True
        return True

    def _hide_from_compiler(self, dynamo: Any) -> None:
        """After a graph break our wrappers run as frames of their own, which it would compile too."""
        skip_code = getattr(dynamo.eval_frame, "skip_code", None)
        if skip_code is not None:
            for wrapper in (self._module_call(_never), self._followed(_never, CallKind.MODEL)):
                skip_code(wrapper.__code__)
        vars(self).update(_on_call=dynamo.disable(self._on_call), _start=dynamo.disable(self._start))
