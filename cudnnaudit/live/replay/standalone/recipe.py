from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch


class Recipe(NamedTuple):
    """How one family's cases are run. A case and its fixes share the values."""

    describe: Callable[[Any], str]
    random_values: Callable[[Any], list[torch.Tensor]]
    prepared_call: Callable[[Any, list[torch.Tensor]], Callable[[], torch.Tensor]]
    exact_result: Callable[[Any, list[torch.Tensor]], torch.Tensor | None]
    relative_error: Callable[[Any, torch.Tensor, torch.Tensor], float]
    is_traced_with_preparation: bool = False  # A trace tells a backward pass only by its forward pass.
