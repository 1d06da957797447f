import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import psutil
import pynvml
import pytest

from cudnnaudit.live import nvml
from cudnnaudit.live.launch.launcher import caught_signals
from cudnnaudit.live.launch.log_folder import LogFolder
from tests.writer import DEFAULT, graph, legacy

# Logs as cuDNN does: only when told to, and to a file that it opens once.
PROGRAM = """
import os, sys, time
assert (os.environ["CUDNN_LOGLEVEL_DBG"], os.environ["CUDNN_LOGINFO_DBG"]) == ("3", "1")
log = open(os.environ["CUDNN_LOGDEST_DBG"].replace("%i", str(os.getpid())), "w", buffering=1)
log.write(sys.argv[1])
print("training", flush=True)
"""
# Its shell ends at once, so that it is no longer the program's descendant.
ORPHAN = """
import subprocess
code = "import os, time; log = open(os.environ['CUDNN_LOGDEST_DBG'].replace('%i', str(os.getpid())), 'w'); "
code += "print(os.getpid(), flush=True); time.sleep(60)"
shell = subprocess.Popen(["sh", "-c", '"$0" -c "$1" 2>&1 &', sys.executable, code], stdout=-1, stderr=-3)
print(int(shell.stdout.readline()), flush=True)
"""


def start(ending, *options, text=None):
    program = [sys.executable, "-c", PROGRAM + ending, graph() if text is None else text]
    command = [sys.executable, "-m", "cudnnaudit", "run", *map(str, options), "--", *program]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True)


def run(*arguments, **options):
    process = start(*arguments, **options)
    output, errors = process.communicate(timeout=60)
    return process.returncode, output + errors


@pytest.mark.parametrize(
    ("ending", "text", "status", "words"),
    [
        ("", graph(), 0, "No findings"),
        ("", legacy(math=DEFAULT), 1, "error[default-math]"),
        ("", "", 3, "never called cuDNN"),
        ("sys.exit(7)", legacy(math=DEFAULT), 7, "failed with exit status 7"),
        ("sys.exit(7)", "", 7, "failed with exit status 7"),
        ("os.kill(os.getpid(), 9)", graph(), 137, "signal 9"),
    ],
    ids=range(6),
)
def test_the_status_is_a_failing_programs_and_else_the_audits(ending, text, status, words):
    code, output = run(ending, text=text)
    assert code == status and output.startswith("training\n") and words in output


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_reaches_the_program_and_the_report_follows(number):
    process = start(
        "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); print(flush=True); time.sleep(60)"
    )
    assert process.stdout.readline() + process.stdout.readline() == "training\n\n"
    process.send_signal(number)
    assert "1 convolution call" in process.communicate(timeout=30)[0] and process.returncode == 128 + number


@pytest.mark.parametrize(
    "ending", ["if os.fork() == 0: print(os.getpid(), flush=True)", ORPHAN], ids=["child", "orphan"]
)
def test_stop_after_ends_the_programs_children_too(ending):
    code, output = run(f"{ending}\ntime.sleep(60)", "--stop-after", 2)
    child = int(output.splitlines()[1])
    assert code == 0 and "stopped after 2 s" in output
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


def test_a_process_that_outlives_the_program_is_named():
    _, output = run(ORPHAN)
    os.kill(orphan := int(output.splitlines()[1]), signal.SIGKILL)
    assert f"left process {orphan} running" in output


def test_a_forked_child_that_still_writes_its_parents_log_is_named():
    _, output = run("if child := os.fork(): print(child)\nelse: os.close(1); os.close(2); time.sleep(60)")
    os.kill(child := int(output.splitlines()[1]), signal.SIGKILL)
    assert f"left process {child} running" in output


@pytest.mark.parametrize(("mode", "is_writer"), [("r", False), ("w", True), ("a", True)])
def test_a_process_that_only_reads_a_log_is_not_the_programs(tmp_path, mode, is_writer):
    folder = LogFolder(tmp_path, 1)
    path = folder.paths["cudnn"].replace("%i", "0")
    open(path, "w").close()
    with open(path, mode) as log:
        holder = subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=[log.fileno()])
    with holder:
        assert [process.pid for process in folder.writers()] == ([holder.pid] if is_writer else [])


