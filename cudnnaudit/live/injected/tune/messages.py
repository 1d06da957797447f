"""What the search and the program tell each other. It travels as JSON, and needs no torch."""

from __future__ import annotations

from typing import NamedTuple

RECOMPUTING_SWITCHES = ("gradient_checkpointing", "grad_checkpointing")
"""The attributes of a module in transformers and diffusers, and in timm."""


def request_name(number: int) -> str:
    """That of its notice."""
    return f"trial-{number}"


def variable(index: int) -> str:
    """What a request's code calls one of the survey's models."""
    return f"model{index}"


class TrialRequest(NamedTuple):
    """One trial. Without any change it times the plain step."""

    code: str = ""
    compiling: str = ""
    """Code that follows the other."""
    after_compiling: str = ""
    undo: str = ""
    dtype: str | None = None
    """Of its autocast."""
    scales_loss: bool = False
    autocasts_lightning: bool = False
    """That encloses Lightning's whole step, loss included, as with its `precision` argument."""
    fuses_optimizers: bool = False
    marks_steps: bool = False
    """CUDA graphs are told where each step begins."""
    casts_weights: bool = False
    allows_triton_tf32: bool = False
    skips_checkpoints: bool = False
    reduces_every: int = 1
    """Of so many backward passes, only the last reduces the gradients over the ranks."""
    is_for_generation: bool = False
    """It takes effect with the next call of `generate`, which compiles by itself."""
    keeps_only_loss: bool = False
    """It changes the shapes of the outputs beside the loss."""
    workers: int | None = None
    """With a number, the loader has that many, and pins its batches."""
    max_error: float | None = None
    only_checks: bool = False
    trains: bool | None = None
    """The kind of step that it is for. None for whichever runs."""
    is_brief: bool = False
    """The program has too few steps for whole rounds."""
    is_uneven: bool = False
    """Its steps differ, as with inputs of many sizes."""
    plain_us: float | None = None

    @property
    def is_plain(self) -> bool:
        from_outside = (
            self.fuses_optimizers or self.allows_triton_tf32 or self.skips_checkpoints or self.reduces_every > 1
        )
        return not (self.code or self.compiling or from_outside or self.workers is not None)

    @property
    def compiles(self) -> bool:
        """Whether it calls `torch.compile` itself."""
        return bool(self.compiling) and not self.is_for_generation


class TrialResult(NamedTuple):
    """What came of a request."""

    rounds_us: tuple[float, ...] = ()
    """The mean step of each round."""
    peak_memory: int | None = None
    setup_s: float | None = None
    output_error: float | None = None
    gradient_error: float | None = None
    wrong: str | None = None
    failure: str | None = None
    remark: str | None = None
    is_checked_uncompiled: bool = False
    """To check it compiled, with dropout off, takes a second compilation: a request that `only_checks`."""
    has_backlog: bool = False
    """The host ran ahead, so that the GPU still had work queued when the last step had been launched."""
