"""Notes the work that a program need not do: on padding, on recomputing, and for gradients that nobody reads."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from ..core import checkpoints, surroundings
from ..core.arguments import padding_mask, tensors_among, used_length

_MOST_MASKS = 32
_MOST_SHAPES = 64
_SAVED_PER_OUTPUT = 2
"""Functions between the layers save about as much for the backward pass as the layers give out."""
_USABLE_MEMORY = 0.8


class WasteMeter:
    def __init__(self) -> None:
        self._masks: list[torch.Tensor] = []
        self._shapes: dict[Hashable, set[object]] = {}
        self._checkpoints = self._output_bytes = self._most_output_bytes = 0
        self._hook: Any = None

    @contextmanager
    def measuring(self) -> Iterator[None]:
        with ExitStack() as undo:
            undo.callback(self._stop_counting_outputs)
            undo.enter_context(checkpoints.following(self._count_checkpoint))
            yield

    def _count_checkpoint(self) -> None:
        self._checkpoints += 1

    def add_call(self, model: Hashable, arguments: Sequence[object], options: Mapping[str, object]) -> None:
        shapes = self._shapes.setdefault(model, set())
        if len(shapes) < _MOST_SHAPES:
            shapes.add(tuple(each.shape for each in tensors_among(arguments, options)))
        mask = padding_mask(arguments, options)
        if mask is not None and len(self._masks) < _MOST_MASKS:
            self._masks.append(mask)
        if self._checkpoints and not (self._hook or self._most_output_bytes):
            self._hook = torch.nn.modules.module.register_module_forward_hook(self._count_output)

    def add_backward(self) -> None:
        self._stop_counting_outputs()

    def _count_output(self, module: torch.nn.Module, _inputs: object, output: object) -> None:
        if isinstance(output, torch.Tensor) and not module._modules:
            self._output_bytes += output.numel() * output.element_size()

    def _stop_counting_outputs(self) -> None:
        if self._hook:
            self._hook.remove()
            self._hook, self._most_output_bytes = None, self._output_bytes

    def facts(self) -> dict[str, object]:
        """Fields of a `WholeLoop`."""
        tokens = sum(mask.numel() for mask in self._masks) or 1
        return {
            "padding_share": sum(int((mask == 0).sum()) for mask in self._masks) / tokens,
            "trimmable_share": sum(len(mask) * (mask.size(1) - used_length(mask)) for mask in self._masks) / tokens,
            "input_shapes": max(map(len, self._shapes.values()), default=0),
            "recomputes": bool(self._checkpoints),
            "activations_fit": self._activations_fit(),
        }

    def _activations_fit(self) -> bool:
        gpu = surroundings.gpu_in_use()
        if gpu is None or not self._most_output_bytes:
            return False
        needed = torch.cuda.max_memory_allocated(gpu) + _SAVED_PER_OUTPUT * self._most_output_bytes
        return bool(needed < _USABLE_MEMORY * (torch.cuda.mem_get_info(gpu)[0] + torch.cuda.memory_reserved(gpu)))
