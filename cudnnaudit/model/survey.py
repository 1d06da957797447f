"""What a step of a running PyTorch program consists of, as the program itself describes it."""

from __future__ import annotations

from typing import NamedTuple


class SeenCall(NamedTuple):
    """Where the user's code builds something. Here and below, a site is a file's whole path and a line."""

    callee: str
    site: str


class SeenProduct(NamedTuple):
    """One in the user's own Triton kernel that insists on IEEE FP32."""

    site: str
    argument: str
    """The one that lets it take TF32."""


class SeenCheckpoint(NamedTuple):
    """A call of `torch.utils.checkpoint` in the user's own code."""

    callee: str
    site: str
    is_sequential: bool = False


class SeenModel(NamedTuple):
    """A module that a step calls, and that no other encloses."""

    name: str
    """An expression for it in the user's code, or empty."""
    kind: str
    place: str
    """The file and line of its call."""
    output: str = "tensor"
    """`tensor`; `loss` for a structure that holds one; `dataclass` for one that holds such; else `structure`."""
    is_fp32: bool = True
    """Its weights are, and no autocast encloses it."""
    is_compiled: bool = False
    image_dims: int = 0
    """Of the weights that can be channels-last: 4 or 5. 0 without any, and with both."""
    is_channels_last: bool = False
    """Those weights are. The data may be so without them, as after a `permute`."""
    has_odd_linears: bool = False
    """Some large linear layer has a size that is no multiple of 8."""
    attention_switch: str = ""
    """`transformers` or `timm`, where that library's fused attention is off."""
    eager_parts: tuple[str, ...] = ()
    """For `transformers`, what follows the name to reach each such model: nothing, or as much as `.encoder`."""
    forces_math: bool = False
    """It calls `scaled_dot_product_attention` with the fused back ends switched off."""
    forward_is_method: bool = True
    """It is not that of a compiled or scripted module, nor a function that the program put there."""
    function: str = ""
    """That of the user's in which `name` holds. Empty at the top level."""
    has_torch: bool = True
    """Whether `torch` is imported there."""
    site: str = ""
    """The line there that leads to its call."""
    is_repeated: bool = False
    """The function round that line runs again and again on the same model, as a `training_step` does."""
    calls: int = 1
    """In a step."""
    has_fp32_weights: bool = True
    autocast_dtype: str | None = None
    """Of the program's own autocast round its call."""
    attends: bool = False
    """It calls `scaled_dot_product_attention`."""
    generates: bool = False
    """Through `generate` of transformers."""
    has_static_cache: bool = False
    keeps_gradients: bool = False
    recomputing_switches: tuple[str, ...] = ()
    """The attributes, such as `gradient_checkpointing`, that some part has on."""
    has_trailing_padding: bool = False
    returns_images: bool = False
    static_parts: tuple[str, ...] = ()
    """The outermost that never select by value, with `{}` for its name: `{}.backbone`, or `*{}.layers` for a list."""
    selects_beside_parts: bool = False
    """Those hold most of its weights, and the code round them often selects by value, as a detector's does."""


class SeenLoader(NamedTuple):
    place: str
    workers: int
    pins: bool
    is_iterable: bool = False
    built: SeenCall | None = None


class Survey(NamedTuple):
    models: tuple[SeenModel, ...]
    trains: bool
    device: str = "cuda"
    gpu: str | None = None
    capability: tuple[int, int] | None = None
    torch_version: str = ""
    unfused_optimizers: tuple[str, ...] = ()
    """The classes of those that take `fused=True`, and lack it."""
    loader: SeenLoader | None = None
    harness: str = ""
    """`lightning` or `trainer`, where one of them runs the loop."""
    lightning_clips: bool = False
    """Lightning clips the gradients."""
    tf32_is_off: bool = False
    autotunes: bool = False
    cores: int = 1
    ranks: int = 1
    saves_safetensors: bool = False
    """Through `save_file`, which takes only contiguous tensors."""
    exports: bool = False
    """The user's code names a function that traces a model, as for ONNX."""
    lead_s: float = 0.0
    """From the GPU's first use until now, which includes autotuning."""
    optimizers: int = 0
    optimizer_calls: tuple[SeenCall | None, ...] = ()
    """Of the unfused ones."""
    harness_call: SeenCall | None = None
    recomputing_argument: str = ""
    """That of the Trainer which turns gradient checkpointing on."""
    checkpoints: tuple[SeenCheckpoint, ...] = ()
    backward_sites: tuple[str, ...] = ()
    optimizer_sites: tuple[str, ...] = ()
    """Of their steps."""
    parts: int = 1
    """Of a batch: the backward passes whose gradients the one optimizer takes in each of its steps."""
    reduces_each_part: bool = False
    """`DistributedDataParallel` does."""
    wrapper: str = ""
    """An expression for that module at the backward pass."""
    ieee_products: tuple[SeenProduct, ...] = ()
    has_cudnn_attention: bool = False
    local_ranks: int | None = None
    may_train_later: bool = False
    """It has built an optimizer, but these steps do not train."""

    @property
    def only_infers(self) -> bool:
        return not (self.trains or self.may_train_later)
