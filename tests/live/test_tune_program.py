"""`tune` on whole programs, with the CPU in place of a GPU."""

import os
import sys
import time

import pytest

from cudnnaudit.live import tuning
from cudnnaudit.live.injected.tune.messages import TrialRequest
from cudnnaudit.live.launch.confinement import Confinement, Effects
from cudnnaudit.live.launch.standard_input import RepeatedInput
from cudnnaudit.live.tune import processes
from cudnnaudit.live.tune.choosing import Selection
from cudnnaudit.live.tune.patching import patch_for
from cudnnaudit.model.whole_loop import WholeLoop
from tests.live.changes import chosen_changes

pytest.importorskip("torch")
pytest.importorskip("torch.utils.checkpoint")
LoaderFollower = pytest.importorskip("cudnnaudit.live.injected.tune.loaders").LoaderFollower


def options(only, **more):
    return tuning.TuneOptions(selection=Selection.of(only, None), needs_gpu=False, **more)


def runner_of(program):
    effects = Effects(Confinement())
    return processes.ProgramRunner(program, effects, RepeatedInput(), time.monotonic() + 200, needs_gpu=False)


PROGRAM = """
import os, time, torch

class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        time.sleep(0.02)
        return torch.ones(8)

torch.set_num_threads(1)
os.sched_getaffinity = lambda _: range(5)
net = torch.nn.Linear(8, 8)
optimizer = torch.optim.SGD(net.parameters(), lr=1e-3)
for batch in torch.utils.data.DataLoader(Slow()):
    optimizer.zero_grad()
    net(batch).mean().backward()
    optimizer.step()
    torch.save(net.state_dict(), "model.pt")
    assert os.environ["WANDB_MODE"] == "disabled"
    exec(os.environ.get("EACH_STEP", ""))
"""


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text(PROGRAM)
    (tmp_path / "model.pt").write_text("the user's own")
    return [sys.executable, "train.py"]


def test_a_whole_program_is_tuned_and_its_checkpoint_stays(program, tmp_path):
    result = tuning.tune_program(program, options("loader-workers"))
    (trial,) = result.trials
    assert (trial.failure, result.trains, result.baseline.step_us >= 20_000) == (None, True, True)
    assert "+for batch in torch.utils.data.DataLoader(Slow(), num_workers=4, persistent_workers=True" in trial.patch
    assert result.recommended == trial and trial.program_speedup > 1.05
    assert "train.py:16" in trial.code and "num_workers=4" in trial.code
    assert (result.withheld, (tmp_path / "model.pt").read_text()) == ((str(tmp_path / "model.pt"),), "the user's own")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.pt", "train.py"]


def test_a_compilation_that_outlasts_the_search_leaves_time_for_a_patch(program, tmp_path, monkeypatch):
    monkeypatch.setenv("EACH_STEP", "torch.compile = lambda *_, **__: time.sleep(999)")
    monkeypatch.setattr(processes, "OVERTIME_SECONDS", 0)
    monkeypatch.setattr("cudnnaudit.live.tune.search._COMPILE_SECONDS", 0)
    until = processes.ProgramRunner.until
    monkeypatch.setattr(processes.ProgramRunner, "until", lambda runner, _: until(runner, time.monotonic() + 12))
    result = tuning.tune_program(program, options("loader-workers compile"))
    assert "num_workers=4" in result.recommended.patch and "ended the search early" in result.notes[0]


IN_A_METHOD = """
class Task:
    def __init__(self):
        self.net = torch.nn.Conv2d(8, 8, 3)
        {}
    def run(self):
        for batch in range({batches}):
            self.net(torch.ones(8, 4, 4))
tasks = {{"first": [[Task()]]}}
for epoch in range(10**6):
    tasks["first"][0][0].run()
"""
IN_A_THREAD = """
net = torch.nn.Conv2d(8, 8, 3)
{}
def handle(_):
    net(torch.ones(8, 4, 4))
list(concurrent.futures.ThreadPoolExecutor(1).map(handle, range(10**4)))
"""
FOR_EACH_FOLD = """
def fold():
    net = torch.nn.Conv2d(8, 8, 3)
    {}
    for batch in range(10**6):
        net(torch.ones(8, 4, 4))
for number in range(5):
    fold()
"""


