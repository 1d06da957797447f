"""PyTorch's operators, as the profiler records their arguments."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from cudnnaudit.model.problems import Tensor

if TYPE_CHECKING:
    from cudnnaudit.model.profiles import Operator

_TYPES = {"c10::Half": "float16", "c10::BFloat16": "bfloat16", "float": "float32", "double": "float64"}


class NamedArguments:
    """One operator's arguments by name. Any may be missing."""

    signatures: ClassVar[Mapping[str, str]]
    """For each operator, the names of its arguments in order, with `-` for one that is of no use to us."""

    def __init__(self, operator: Operator) -> None:
        names = self.signatures.get(operator.name, "").split()
        self._arguments = dict(zip(names, operator.arguments, strict=False))

    def value(self, name: str) -> object:
        return self._arguments[name].value if name in self._arguments else None

    def tensor(self, name: str) -> Tensor | None:
        """None also where it is empty."""
        argument = self._arguments.get(name)
        if argument is None or min(argument.dims, default=0) < 1:
            return None
        return Tensor(_TYPES.get(argument.type, argument.type or "unknown"), argument.dims, argument.strides)