def test_the_report_starts_on_its_own_line_and_says_that_the_logs_are_gone():
    _, output = run("print('99%', end='')", "--max-size", "inf", text=legacy(math=DEFAULT))
    assert "\n99%\n" in output and "--keep DIR" in output


@pytest.mark.parametrize(("ending", "status"), [("", 2), ("sys.exit(7)", 7)])
def test_a_report_that_cannot_be_written_is_printed(tmp_path, ending, status):
    code, output = run(ending, "--output", tmp_path / "absent" / "report.txt")
    assert code == status and "cannot write" in output and "1 convolution call" in output


def test_runs_that_start_together_in_one_folder_keep_apart(tmp_path):
    one, other = LogFolder(tmp_path, 1), LogFolder(tmp_path, 1)
    with open(one.environment["CUDNN_LOGDEST_DBG"].replace("%i", "1"), "w") as log:
        log.write(graph())
    assert (one.logs(), other.logs()) == ([log.name], [])


def test_keep_leaves_the_logs_and_audits_only_this_runs(saved, tmp_path):
    old = saved(legacy(math=DEFAULT), "logs/cudnn.1.log")
    code, _ = run("", "--keep", old.parent, "--format", "json", "--output", tmp_path / "report.json")
    (source,) = json.loads((tmp_path / "report.json").read_text())["inputs"]
    assert (code, old.read_text()) == (0, legacy(math=DEFAULT))
    assert sorted(map(str, old.parent.iterdir())) == sorted([source["path"], str(old)])


def test_past_the_cap_the_program_runs_on_and_the_log_stays_whole(tmp_path):
    ending = "for _ in range(30): log.write(sys.argv[1] * 200); time.sleep(0.01)\nprint('finished')"
    code, output = run(ending, "--keep", tmp_path, "--max-size", 1)
    (log,) = tmp_path.iterdir()
    assert code == 0 and "finished" in output and "cap of 1 MiB" in output and "damaged" not in output
    assert 0.9 * 2**20 < log.stat().st_size <= 2**20


def test_cublaslts_log_is_on_whatever_mask_was_set_and_is_cut_at_a_whole_line(tmp_path, monkeypatch):
    monkeypatch.setenv("CUBLASLT_LOG_MASK", "1")
    folder = LogFolder(tmp_path, 25)
    assert folder.environment["CUBLASLT_LOG_LEVEL"] == "2" and "CUBLASLT_LOG_MASK" not in folder.environment
    log = tmp_path / folder.environment["CUBLASLT_LOG_FILE"].replace("%i", "1")
    log.write_text("a product\n" * 5)
    assert folder.enforce_cap() and folder.is_full
    assert (folder.logs(), log.read_text()) == ([str(log)], "a product\n" * 2)


def test_bad_usage_is_refused_before_the_program_starts(cli, tmp_path):
    assert "cannot be started" in cli("run", "--", tmp_path / "absent").stderr
    assert cli("run", "--ignore", "default-maths", "--", "touch", tmp_path / "ran").exit_code == 2
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("visible", "order", "name"), [("", "", None), ("GPU-1", "", "V100"), ("0", "", None), ("0", "PCI_BUS_ID", "T4")]
)
def test_the_gpu_is_taken_from_nvml_only_where_it_is_certain(monkeypatch, visible, order, name):
    driver = SimpleNamespace(
        NVMLError=pynvml.NVMLError,
        nvmlInit=lambda: None,
        nvmlShutdown=lambda: None,
        nvmlDeviceGetCount=lambda: 2,
        nvmlDeviceGetHandleByIndex=int,
        nvmlDeviceGetUUID="GPU-{}abc".format,
        nvmlDeviceGetName=["T4", "V100"].__getitem__,
        nvmlDeviceGetCudaComputeCapability=[(7, 5), (7, 0)].__getitem__,
    )
    monkeypatch.setattr(nvml, "pynvml", driver)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setenv("CUDA_DEVICE_ORDER", order)
    assert getattr(nvml.visible_device(), "name", None) == name


def test_programs_that_overlap_leave_the_signal_handlers_as_they_were():
    before, first = signal.getsignal(signal.SIGUSR1), ExitStack()
    first.enter_context(caught_signals())
    with caught_signals() as received:
        first.close()
        signal.raise_signal(signal.SIGUSR1)
    assert received == [signal.SIGUSR1] and signal.getsignal(signal.SIGUSR1) is before
