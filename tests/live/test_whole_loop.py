"""A program's phases, its host lines, and the work that it need not do."""

import sys
from collections import Counter
from pathlib import Path
from textwrap import dedent

import pytest

import cudnnaudit
from cudnnaudit.live.injected.core.phases import Call, phase_names, whole_turns
from cudnnaudit.live.injected.core.places import is_users_file
from cudnnaudit.live.injected.core.steps import CallKind
from cudnnaudit.remedies.cuda_graphs import CUDA_GRAPHS
from tests.live.confined import needs_confinement

CALLS = {
    "m": Call(CallKind.MODEL, 1, "net"),
    "b": Call(CallKind.BACKWARD, 2),
    "O": Call(CallKind.OPTIMIZER, 3),
    "n": Call(CallKind.MODEL, 1, "net", has_gradients=False),
    "v": Call(CallKind.MODEL, 1, "net", is_in_eval=True),
    "t": Call(CallKind.MODEL, 4, "teacher", has_gradients=False, is_in_eval=True),
    "p": Call(CallKind.MODEL, 1, "net", has_gradients=False, tokens=64),
    "d": Call(CallKind.MODEL, 1, "net", has_gradients=False, tokens=1),
}


@pytest.mark.parametrize(
    ("turn", "began_with_inference", "phases"),
    [
        ("mbO", False, {"training": 3}),
        ("tmbO", False, {"training": 4}),
        ("mbO" * 9 + "vv", False, {"training": 27, "validation": 2}),
        ("tmb" * 9 + "n" * 5, False, {"training": 27, "validation": 5}),
        ("n" * 64 + "mbO" * 4, True, {"rollout": 64, "training": 12}),
        ("p" + "d" * 9 + "mbO", True, {"generation": 10, "training": 3}),
        ("p" + "d" * 9, False, {"prefill": 1, "decode": 9}),
        ("n" * 8 + "t", False, {"net": 8, "teacher": 1}),
        ("nt", False, {"inference": 2}),
    ],
)
def test_phases_are_named_by_what_they_do(turn, began_with_inference, phases):
    names = phase_names([CALLS[each] for each in turn * 4], began_with_inference=began_with_inference)
    if turn.startswith("tmb") and len(phases) > 1:  # The teacher's call joins the validation before it.
        assert set(names) == set(phases)
    else:
        assert Counter(names) == {name: 4 * count for name, count in phases.items()}
    turns = whole_turns(names, is_warm=True)
    assert turns is None if len(phases) == 1 else turns.end - turns.start == turns.number * len(turn)


def test_one_validation_is_no_whole_turn():
    assert whole_turns(["training"] * 5 + ["validation"] + ["training"] * 5, is_warm=False) is None


def profiled(tmp_path, source, **options):
    (tmp_path / "train.py").write_text("import time, torch\ntorch.set_num_threads(1)\n" + dedent(source))
    return cudnnaudit.profile([sys.executable, tmp_path / "train.py"], cpu=True, keep=tmp_path / "kept", **options)


@needs_confinement
def test_a_slow_line_in_validation_is_found_in_a_loop_without_an_optimizer(tmp_path):
    source = r"""
        net = torch.nn.Linear(8, 8)
        for epoch in range(1000):
            for batch in range(10):
                net(torch.ones(8)).sum().backward()
            for batch in range(5):
                with torch.no_grad():
                    net(torch.ones(8))
                time.sleep(0.02), "a\\b"
    """
    report = profiled(tmp_path, source)
    assert [phase.name for phase in report.phases] == ["validation", "training"]
    assert report.phases[1].count == 2 * report.phases[0].count
    line = report.to_dict()["host_lines"][0]
    assert (Path(line["file"]).name, line["line"], line["code"]) == ("train.py", 11, r'time.sleep(0.02), "a\\b"')
    assert [finding.rule for finding in report.findings] == ["host-code"]
    assert cudnnaudit.check(tmp_path / "kept").host_lines == report.host_lines
    assert "train.py:11" in report.to_html()


@needs_confinement
@pytest.mark.parametrize("model", ["Net()", "torch.compile(Net(), backend='eager')"])
def test_a_model_is_never_asked_for_its_length_or_truth(tmp_path, model):
    source = f"""
        class Net(torch.nn.Linear):
            __init__ = lambda self: torch.nn.Linear.__init__(self, 8, 8)
            __len__ = __bool__ = lambda self: 1 / 0
        net = {model}
        for step in range(10**6):
            net(torch.ones(8)).sum().backward()
    """
    assert [phase.name for phase in profiled(tmp_path, source).phases] == ["training"]


@needs_confinement
def test_a_fault_in_watching_a_call_never_reaches_the_program(tmp_path):
    source = """
        class Odd(torch.Tensor):
            is_nested = property(lambda self: 1 / 0)
        class Net(torch.nn.Linear):
            forward = lambda self, x, extra: torch.nn.Linear.forward(self, x)
        net = Net(8, 8)
        for step in range(10**6):
            net(torch.ones(8), Odd())
    """
    with pytest.raises(cudnnaudit.ProgramError, match="Profiling failed within the program: ZeroDivision") as caught:
        profiled(tmp_path, source)
    assert caught.value.status == 0


@needs_confinement
@pytest.mark.parametrize("parts", [1, 2])
def test_graphs_are_not_advised_where_gradients_accumulate(tmp_path, parts):
    source = f"""
        net = torch.nn.Linear(8, 8)
        optimizer = torch.optim.SGD(net.parameters())
        for step in range(10**6):
            for part in range({parts}):
                net(torch.ones(8)).sum().backward()
            optimizer.step()
    """
    assert CUDA_GRAPHS.loses(profiled(tmp_path, source)) == (parts == 2)


def test_a_library_that_pip_put_beside_the_program_is_not_the_users(tmp_path, monkeypatch):
    (tmp_path / "nets-1.0.dist-info").mkdir()
    (tmp_path / "nets-1.0.dist-info/RECORD").write_text("nets/unet.py,sha256=0,9\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert [is_users_file(str(tmp_path / name)) for name in ("nets/unet.py", "train.py")] == [False, True]


@needs_confinement
def test_padding_and_gradients_are_noticed_in_a_loop_that_does_not_turn(tmp_path):
    source = """
        class Net(torch.nn.Embedding):
            def forward(self, input_ids, attention_mask):
                return super().forward(input_ids)
        net, mask = Net(9, 9), torch.arange(100) < torch.tensor([[10], [30]])
        for epoch in range(2):
            for batch in torch.utils.data.DataLoader(range(10**9)):
                net(mask.long(), attention_mask=mask)
    """
    report = profiled(tmp_path, source)
    assert {each.rule: each.message for each in report.findings}.items() >= {
        "padding-waste": "80% of the tokens are padding",
        "needless-gradients": "the model's calls keep their activations for gradients",
    }.items()
    assert report.loop.trimmable_share == pytest.approx(0.7) and "outer loop did not turn" in str(report)
