"""Launches many different cuDNN, cuBLAS and PyTorch kernels, for `kernel_names.py` to profile."""

from __future__ import annotations

import random
import sys

import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

CHANNELS = (1, 3, 8, 20, 36, 64, 72, 128, 200, 320)


def data(*dims: int, dtype: torch.dtype) -> torch.Tensor:
    return torch.ones(dims, device="cuda", dtype=dtype, requires_grad=True)


def backward(output: torch.Tensor) -> None:
    output.backward(torch.ones_like(output))


def convolution(choose: random.Random, dtype: torch.dtype) -> None:
    rank, groups = choose.choice((1, 2, 2, 2, 3)), choose.choice((1, 1, 1, 1, 4, 32))
    widths = CHANNELS[:4] if groups > 4 else CHANNELS
    inputs, outputs = (choose.choice(widths) * groups for _ in range(2))
    size = choose.choice(((300, 1000), (9, 30, 60), (6, 14))[rank - 1])
    is_transposed = choose.random() < 0.2
    kind = getattr(nn, f"ConvTranspose{rank}d" if is_transposed else f"Conv{rank}d")
    layer = kind(
        inputs, outputs, kernel_size=choose.choice((1, 3, 3, 5)), stride=choose.choice((1, 1, 2)), groups=groups
    )
    layer.to("cuda", dtype)
    x = data(choose.choice((1, 4, 24)), inputs, *[size] * rank, dtype=dtype)
    if rank > 1 and choose.random() < 0.5:
        x = x.contiguous(memory_format=torch.channels_last if rank == 2 else torch.channels_last_3d)
    backward(layer(x))


def product(choose: random.Random, dtype: torch.dtype) -> None:
    m, n, k = (choose.choice((1, 5, 48, 130, 512, 2000)) for _ in range(3))
    backward(data(m, k, dtype=dtype) @ data(k, n, dtype=dtype))


def others(dtype: torch.dtype) -> None:
    for kind in (nn.GRU, nn.LSTM, nn.RNN):
        backward(kind(128, 128).to("cuda", dtype)(data(6, 48, 128, dtype=dtype))[0])
    layers = (
        nn.GroupNorm(4, 32),
        nn.BatchNorm2d(32),
        nn.GELU(),
        nn.AvgPool2d(2),
        nn.Upsample(scale_factor=2),
        nn.Softmax(1),
    )
    backward(nn.Sequential(*layers).to("cuda", dtype)(data(4, 32, 20, 20, dtype=dtype)))
    for backend in (SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION):
        query = data(2, 4, 384, 128, dtype=dtype)
        try:
            with sdpa_kernel(backend):
                backward(functional.scaled_dot_product_attention(query, query, query, is_causal=True))
        except RuntimeError:
            continue  # This GPU or type has no such kernel.


def main(seed: int, rounds: int) -> None:
    choose = random.Random(seed)
    types = [torch.float16, torch.float32]
    if torch.cuda.get_device_capability() >= (8, 0):
        types.append(torch.bfloat16)
    for _ in range(rounds):
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = choose.random() < 0.5
        convolution(choose, choose.choice([*types, *types, torch.float64]))
        if choose.random() < 0.3:
            product(choose, choose.choice(types))
    for dtype in types[:2]:
        others(dtype)
    torch.cuda.synchronize()


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