@pytest.mark.parametrize(
    ("source", "batches", "name"),
    [(IN_A_METHOD, 1, "self.net"), (IN_A_METHOD, 999, "self.net"), (IN_A_THREAD, 0, "net"), (FOR_EACH_FOLD, 0, "net")],
    ids=["each step", "each epoch", "each request", "each fold"],
)
def test_a_patchs_lines_run_once_for_each_model(program, tmp_path, source, batches, name):
    patched = "import concurrent.futures, torch" + source.format(
        f"{name}.to(memory_format=torch.channels_last)", batches=batches
    )
    (tmp_path / "train.py").write_text("".join(line for line in patched.splitlines(True) if "channels" not in line))
    with runner_of(program) as runner:
        runner.begin(WholeLoop())
        seen = runner.survey()
    assert list(patch_for(chosen_changes(seen, "channels-last"), seen).files.values()) == [patched]


def test_the_starts_share_missing_bytecode_and_leave_none(program, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("EACH_STEP", "import library")
    (tmp_path / "library.py").write_text("import sys\nprint('runs', sys.dont_write_bytecode, flush=True)\n0 is 0")
    with runner_of(program) as runner:
        for _ in range(2):
            runner.begin(WholeLoop())
            runner.survey()
    shown = capfd.readouterr()
    assert (shown.out.count("runs True"), shown.err.count("SyntaxWarning")) == (2, 1)
    assert not os.path.exists(runner.settings.bytecode_folder) and not list(tmp_path.glob("__pycache__"))


def test_a_trial_that_raises_dies_or_hangs_costs_only_itself(program, tmp_path, monkeypatch):
    monkeypatch.setenv("EACH_STEP", "exec(getattr(net, 'harm', ''))")
    harms = {"1 / 0": "ZeroDivisionError", "os.abort()": "signal 6", "time.sleep(999)": "hung"}
    with runner_of(program) as runner:
        runner.begin(WholeLoop())
        assert runner.survey().models[0][:3] == ("net", "Linear", "train.py:18")
        for harm, words in harms.items():
            assert runner.run(TrialRequest()).rounds_us
            if words == "hung":  # Only now, or a busy machine would make the others seem to hang.
                monkeypatch.setattr(processes, "_PATIENCE_SECONDS", 1)
                monkeypatch.setattr(processes, "_PATIENCE_FACTOR", 2)
            assert words in runner.run(TrialRequest(f"model0.harm = {harm!r}")).failure


RANKS = """
import sys, time, torch
torch.distributed.init_process_group("gloo")
net = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(67, 67))
optimizer = torch.optim.SGD(net.parameters(), lr=1e-3)


def slowly(_, bucket):
    time.sleep(0.01)
    return torch.distributed.all_reduce(bucket.buffer(), async_op=True).get_future().then(lambda done: done.value()[0])


net.register_comm_hook(None, slowly)
while True:
    for part in range(4):
        assert torch.distributed.get_rank() == 0 or net.module.forward.__code__.co_filename != "<trial>"
        net(torch.ones(8, 67)).mean().backward()
    optimizer.step()
"""
TORCHRUN = ["-m", "torch.distributed.run", "--rdzv-backend=c10d", "--rdzv-endpoint=localhost:0", "--nproc-per-node=2"]


def test_ranks_switch_together_and_outlive_a_trial_that_fails_on_one(program, tmp_path):
    (tmp_path / "train.py").write_text(RANKS)
    result = tuning.tune_program([sys.executable, *TORCHRUN, "train.py"], options("pad sync-once"))
    assert [trial.effect for trial in result.trials] == ["failed", "faster"]
    assert "+        net.require_backward_grad_sync = part == 3\n" in result.recommended.patch
    assert result.recommended.program_speedup > 1.05


def test_without_a_gpu_it_says_so_in_one_line(cli, monkeypatch):
    monkeypatch.setattr("cudnnaudit.live.nvml.gpu_count", lambda: 0)
    done = cli("tune", "--", "python", "train.py")
    assert (done.exit_code, len(done.stderr.splitlines())) == (2, 1)


EPOCHS = """
import sys, time, torch

next(each for name, each in sys.modules.items() if name.endswith("core.steps"))._PATIENCE_SECONDS = 0.01
net, data = torch.nn.Linear(8, 8), torch.ones(8)
for _ in range(5):
    net(data)
optimizer = torch.optim.SGD(net.parameters(), lr=1e-3)
for _ in range(6):
    for _ in range(12):
        time.sleep(0.005)
        net(data).mean().backward()
        optimizer.step()
    for _ in range(100):
        time.sleep(0.001)
        net(data)
"""


def test_only_training_is_timed_in_a_short_program_that_validates_before_and_between(program, tmp_path):
    (tmp_path / "train.py").write_text(EPOCHS)
    with runner_of(program) as runner:
        runner.begin(WholeLoop())
        assert runner.survey().trains
        assert min(runner.run(TrialRequest("pass")).rounds_us) >= 5000
    assert "ends after few steps" in runner.notes[0]
