"""The lines that `tune` prints, pasted into a program."""

import copy
import io
import types

import pytest

from cudnnaudit.live.trial import alterations
from cudnnaudit.live.trial.code import to_paste
from cudnnaudit.remedies.compile import COMPILE

torch = pytest.importorskip("torch")
nn = torch.nn

from cudnnaudit.live.trial.inside.capture import capturing  # noqa: E402
from cudnnaudit.live.trial.inside.surveying import survey  # noqa: E402


def surveyed(model, step):
    with capturing(model.modules()) as calls:
        step()
    return survey(calls, [], None, 0)


def seen_as_net(model, step):
    seen = surveyed(model, step)
    return seen._replace(models=(seen.models[0]._replace(name="net"),))


def test_a_copy_runs_on_its_own_weights_and_a_pickle_loads(monkeypatch):
    graphs, compile_ = [], torch.compile
    monkeypatch.setattr(torch, "compile", lambda f: compile_(f, backend=lambda graph, _: graphs.append(graph) or graph))
    net, data = nn.Sequential(nn.Linear(67, 67)), torch.randn(4, 67)
    seen, plain = seen_as_net(net, lambda: net(data)), net(data)
    changes = [alterations.padding(), alterations.autocast(seen, "bfloat16"), alterations.compiling(seen, COMPILE)]
    exec(to_paste(changes, seen), {"torch": torch, "net": net})
    average = copy.deepcopy(net)
    for weight in average.parameters():
        nn.init.zeros_(weight)
    assert net(data).any() and not average(data).any() and net(data).dtype is torch.float32
    assert "pad" in graphs[0].code and "autocast" in graphs[0].code
    torch.save(net, file := io.BytesIO())
    assert torch.equal(torch.load(io.BytesIO(file.getvalue()), weights_only=False)(data), plain)


def test_a_forward_that_is_no_method_is_wrapped_too():
    net, data = nn.Linear(8, 8), torch.randn(4, 8)
    net.forward = lambda x: nn.functional.linear(x, net.weight)
    seen, plain = seen_as_net(net, lambda: net(data)), net(data)
    exec(to_paste([alterations.autocast(seen, "bfloat16")], seen), {"torch": torch, "net": net})
    assert 0 < (net(data) - plain).norm() < 0.1


def test_outputs_may_be_of_another_kind_in_validation():
    class Labelling(nn.Linear):
        def forward(self, x):
            scores = super().forward(x)
            return scores if self.training else (scores, scores.argmax(-1))

    net, data = Labelling(8, 8), torch.randn(4, 8)
    seen = seen_as_net(net, lambda: net(data))
    exec(to_paste([alterations.autocast(seen, "bfloat16")], seen), {"torch": torch, "net": net})
    assert [each.dtype for each in net.eval()(data)] == [torch.float32, torch.int64]


def test_a_model_is_named_where_the_lines_run_once():
    def epoch(passed):
        for layer in passed["blocks"]:
            layer(torch.ones(8))
        passed["0"](torch.ones(8))

    def main():
        model = nn.ModuleDict({"blocks": nn.ModuleList([nn.Linear(8, 8), nn.Linear(8, 8)]), "0": nn.Linear(8, 8)})
        return surveyed(model, lambda: epoch(model))

    seen = main()
    assert [each.name for each in seen.models] == ["model.blocks[0]", "model.blocks[1]", 'model.get_submodule("0")']
    assert to_paste([alterations.compiling(seen, COMPILE)], seen).startswith("# In main(), before the loop")


@pytest.mark.parametrize(
    ("holder", "name"),
    [(lambda net: {"g": net}, "held['g']"), (lambda net: types.SimpleNamespace(net=net), "held.net")],
)
def test_a_model_without_a_variable_is_named_by_its_holder(holder, name):
    held = holder(nn.Linear(8, 8))
    assert surveyed(eval(name), lambda: eval(name, {"held": held})(torch.ones(8))).models[0].name == name
