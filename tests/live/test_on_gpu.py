"""Live mode on real hardware. `pytest -m gpu -s` prints the figures of docs/measurements.md."""

import json
import os
import subprocess
import sys

import pytest

import cudnnaudit
from tests.writer import DEFAULT, SAMPLES, TENSOR_OP, check, graph, legacy, set_math

pytestmark = pytest.mark.gpu
torch = pytest.importorskip("torch")

NET = """
import torch
model = torch.nn.Sequential(torch.nn.Conv2d(64, 128, 3), torch.nn.ReLU(), torch.nn.Conv2d(128, 128, 3)).cuda().half()
images = torch.randn(16, 64, 40, 40, device="cuda").half()
def step():
    model(images).sum().backward()
    torch.cuda.synchronize()
step()
"""


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **environment}, timeout=120)


def reproduced(report, **options):
    result = cudnnaudit.reproduce(report, **options)
    print(result)
    json.dumps(result.to_dict(), allow_nan=False)
    return result


def gain(finding, *fixes):
    return next(each for each in finding.gains if each.fixes == fixes)


def test_default_math_is_reproduced_and_its_fix_is_faster():
    report = cudnnaudit.check(SAMPLES / "h200/math-a.log.xz", select="default-math")
    (finding,) = reproduced(report, limit=6).findings
    assert {replay.outcome for replay in finding.replays} == {"reproduced"}
    for replay in finding.replays:
        assert (replay.seen.problem.key, replay.seen.algo) == (replay.operation.problem.key, replay.operation.algo)
        assert (replay.seen.math_type, replay.seen.evidence) == (replay.operation.math_type, "kernel")
    assert gain(finding, "tensor-op math").effect == "faster"
    assert "tensor-op math" in finding.recommended.fixes and finding.recommended.error < 2e-3


def test_3d_convolutions_that_cudnn_7_declined_on_a_t4():
    declined = {"x": (1, 512, 4, 14, 14), "math": DEFAULT, "algo": "FWD_ALGO_IMPLICIT_GEMM", "nhwc": False}
    log = "".join(set_math(DEFAULT, TENSOR_OP, DEFAULT) + legacy(w=(k, 512, 1, 1, 1), **declined) for k in (64, 112))
    log += legacy(x=(1, 128, 4, 14, 14), w=(256, 128, 3, 3, 3), nhwc=False)
    for finding in reproduced(check(log, gpu="t4")).findings:
        assert finding.outcome == "not reproduced" and "Tensor Cores" in finding.reason
        assert any("not 7.6.5" in difference for difference in finding.differences)


def test_resnet_in_nchw_replays_and_channels_last_is_measured():
    model = pytest.importorskip("torchvision").models.resnet50().cuda()
    with cudnnaudit.watch(model, select="layout-transposes") as audit:
        with torch.autocast("cuda", torch.float16):
            loss = model(torch.randn(32, 3, 224, 224, device="cuda")).sum()
        loss.backward()
    assert "layer2.0.conv1" in {op.name for op in audit.operations}
    assert all(op.name and op.kernels for op in audit.operations)
    (finding,) = reproduced(audit.report, limit=5).findings
    assert {replay.outcome for replay in finding.replays} == {"reproduced"}
    assert gain(finding, "channels_last").effect == "faster"


def test_what_does_not_fit_costs_only_itself_and_the_rest_gets_every_fix():
    plain = {"dtype": "FLOAT", "tensor_core": False, "nhwc": False}
    report = check(graph(x=(4096, 64, 1024, 1024), **plain) + graph(x=(32, 250, 28, 28), w=(250, 250, 3, 3), **plain))
    (finding,) = reproduced(report).findings
    huge, fitting = finding.replays
    assert (huge.outcome, fitting.outcome) == ("not replayable", "reproduced") and "memory" in huge.reason
    assert gain(finding).error < gain(finding, "FP16").error < 2e-3
    assert gain(finding, "FP16", "channels_last", "padded channels").error < 2e-3


def test_scripts_run_by_themselves(cli, saved, tmp_path):
    log = saved(legacy(math=DEFAULT) + graph(w=(32, 64, 3, 3), nhwc=False))
    paths = cli("reproduce", log, "--script", tmp_path / "scripts").stdout.split()
    for path, fix in zip(paths, ("tensor-op math", "channels_last"), strict=True):
        done = python("-I", path)
        print(done.stdout)
        assert done.returncode == 0 and f"  {fix}: " in done.stdout, done.stderr


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_run_audits_an_unmodified_program(framework, tmp_path):
    pytest.importorskip(framework)
    jax = (
        "import jax, jax.numpy as n; x, w = n.ones((8, 64, 28, 28), 'float16'), n.ones((64, 64, 3, 3), 'float16');"
        "jax.lax.conv(x, w, (1, 1), 'SAME').block_until_ready()"
    )
    options = ("run", "--format", "json", "--output", tmp_path / "report.json")
    program = (sys.executable, "-c", (NET if framework == "torch" else jax) + "\nprint('done')")
    done = python("-m", "cudnnaudit", *options, "--", *program, XLA_PYTHON_CLIENT_PREALLOCATE="false")
    report = json.loads((tmp_path / "report.json").read_text())
    print(framework, report["inputs"][0]["gpu"], report["summary"], len(report["operations"]), report["notes"])
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr
    assert report["summary"]["yes"] + report["summary"]["likely"] > 0.99


