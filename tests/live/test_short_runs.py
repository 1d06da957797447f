"""A program that ends while it is watched or timed still gets its times, and its patch."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import cudnnaudit
from cudnnaudit.live.injected.core.timing import Prefetch
from cudnnaudit.live.launch.short_runs import STARTED_AGAIN
from cudnnaudit.live.launch.standard_input import RepeatedInput
from cudnnaudit.live.profiling import ProgramError
from tests.live.confined import needs_confinement
from tests.live.test_tune_program import runner_of

pytest.importorskip("torch")
pytestmark = needs_confinement

EPOCHS = """
import time, torch
torch.set_num_threads(1)
net = torch.nn.Linear(8, 8)
optimizer = torch.optim.SGD(net.parameters(), lr=1e-3)
for epoch in range({epochs}):
    for batch in range(20):
        time.sleep({seconds})
        net(torch.ones(8)).sum().backward()
        optimizer.step()
    for batch in range(5):
        time.sleep({seconds})
        with torch.no_grad():
            net(torch.ones(8))
open("ends", "a").write("end")
"""
READS_INPUT = "seconds = float(open(0).read() or 0.02)\n"


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def epochs(count):
    Path("train.py").write_text(EPOCHS.format(epochs=count, seconds=0.01))
    return [sys.executable, "train.py"]


@pytest.mark.parametrize(("count", "turn_steps"), [(2, 1), (6, 20)])
def test_a_program_of_few_epochs_is_started_again_and_traced(count, turn_steps):
    report = cudnnaudit.profile(epochs(count), cpu=True)
    shares = {phase.name: phase.share for phase in report.phases}
    assert shares["training"] > shares["validation"] > 0
    assert report.loop.turn_steps == turn_steps and report.steps.untraced_us >= turn_steps * 10_000
    assert STARTED_AGAIN in report.notes and not Path("ends").exists()


def test_a_program_that_really_writes_is_not_run_twice():
    with pytest.raises(ProgramError, match="ended after 40 steps"):
        cudnnaudit.profile(epochs(2), cpu=True, allow_write=".")
    assert Path("ends").read_text() == "end"


def test_a_program_that_used_up_a_pipe_is_not_timed_on_other_work():
    Path("train.py").write_text(EPOCHS.format(epochs=2, seconds="seconds").replace("net =", READS_INPUT + "net =", 1))
    words = [sys.executable, "-m", "cudnnaudit", "profile", "--cpu", "--", sys.executable, "train.py"]
    done = subprocess.run(words, input="0.01", capture_output=True, text=True)
    assert "ended after 40 steps" in done.stderr and "again" not in done.stderr


@pytest.mark.parametrize(
    ("before", "during", "can_repeat"),
    [("", "", True), ("close", "", True), ("write", "", False), ("write close", "", False), ("", "write close", False)],
)
def test_only_a_pipe_that_brought_nothing_is_the_same_at_a_second_start(before, during, can_repeat):
    own, (theirs, ours) = os.dup(0), os.pipe()
    with open(ours, "wb", buffering=0) as writer:
        acts = {"write": lambda: writer.write(b"data"), "close": writer.close}
        try:
            os.dup2(theirs, 0)
            os.set_blocking(0, False)
            for act in before.split():
                acts[act]()
            repeated = RepeatedInput(records=False)
            for act in during.split():
                acts[act]()
            subprocess.run(["cat"], capture_output=True)
            assert repeated.can_repeat == can_repeat
        finally:
            os.dup2(own, 0)


def test_a_patched_program_that_ends_before_it_is_timed_counts_as_far_as_it_ran():
    with runner_of(epochs(3)) as runner:
        loop = runner.whole_loop({str(Path("train.py").resolve()): EPOCHS.format(epochs=3, seconds=0.02)})
    assert loop.has_turned and loop.unit_us >= 0.02e6 * 25 / 20


def test_a_turn_of_many_steps_uses_up_what_a_loader_has_made():
    assert Prefetch(workers=8, batches=16).in_turns(100).draining_steps(step_seconds=1) == 2
    assert Prefetch(workers=8, batches=16).in_turns(1) == (8, 16)
