"""Writes the samples of matrix products and attention: `python make_products.py NAME FOLDER`, on a GPU.

Each is three steps with cuDNN's and cuBLASLt's logs on. The last two are traced.
"""

import os
import sys
from itertools import pairwise

name, folder = sys.argv[1:]
os.environ.update(
    CUBLASLT_LOG_LEVEL="2",
    CUBLASLT_LOG_FILE=f"{folder}/{name}.cublaslt.log",
    CUDNN_LOGLEVEL_DBG="3",
    CUDNN_LOGDEST_DBG=f"{folder}/{name}.cudnn.log",
)

import torch  # noqa: E402 (the libraries read their variables when they load)
from torch import nn  # noqa: E402
from torch.nn.attention import SDPBackend, sdpa_kernel  # noqa: E402
from torch.nn.functional import scaled_dot_product_attention as attend  # noqa: E402


def tensor(*dims, dtype=torch.float16):
    return torch.randn(dims, device="cuda", dtype=dtype, requires_grad=True)


def back_ends():
    backends = SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION, SDPBackend.MATH
    for heads, backend in enumerate(backends, 5):
        with sdpa_kernel(backend):
            attend(*(tensor(4, heads, 512, 64) for _ in range(3)), is_causal=True).sum().backward()


def fallbacks():
    """One call for each cause that sends PyTorch to the math back end."""
    attend(tensor(4, 8, 512, 64), tensor(4, 8, 64, 512).mT, tensor(4, 8, 512, 64)).sum().backward()
    attend(*(tensor(2, 4, 256, 64, dtype=torch.float64) for _ in range(3))).sum().backward()
    grouped = (tensor(4, heads, 384, 64, dtype=torch.float32) for heads in (8, 2, 2))
    attend(*grouped, enable_gqa=True).sum().backward()
    mask = torch.rand(448, 448, device="cuda") > 0.1
    attend(*(tensor(4, 8, 448, 36) for _ in range(3)), attn_mask=mask).sum().backward()
    attend(*(tensor(16, 320, 64) for _ in range(3))).sum().backward()
    attend(*(tensor(4, 8, 256, 64) for _ in range(3)), attn_mask=tensor(4, 8, 256, 256).detach().mT).sum().backward()


def by_hand():
    q, k, v = (tensor(8, 8, 512, 64) for _ in range(3))
    ((q @ k.mT / 8).softmax(-1) @ v).sum().backward()


def layers(*sizes, dtype):
    model = nn.Sequential(*(nn.Linear(a, b) for a, b in pairwise(sizes))).to("cuda", dtype)
    return lambda: model(tensor(4095, sizes[0], dtype=dtype)).sum().backward()


def inside_cudnn():
    """cuDNN hands 1×1 convolutions and an LSTM's products to cuBLAS."""
    convolution, lstm, head = nn.Conv2d(256, 64, 1).cuda(), nn.LSTM(128, 256).cuda(), nn.Linear(256, 512).cuda()

    def step():
        convolution(tensor(32, 256, 56, 56, dtype=torch.float32)).sum().backward()
        head(lstm(tensor(6, 96, 128, dtype=torch.float32))[0]).sum().backward()

    return step


STEPS = {
    "attention": lambda: back_ends,
    "attention-noshapes": lambda: back_ends,
    "attention-fallbacks": lambda: fallbacks,
    "attention-by-hand": lambda: by_hand,
    "mlp-fp32": lambda: layers(1024, 4096, 1024, dtype=torch.float32),
    "mlp-fp32-noshapes": lambda: layers(1024, 4096, 1024, dtype=torch.float32),
    "mlp-bf16": lambda: layers(1024, 4096, 1024, dtype=torch.bfloat16),
    "mlp-bf16-odd": lambda: layers(1024, 4096, 5001, dtype=torch.bfloat16),
    "inside-cudnn": inside_cudnn,
}

step = STEPS[name]()
step()
torch.cuda.synchronize()
with torch.profiler.profile(record_shapes="noshapes" not in name) as profile:
    step()
    step()
    torch.cuda.synchronize()
profile.export_chrome_trace(f"{folder}/{name}.trace.json")