def test_the_marker_fails_fp32_without_tf32_and_passes_fp16_channels_last(pytester):
    pytester.makepyfile(
        """
        import pytest, torch
        def train(dtype, layout):
            layers = torch.nn.Conv2d(3, 64, 3), torch.nn.Conv2d(64, 128, 3), torch.nn.Conv2d(128, 128, 3)
            model = torch.nn.Sequential(*layers).to("cuda", dtype, memory_format=layout)
            model(torch.randn(16, 3, 40, 40).to("cuda", dtype, memory_format=layout)).sum().backward()
        @pytest.mark.tensor_cores
        def test_fp32(monkeypatch):
            monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
            train(torch.float32, torch.contiguous_format)
        @pytest.mark.tensor_cores(min_share=0.9)
        def test_fp16(tensor_cores):
            with tensor_cores():
                train(torch.float16, torch.channels_last)
        """
    )
    result = pytester.runpytest_subprocess("-p", "no:cudnnaudit", "-p", "cudnnaudit.pytest_plugin")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["warning[[]fp32-convolution*", "*passed*test_fp16", "*failed*test_fp32"])


@pytest.mark.parametrize("level", ["3", "1"])
def test_watch_leaves_the_users_log_whole(tmp_path, level):
    code = NET + "import cudnnaudit\nwith cudnnaudit.watch() as audit: step()\nstep(); print(audit)"
    done = python("-c", code, CUDNN_LOGLEVEL_DBG=level, CUDNN_LOGDEST_DBG=str(tmp_path / "mine.%i.log"))
    assert "5 convolution calls" in done.stdout, done.stderr
    assert ("not recorded" in done.stdout) == (level == "1")
    (log,) = map(cudnnaudit.parse, tmp_path.iterdir())
    assert (len(log.convolutions()), log.damage) == (15 if level == "3" else 0, [])


def test_watch_beside_a_profiler_and_under_ctrl_c():
    code = """
import cudnnaudit, os, signal, threading
kernels = lambda p: sum(e.device_type.name == "CUDA" for e in p.events())
with torch.profiler.profile() as alone: step()
with torch.profiler.profile() as outer, cudnnaudit.watch() as inside: step()
with cudnnaudit.watch() as outside, torch.profiler.profile() as inner: step()
assert kernels(alone) == kernels(outer) == kernels(inner) > 0
for audit in (inside, outside):
    assert len(audit.convolutions) == 5 and "nother profiler" in audit.notes[0], audit.notes
for attempt in range(20):
    try:
        with cudnnaudit.watch() as audit:
            threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()
            for _ in range(5000): model(images)
        raise SystemExit("Ctrl-C was swallowed")
    except KeyboardInterrupt:
        assert all(op.kernels for op in audit.convolutions)
assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
"""
    done = python("-c", NET + code)
    assert done.returncode == 0 and "Exception ignored" not in done.stderr, done.stderr


def test_a_trace_alone_and_a_switched_off_cudnn():
    report = cudnnaudit.check(SAMPLES / "h100/net-fp32-notf32.trace.json.xz", select="fp32-convolution")
    (finding,) = reproduced(report, limit=1).findings
    assert finding.outcome == "reproduced"
    with torch.backends.cudnn.flags(enabled=False), cudnnaudit.watch(select="bypassed-cudnn") as audit:
        torch.nn.Conv2d(64, 64, 3).cuda().half()(torch.randn(16, 64, 40, 40, device="cuda").half())
    (finding,) = reproduced(audit.report).findings
    assert finding.outcome == "reproduced" and "cuDNN on" in finding.recommended.fixes


PROFILED = """
import torch
model = torch.nn.Sequential(torch.nn.Conv2d(64, 64, 3), torch.nn.Linear(62, 512)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0)
while True:
    model(torch.randn(32, 64, 64, 64, device="cuda")).sum().backward()
    optimizer.step()
"""


def test_profile_gives_times_names_and_plans_that_check_finds_again(tmp_path):
    report = cudnnaudit.profile([sys.executable, "-c", PROFILED], keep=tmp_path, steps=2)
    assert report.steps.count == 2 and report.steps.untraced_us > 0 and not report.refusals
    assert all(op.name and op.api and op.calls == op.timed_calls == 2 for op in report.operations)
    assert len(report.operations) == 5
    assert cudnnaudit.check(tmp_path).to_dict()["operations"] == report.to_dict()["operations"]
