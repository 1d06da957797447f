"""Pairs a profile's kernels with their PTX, and says what that proves."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from cudnnaudit.evidence.kernels.names import split_name
from cudnnaudit.evidence.kernels.spellings import respelled
from cudnnaudit.model.dtypes import data_type
from cudnnaudit.model.kernels import Classification
from cudnnaudit.model.names import KernelRole, Purpose, Verdict
from cudnnaudit.model.readings import Reading
from cudnnaudit.model.recorded.code import KernelCode
from cudnnaudit.model.wording import counted, listed

_AMPERE = (8, 0)
_VOLTAS_INSTRUCTION = "mma m8n8k4"
"""From Ampere on, its FP16 form may be emulated."""
_MOST_NAMED = 3


class CodeIndex:
    """For each kernel of the profiles, the variants that may have run. Without a profile, every kernel of the code."""

    def __init__(self, readings: Sequence[Reading]) -> None:
        by_name: dict[str, list[KernelCode]] = defaultdict(list)
        self.inputs: dict[str, int] = {}
        """The first input that holds each name."""
        for index, reading in enumerate(readings):
            for code in reading.code:
                by_name[code.name].append(code)
                self.inputs.setdefault(code.name, index)
        profiles = [(reading.input.gpu, profile) for reading in readings for profile in reading.profiles]
        self._capabilities = {gpu.capability for gpu, _ in profiles if gpu}
        self._chosen = {key for reading in readings for key in reading.chosen_code}
        self._sources: dict[str, set[str]] = defaultdict(set)
        for name, stem in (each for _, profile in profiles for each in profile.kernel_sources):
            self._sources[name].add(stem)
        ran = {kernel.name for _, profile in profiles for kernel in profile.kernels}
        self._namesakes = _namesakes(by_name, ran) if ran else by_name
        self._variants = {name: self._possible(name, each) for name, each in self._namesakes.items()}
        self._decisive = {name: self._agreed(each) for name, each in self._variants.items()}

    def code(self, name: str) -> KernelCode | None:
        """The variant that speaks for all that may have run. None without code, or if they disagree."""
        return self._decisive.get(name)

    def classification(self, name: str, named: Classification) -> Classification:
        code = self.code(name)
        does_math = named.role is KernelRole.MATH
        if code is None:
            is_product = any(each.has_product for each in self._variants.get(name, ()))
            return replace(named, purpose=Purpose.GEMM) if is_product and not does_math else named
        purpose = named.purpose
        if code.has_product and not does_math:
            purpose = Purpose.GEMM
        elif code.is_tritons and not code.has_product and purpose in (Purpose.UNKNOWN, Purpose.ATTENTION):
            purpose = Purpose.COMPILED
        variants = self._variants[name]
        return replace(
            named,
            tensor_cores=Verdict.YES if code.instruction else Verdict.NO,
            purpose=purpose,
            reason=_reason(code),
            instruction=None if self._is_foreign(code) else code.instruction,
            input_type=code.input_type if len({each.input_type for each in variants}) == 1 else None,
        )

    def notes(self) -> Iterator[str]:
        if not self._namesakes:
            yield "The PTX holds none of the profile's kernels, so it gives no verdict."
        causes: dict[str, list[str]] = defaultdict(list)
        for name in self._namesakes:
            if cause := self._caveat(name):
                causes[cause].append(name)
        for cause, names in causes.items():
            yield f"The PTX of {counted(len(names), 'kernel')} ({listed(names, most=_MOST_NAMED)}) {cause}."

    def _caveat(self, name: str) -> str | None:
        variants, code = self._variants[name], self.code(name)
        targets = listed(each.target_name for each in self._namesakes[name])
        if not variants:
            return f"is for {targets}, and tells nothing of the profile's GPU"
        if code:
            is_foreign = code.has_product and self._is_foreign(code)
            return f"is for {targets}, and not the profile's GPU; Triton chooses alike for both" if is_foreign else None
        if {Verdict.YES, Verdict.NO} <= set(map(self._verdict, variants)):
            return (
                "has variants with Tensor Cores and without, and nothing tells which ran; "
                "give only this run's, from an empty TRITON_CACHE_DIR"
            )
        if all(each.is_whole for each in variants):
            return f"has Volta's {_VOLTAS_INSTRUCTION}, which a later GPU may run without Tensor Cores"
        return "is cut, or calls code that it does not hold, so it gives no verdict"

    def _possible(self, name: str, variants: list[KernelCode]) -> list[KernelCode]:
        own = [each for each in variants if each.target in self._capabilities]
        if {each.target for each in own} != self._capabilities or not own:
            own = [
                each for each in variants if each in own or all(_carries_over(each, to) for to in self._capabilities)
            ]
        if not all(any(each.target == to or _carries_over(each, to) for each in own) for to in self._capabilities):
            return []
        sources = self._sources.get(name, set())
        if sources and sources <= set(map(_stem, own)):
            own = [each for each in own if _stem(each) in sources]
        # The autotuner chooses among the variants of one file.
        tuned = {each.source for each in own if each.source and each.cache_key in self._chosen}
        return [each for each in own if each.source not in tuned or each.cache_key in self._chosen]

    def _agreed(self, variants: Sequence[KernelCode]) -> KernelCode | None:
        if set(map(self._verdict, variants)) not in ({Verdict.YES}, {Verdict.NO}):
            return None
        return max(variants, key=lambda each: each.has_product)

    def _verdict(self, code: KernelCode) -> Verdict:
        if code.instruction == _VOLTAS_INSTRUCTION and code.input_type == "float16":
            return Verdict.YES if max({code.target, *self._capabilities}) < _AMPERE else Verdict.UNKNOWN
        if code.instruction:
            return Verdict.YES
        return Verdict.NO if code.is_whole else Verdict.UNKNOWN

    def _is_foreign(self, code: KernelCode) -> bool:
        return code.is_tritons and bool(self._capabilities) and code.target not in self._capabilities


def _carries_over(code: KernelCode, capability: tuple[int, int]) -> bool:
    """Whether code for another target tells what ran on such a GPU."""
    if not code.is_tritons:  # The driver compiles it for any later GPU; but a build for that one may differ.
        return code.target <= capability and (code.instruction is not None or code.target[0] == capability[0])
    if not code.has_product:
        return True
    # From Ampere on, Triton takes Tensor Cores for the same products on every GPU that has the type, but for FP64.
    dtype = data_type(code.input_type).unscaled
    return min(code.target, capability) >= max(dtype.since or _AMPERE, _AMPERE) and dtype.name != "float64"


def _namesakes(by_name: Mapping[str, list[KernelCode]], ran: Collection[str]) -> dict[str, list[KernelCode]]:
    """By the profile's names, which may be demangled or cut."""
    found: dict[str, list[KernelCode]] = defaultdict(list)
    for mangled, name in respelled([each for each in by_name if each.startswith("_Z")], ran).items():
        ours, theirs = split_name(mangled).function, split_name(name).function
        if ours == theirs or ours.endswith(f"::{theirs}"):
            found[name] += by_name[mangled]
    for name in ran:
        parts = split_name(name)
        if name in by_name:
            found[name] += by_name[name]
        elif parts.function_is_cut:
            for whole in (each for each in by_name if each.startswith(parts.function)):
                found[name] += by_name[whole]
    return dict(sorted(found.items()))


def _stem(code: KernelCode) -> str:
    return re.split(r"[/\\]", code.source)[-1].removesuffix(".py")


def _reason(code: KernelCode) -> str:
    if code.instruction:
        return f"its code has the Tensor Core instruction {code.instruction}"
    if code.has_plain_product:
        return "its code multiplies matrices with plain multiply-adds"
    return "its code has no Tensor Core instruction, and no product of tiles"
