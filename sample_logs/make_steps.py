"""Writes the samples of whole steps: `python make_steps.py FOLDER NAME...`, on an idle GPU.

Each is a trace of a few steps and its printed table. The step's time without the profiler is printed.
"""

import sys
import time

import torch
from torch import nn

folder, *names = sys.argv[1:]


def blocks(count, width):
    return nn.Sequential(*(part for _ in range(count) for part in (nn.Linear(width, width), nn.GELU()))).cuda().half()


def inference(count, width, batch, between=lambda hidden: hidden):
    model, data = blocks(count, width), torch.randn(batch, width, device="cuda").half()

    @torch.no_grad()
    def step():
        hidden = data
        for part in model:
            hidden = between(part(hidden))

    return step


def checked(hidden):
    return hidden if hidden.abs().max().item() < 1e4 else hidden / 2


def training(batches, *, reads_loss=False):
    model = blocks(4, 4096)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)

    def step():
        optimizer.zero_grad()
        loss = model(next(batches).cuda().half()).mean()
        loss.backward()
        optimizer.step()
        return loss.item() if reads_loss else None

    return step


class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 1000

    def __getitem__(self, index):
        time.sleep(0.04)
        return torch.zeros(512, 4096)


def repeated(device, rows):
    batch = torch.randn(rows, 4096, device=device)
    return iter(lambda: batch, None)


STEPS = {
    "cold": lambda: inference(4, 1024, 1024),
    "small-launches": lambda: inference(40, 256, 8),
    "busy": lambda: training(repeated("cuda", 8192), reads_loss=True),
    "half-busy": lambda: inference(20, 2048, 1024),
    "syncs": lambda: inference(12, 2048, 4096, checked),
    "syncs-removed": lambda: inference(12, 2048, 4096, lambda hidden: hidden / hidden.abs().max().clamp(min=1)),
    "pageable": lambda: training(repeated("cpu", 8192)),
    "loader": lambda: training(iter(torch.utils.data.DataLoader(Rows(), batch_size=None))),
    "loader-workers": lambda: training(iter(torch.utils.data.DataLoader(Rows(), batch_size=None, num_workers=1))),
}

steps = {name: STEPS[name]() for name in names}
for name, step in steps.items():  # Launches stay slower once a process was profiled, so all are timed first.
    for count in () if name == "cold" else (5, 10):
        start = time.perf_counter()
        for _ in range(count):
            step()
        torch.cuda.synchronize()
        print(f"{name}: {(time.perf_counter() - start) / count * 1e3:.2f} ms a step over {count}")
for name, step in steps.items():
    schedule = None if name == "cold" else torch.profiler.schedule(wait=0, warmup=1, active=3, repeat=1)
    with torch.profiler.profile(record_shapes=True, schedule=schedule) as profile:
        for _ in range(4):
            step()
            profile.step()
    profile.export_chrome_trace(f"{folder}/step-{name}.trace.json")
    with open(f"{folder}/step-{name}.table.txt", "w") as table:
        print(profile.key_averages().table(row_limit=-1, max_name_column_width=200), file=table)
