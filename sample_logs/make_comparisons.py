"""Writes the compare/ samples: `python make_comparisons.py FOLDER` on a GPU; `... FOLDER NAME` for a CPU trace."""

import lzma
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

HOG = "import torch; a = torch.ones(4096, 4096, device='cuda')\nwhile True: print((a @ a).sum().item(), flush=True)"


def trace(path: Path, step: Callable[[], object], steps: int, *, marks_steps: bool = False) -> None:
    for _ in range(3):
        step()
    schedule = torch.profiler.schedule(wait=0, warmup=1, active=steps, repeat=1) if marks_steps else None
    with torch.profiler.profile(record_shapes=True, schedule=schedule) as profile:
        for _ in range(steps + marks_steps):
            step()
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            profile.step()
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        profile.export_chrome_trace(file.name)
        path.with_suffix(".trace.json.xz").write_bytes(lzma.compress(Path(file.name).read_bytes()))


def on_gpu(folder: Path) -> None:
    from torchvision import models

    shufflenet = partial(models.shufflenet_v2_x0_5().cuda().eval(), torch.randn(8, 3, 224, 224).cuda())
    trace(folder / "shufflenet", shufflenet, 6)
    with torch.backends.cudnn.flags(enabled=False):
        trace(folder / "shufflenet-no-cudnn", shufflenet, 4)
    resnet = partial(models.resnet18().cuda().half().eval(), torch.randn(256, 3, 224, 224).cuda().half())
    trace(folder / "resnet18", resnet, 7)
    trace(folder / "resnet18-marked", resnet, 5, marks_steps=True)
    with subprocess.Popen([sys.executable, "-c", HOG], stdout=subprocess.PIPE) as hog:
        hog.stdout.readline()
        trace(folder / "resnet18-shared-gpu", resnet, 7)
        hog.kill()
    (folder / "config.txt").write_text(torch.__config__.show())
    (folder / "collect_env.txt").write_bytes(subprocess.check_output([sys.executable, "-m", "torch.utils.collect_env"]))


def on_cpu(folder: Path, name: str) -> None:
    zeros, ones, halves = (torch.full((1000,), value) for value in (0.0, 1.0, 0.5))
    trace(folder / name, lambda: (torch.normal(zeros, ones), torch.bernoulli(halves)), 100)


if __name__ == "__main__":
    with torch.no_grad():
        (on_cpu if sys.argv[2:] else on_gpu)(Path(sys.argv[1]), *sys.argv[2:])
