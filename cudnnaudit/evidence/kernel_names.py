"""Takes a kernel's name apart, whether it is mangled, demangled in some style, or cut short."""

from __future__ import annotations

import re
from typing import NamedTuple

_ELLIPSIS = re.compile(r"\s*(?:…|\.\.\.)$")
_NOISE = re.compile(
    r"\(anonymous namespace\)::|<unnamed>::|`anonymous namespace'::|_GLOBAL__N_\w+::|__\dx_cu(?:dnn|blas)"
)
_RETURN_TYPE = re.compile(r"^(?:void |std::enable_if<.*?>::type )")
_COMPONENT = re.compile(r"[LK]?(\d{1,4})")
_MANGLED_START = re.compile(r"_?_ZN?")
_MANGLED_TYPES = {"f": "float", "d": "double", "a": "int8_t"}
_LONGEST = 4096


class KernelName(NamedTuple):
    function: str
    """With its namespaces."""
    arguments: str
    """Template arguments and parameters."""
    is_cut: bool
    is_cudnns: bool

    @property
    def function_is_cut(self) -> bool:
        return self.is_cut and not self.arguments


def split_name(name: str) -> KernelName:
    is_cudnns = "x_cudnn" in name
    text, cuts = _ELLIPSIS.subn("", name.strip().strip('"')[:_LONGEST])
    if start := _MANGLED_START.match(text):
        return KernelName(*_split_mangled(text, start.end(), bool(cuts)), is_cudnns)
    text = _RETURN_TYPE.sub("", _NOISE.sub("", text))
    function = re.split(r"[<(]", text, maxsplit=1)[0]
    return KernelName(function.strip(), text[len(function) :], bool(cuts), is_cudnns)


def _split_mangled(text: str, position: int, is_cut: bool) -> tuple[str, str, bool]:
    """Reads the length-prefixed names at the front. The rest stays mangled: its markers can be read as they are."""
    names = []
    while component := _COMPONENT.match(text, position):
        position = component.end() + int(component[1])
        names.append(text[component.end() : position])
        if "N" not in text[:4]:
            break
    arguments = text[position:]
    if arguments[:1] == "I" and arguments[1:2] in _MANGLED_TYPES:
        arguments = f"<{_MANGLED_TYPES[arguments[1]]}, {arguments[2:]}"
    return _NOISE.sub("", "::".join(names)), arguments, is_cut or position > len(text)
