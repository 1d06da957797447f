"""Writes the net-* samples on a machine with a GPU and PyTorch: `python make_samples.py FOLDER`."""

from __future__ import annotations

import lzma
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

VARIANTS = (
    "fp16",
    "fp16-nhwc",
    "fp16-nhwc-autotune",
    "fp16-legacy-autotune",
    "fp32-notf32",
    "fp32-override",
    "fp16-transposed",
)


def train(options: list[str]) -> None:
    """Three steps of a small network; the last two are traced."""
    import torch
    from torch import nn

    torch.backends.cudnn.benchmark = "autotune" in options
    torch.backends.cudnn.allow_tf32 = "notf32" not in options
    layers = [nn.Conv2d(3, 64, 3, padding=1), nn.ReLU(), nn.Conv2d(64, 128, 3, stride=2, padding=1)]
    if "transposed" in options:
        layers += [nn.ConvTranspose2d(128, 60, 4, 2, 1), nn.Conv2d(60, 60, 3, groups=60), nn.Flatten(2)]
        layers += [nn.Conv1d(60, 32, 5)]
    layout = torch.channels_last if "nhwc" in options else torch.contiguous_format
    dtype = torch.float16 if "fp16" in options else torch.float32
    model = nn.Sequential(*layers).to("cuda", dtype).to(memory_format=layout)
    images = torch.randn(16, 3, 64, 64, device="cuda", dtype=dtype).contiguous(memory_format=layout)
    model(images).sum().backward()
    with torch.profiler.profile(record_shapes=True) as profile:
        for _ in range(2):
            model(images).sum().backward()
        torch.cuda.synchronize()
    profile.export_chrome_trace("trace.json")


def capture(variant: str, folder: Path) -> None:
    environment = {**os.environ, "CUDNN_LOGLEVEL_DBG": "3", "CUDNN_LOGDEST_DBG": "log"}
    if "legacy" in variant:
        environment["TORCH_CUDNN_V8_API_DISABLED"] = "1"
    if "override" in variant:
        environment["NVIDIA_TF32_OVERRIDE"] = "0"
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, str(Path(__file__).resolve()), "--train", variant]
        subprocess.run(command, env=environment, cwd=scratch, check=True)
        for name in ("log", "trace.json"):
            (folder / f"net-{variant}.{name}.xz").write_bytes(lzma.compress(Path(scratch, name).read_bytes()))


if __name__ == "__main__":
    if sys.argv[1] == "--train":
        train(sys.argv[2].split("-"))
    else:
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda variant: capture(variant, Path(sys.argv[1])), VARIANTS))
