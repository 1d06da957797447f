"""The registry of remedies: one to a file. Rules point to them, and `reproduce` and `tune` measure them."""

from __future__ import annotations

from cudnnaudit.remedies.align_pointers import ALIGN_POINTERS
from cudnnaudit.remedies.autotune import AUTOTUNE
from cudnnaudit.remedies.channels_last import CHANNELS_LAST
from cudnnaudit.remedies.compile import COMPILE
from cudnnaudit.remedies.compile_parts import COMPILE_PARTS
from cudnnaudit.remedies.cuda_graphs import CUDA_GRAPHS
from cudnnaudit.remedies.enable_cudnn import ENABLE_CUDNN
from cudnnaudit.remedies.even_ranks import EVEN_RANKS
from cudnnaudit.remedies.fewer_syncs import FEWER_SYNCS
from cudnnaudit.remedies.fixed_shapes import FIXED_SHAPES
from cudnnaudit.remedies.fused_attention import FUSED_ATTENTION
from cudnnaudit.remedies.fused_optimizer import FUSED_OPTIMIZER
from cudnnaudit.remedies.half_gradients import HALF_GRADIENTS
from cudnnaudit.remedies.half_weights import HALF_WEIGHTS
from cudnnaudit.remedies.keep_activations import KEEP_ACTIVATIONS
from cudnnaudit.remedies.larger_batch import LARGER_BATCH
from cudnnaudit.remedies.larger_buckets import LARGER_BUCKETS
from cudnnaudit.remedies.loader_workers import LOADER_WORKERS
from cudnnaudit.remedies.mixed_precision import MIXED_PRECISION
from cudnnaudit.remedies.no_gradients import NO_GRADIENTS
from cudnnaudit.remedies.other_attention import OTHER_ATTENTION
from cudnnaudit.remedies.pad import PAD
from cudnnaudit.remedies.pinned_memory import PINNED_MEMORY
from cudnnaudit.remedies.prefetch_shards import PREFETCH_SHARDS
from cudnnaudit.remedies.rebuild_engine import REBUILD_ENGINE
from cudnnaudit.remedies.remedy import Remedy
from cudnnaudit.remedies.static_cache import STATIC_CACHE
from cudnnaudit.remedies.sync_once import SYNC_ONCE
from cudnnaudit.remedies.tensor_op_math import TENSOR_OP_MATH
from cudnnaudit.remedies.tf32 import TF32
from cudnnaudit.remedies.trim_padding import TRIM_PADDING
from cudnnaudit.remedies.upgrade_cudnn import UPGRADE_CUDNN
from cudnnaudit.remedies.warm_up import WARM_UP

# A replay applies them in this order.
REMEDIES: dict[str, Remedy] = {
    remedy.name: remedy
    for remedy in (
        ENABLE_CUDNN,
        TENSOR_OP_MATH,
        TF32,
        MIXED_PRECISION,
        HALF_WEIGHTS,
        ALIGN_POINTERS,
        CHANNELS_LAST,
        PAD,
        FUSED_ATTENTION,
        AUTOTUNE,
        FIXED_SHAPES,
        OTHER_ATTENTION,
        STATIC_CACHE,
        TRIM_PADDING,
        KEEP_ACTIVATIONS,
        NO_GRADIENTS,
        UPGRADE_CUDNN,
        COMPILE,
        COMPILE_PARTS,
        CUDA_GRAPHS,
        LARGER_BATCH,
        LOADER_WORKERS,
        PINNED_MEMORY,
        FEWER_SYNCS,
        FUSED_OPTIMIZER,
        SYNC_ONCE,
        LARGER_BUCKETS,
        HALF_GRADIENTS,
        PREFETCH_SHARDS,
        EVEN_RANKS,
        WARM_UP,
        REBUILD_ENGINE,
    )
}

__all__ = ["REMEDIES", "Remedy"]
