"""Learns from one step what it consists of."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from ..core.places import site_of
from .capture import KeptCall, capturing, stepping_optimizers
from .generation import GenerationFollower
from .naming import name_within
from .recomputing import CheckpointCall, own_checkpoints
from .triton_kernels import KeptLaunch, insisting_launches


class Step:
    def __init__(self, generations: GenerationFollower | None = None) -> None:
        self.generations = generations or GenerationFollower()
        self.calls: list[KeptCall] = []
        self.optimizers: list[Any] = []
        self.launches: list[KeptLaunch] = []
        self.checkpoints: list[CheckpointCall] = []
        self.wrappers: list[Any] = []
        """`DistributedDataParallel`s. A trial changes and checks the models within them."""
        self.backward_sites: list[str] = []
        self.optimizer_sites: list[str] = []
        self.updates = 0
        """The steps of all optimizers. A short turn of an outer loop, which is taken as one step, holds many."""
        self.reductions = 0
        """Of the first wrapper's gradients."""
        self.wrapper_name = ""

    @property
    def trains(self) -> bool:
        return bool(self.optimizers or self.backward_sites)

    @contextmanager
    def learning(self, models: Iterable[torch.nn.Module]) -> Iterator[None]:
        """The block runs one step."""
        inner = {id(each): each for each in map(self._unwrapped, models)}
        tensor_class: Any = torch.Tensor
        backward = tensor_class.backward

        def note_and_backward(*arguments: Any, **options: Any) -> Any:
            self.backward_sites.append(site_of(sys._getframe(1)))
            if self.wrappers:
                self.reductions += self.wrappers[0].require_forward_param_sync
                self.wrapper_name = name_within(self.wrappers[0], sys._getframe(1))
            return backward(*arguments, **options)

        with ExitStack() as stack:
            stack.callback(setattr, tensor_class, "backward", backward)
            tensor_class.backward = note_and_backward
            self.calls = stack.enter_context(capturing(inner.values(), self.generations))
            self.launches = stack.enter_context(insisting_launches())
            self.checkpoints = stack.enter_context(own_checkpoints())
            self.optimizers = stack.enter_context(stepping_optimizers(self._note_optimizer))
            stack.enter_context(register_optimizer_step_pre_hook(self._count_update))
            yield

    def _count_update(self, *_: object) -> None:
        self.updates += 1

    def _note_optimizer(self, _optimizer: object) -> None:
        self.optimizer_sites.append(site_of(sys._getframe()))

    def _unwrapped(self, model: torch.nn.Module) -> torch.nn.Module:
        wrapper: Any = getattr(model, "_orig_mod", model)
        if not isinstance(wrapper, torch.nn.parallel.DistributedDataParallel):
            return model
        self.wrappers.append(wrapper)
        return wrapper.module  # type: ignore[no-any-return]
