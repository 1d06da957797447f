"""Matrix products and attention on a GPU from Ampere on. `pytest -m gpu -s` prints the figures."""

import json
import sys

import pytest

import cudnnaudit
from cudnnaudit.live.replay.scripts import script
from tests.live.test_on_gpu import python, reproduced

pytestmark = pytest.mark.gpu
torch = pytest.importorskip("torch")
sdpa = torch.nn.functional.scaled_dot_product_attention

MLP = """
import torch
model = torch.nn.Sequential(torch.nn.Linear(1024, 4096), torch.nn.GELU(), torch.nn.Linear(4096, 1024)).cuda()
model(torch.randn(4096, 1024, device="cuda")).sum().backward()
torch.cuda.synchronize()
"""


class Attend(torch.nn.Module):
    def forward(self, x):
        return sdpa(x, x, x, is_causal=True)


def randn(*dims, dtype=torch.bfloat16):
    return torch.randn(dims, device="cuda", dtype=dtype)


def watched(step, rule=None, model=None):
    step()
    with cudnnaudit.watch(model, select=rule) as audit:
        step()
    print(audit)
    assert audit.findings or not rule, f"no {rule} among {[(op.problem, op.plan) for op in audit.operations]}"
    return audit.report


def replayed(report, *winners):
    """The first finding, which must come back and be cured by each of these fixes alone."""
    finding = reproduced(report).findings[0]
    assert {each.outcome for each in finding.replays} == {"reproduced"}, [each.reason for each in finding.replays]
    gains = {gain.fixes: gain for gain in finding.gains}
    for fix in winners:
        assert gains[fix,].effect == "faster" and not gains[fix,].failures, gains[fix,]
        assert gains[fix,].error < 0.02, gains[fix,]
    assert finding.recommended
    return finding


def assert_script_runs(report, fix, folder):
    path = folder / "finding.py"
    path.write_text(script(report, report.findings[0]), encoding="utf-8")
    done = python("-I", path)
    print(done.stdout)
    assert done.returncode == 0, done.stderr
    assert any(line.startswith(f"  {fix}: ") and " us " in line for line in done.stdout.splitlines())


def test_run_reports_fp32_products(tmp_path):
    options = ("run", "--format", "json", "--output", tmp_path / "report.json")
    done = python("-m", "cudnnaudit", *options, "--", sys.executable, "-c", MLP, CUBLASLT_LOG_MASK="1")
    assert done.returncode == 0, done.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    print(report["work"], [finding["message"] for finding in report["findings"]])
    assert "fp32-matmul" in {finding["rule"] for finding in report["findings"]}
    assert sum(op["calls"] for op in report["operations"] if op["kind"] == "matmul") == 5


def test_watch_names_the_modules_forward_and_backward():
    layers = {"up": torch.nn.Linear(128, 64), "attend": Attend(), "down": torch.nn.Linear(64, 256)}
    model = torch.nn.ModuleDict(layers).to("cuda", torch.bfloat16)
    x = randn(4, 8, 512, 128).requires_grad_()
    report = watched(lambda: model.down(model.attend(model.up(x))).square().sum().backward(), model=model)
    named = sorted((str(op.name), str(op.kind)) for op in report.work.operations)
    attention = [("attend", "attention_bwd"), ("attend", "attention_fwd")]
    assert named == [*attention, *[("down", "matmul")] * 3, *[("up", "matmul")] * 3]


def test_tf32_is_measured():
    layer, x = torch.nn.Linear(1024, 4096).cuda(), randn(4096, 1024, dtype=torch.float32)
    finding = replayed(watched(lambda: layer(x), "fp32-matmul"), "TF32", "FP16", "BF16")
    assert finding.gains[0].error < 1e-5 and finding.replays[0].seen.fused == ("bias",)


def test_padding_a_vocabulary_is_measured(tmp_path):
    head = torch.nn.Linear(768, 50257, bias=False, device="cuda", dtype=torch.bfloat16)
    x, gradient = randn(4096, 768).requires_grad_(), randn(4096, 50257)
    report = watched(lambda: head(x).backward(gradient), "matmul-alignment")
    assert len(replayed(report, "padding").replays) == 3
    assert_script_runs(report, "padding", tmp_path)


def test_a_fallback_is_measured_forward_and_backward(tmp_path):
    q, v = (randn(4, 8, 1024, 64).requires_grad_() for _ in range(2))
    k, gradient = randn(4, 8, 64, 1024).requires_grad_(), randn(4, 8, 1024, 64)
    report = watched(lambda: sdpa(q, k.mT, v, is_causal=True).backward(gradient), "attention-fallback")
    finding = replayed(report, "contiguous last dim")
    assert {str(each.operation.kind) for each in finding.replays} == {"attention_fwd", "attention_bwd"}
    assert "falls back" in finding.reason
    winners = {gain.fixes[-1] for gain in finding.gains if gain.effect == "faster"}
    assert {"flash attention", "efficient attention", "cuDNN attention"} <= winners
    assert_script_runs(report, "contiguous last dim", tmp_path)


def test_attention_by_hand_is_measured_against_the_fused_back_ends():
    q, k, v = (randn(8, 12, 1024, 64) for _ in range(3))
    report = watched(lambda: (q @ k.mT / 8).softmax(-1) @ v, "attention-fallback")
    assert len(replayed(report, "flash attention", "efficient attention").replays) == 1


def test_the_marker_with_and_without_families(pytester):
    pytester.makepyfile(
        """
        import pytest, torch
        def linear(dtype):
            torch.nn.Linear(4096, 4096).to("cuda", dtype)(torch.ones(4096, 4096, device="cuda", dtype=dtype))
        def mixed():
            conv = torch.nn.Conv2d(64, 64, 3).to("cuda", torch.half, memory_format=torch.channels_last)
            conv(torch.ones(8, 64, 32, 32).to("cuda", torch.half, memory_format=torch.channels_last))
            linear(torch.float32)
        @pytest.mark.tensor_cores
        def test_passes_by_its_convolution(): mixed()
        @pytest.mark.tensor_cores(families=["convolution", "matmul"])
        def test_fails_by_both(): mixed()
        @pytest.mark.tensor_cores
        def test_fails_by_its_product(): linear(torch.float32)
        @pytest.mark.tensor_cores(min_share=1)
        def test_passes_by_its_product(): linear(torch.half)
        """
    )
    result = pytester.runpytest_subprocess("-p", "no:cudnnaudit", "-p", "cudnnaudit.pytest_plugin")
    result.assert_outcomes(passed=2, failed=2)
    result.stdout.no_fnmatch_line("FAILED*test_passes*")
    result.stdout.fnmatch_lines(
        ["warning[[]fp32-matmul*", "*0.?%  passed*test_passes_by_its_convolution (convolutions: 100%)"]
    )
