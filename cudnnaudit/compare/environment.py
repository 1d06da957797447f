"""What differs around the work."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import NamedTuple

from cudnnaudit.compare.subject import Subject
from cudnnaudit.model.comparison import Difference
from cudnnaudit.model.wording import listed

# Those that move speed the most, or all of it at once, come first. Build flags follow.
_ORDER = (
    *("debug build", "GPU", "batch size", "USE_CUDNN", "optimisation flag", "CPU capability", "OS family", "OS"),
    *("cuDNN", "TensorRT", "CUDA", "PyTorch", "CUDA architectures", "driver", "driver's CUDA", "CPU", "compiler"),
)
_VERSIONS = ("cuDNN", "TensorRT", "CUDA", "PyTorch")
_FAMILIES = {r"windows": "Windows", r"mac": "macOS", r"linux|ubuntu|debian|centos|red hat|fedora|suse|rocky": "Linux"}


class Differences(NamedTuple):
    shown: tuple[Difference, ...]
    only_told: tuple[Difference, ...]
    """The runs agree in these, and only the texts beside them differ."""

    @property
    def ranked(self) -> tuple[Difference, ...]:
        return self.shown + self.only_told


def differences(before: Subject, after: Subject) -> Differences:
    """What the runs show outranks a text beside them."""
    shown, told = _differences(_describe(before), _describe(after)), _differences(_told(before), _told(after))
    known = {each.key for each in shown}
    return Differences(shown, tuple(each for each in told if each.key not in known))


def _differences(old: dict[str, str], new: dict[str, str]) -> tuple[Difference, ...]:
    keys = [key for key in old if key in new and not _agree(key, old[key], new[key])]
    if "OS" in keys and "OS family" in keys:
        keys.remove("OS family")
    keys.sort(key=lambda key: _ORDER.index(key) if key in _ORDER else len(_ORDER))
    return tuple(Difference("OS" if key == "OS family" else key, old[key], new[key]) for key in keys)


def _told(subject: Subject) -> dict[str, str]:
    told: dict[str, str] = {}
    for source in subject.run.inputs:
        for key, value in source.environment if source.format == "environment" else ():
            if value.startswith(told.get(key, "")):
                told[key] = value
    return told


def _describe(subject: Subject) -> dict[str, str]:
    shown: dict[str, list[str]] = defaultdict(list)
    for source in (each for each in subject.run.inputs if each.format != "environment"):
        for key, known in (
            *source.environment,
            ("GPU", source.gpu and source.gpu.name),
            ("cuDNN", source.cudnn_version),
        ):
            if known:
                shown[key].append(str(known))
    facts = {**_told(subject), **{key: listed(sorted(values)) for key, values in shown.items()}}
    if family := next((name for words, name in _FAMILIES.items() if re.search(words, facts.get("OS", ""), re.I)), None):
        facts["OS family"] = family
    return {**facts, "batch size": str(subject.batch)} if subject.batch else facts


def _agree(key: str, one: str, other: str) -> bool:
    """Sources name the same thing more or less fully."""
    short, long = sorted((one, other), key=len)
    if key == "GPU":
        return (
            short.startswith("sm_") != long.startswith("sm_")
            or long.lower().endswith(f" {short.lower()}")
            or one == other
        )
    return one == other or (key in _VERSIONS and long.startswith((f"{short}.", f"{short}+")))
