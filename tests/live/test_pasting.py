"""The lines that `tune` prints, pasted into a program."""

import copy
import inspect
import io
import sys
import types

import pytest

from cudnnaudit.live.tune.choosing import Selection, choose
from cudnnaudit.live.tune.code import to_paste
from cudnnaudit.model.decoding import decoded
from cudnnaudit.model.survey import Survey
from cudnnaudit.remedies.trial import Program
from tests.live.changes import chosen_changes

torch = pytest.importorskip("torch")
nn = torch.nn

from cudnnaudit.live.injected.tune import surveying  # noqa: E402
from cudnnaudit.live.injected.tune.step import Step  # noqa: E402
from cudnnaudit.live.injected.tune.surveying import survey  # noqa: E402


def surveyed(model, step):
    learnt = Step()
    with learnt.learning(model.modules()):
        step()
    return decoded(survey(learnt, None, 0), Survey)


def seen_as_net(model, step):
    seen = surveyed(model, step)
    return seen._replace(models=(seen.models[0]._replace(name="net"),))


def test_a_copy_runs_on_its_own_weights_and_a_pickle_loads(monkeypatch):
    graphs, compile_ = [], torch.compile
    monkeypatch.setattr(torch, "compile", lambda f: compile_(f, backend=lambda graph, _: graphs.append(graph) or graph))
    net, data = nn.Sequential(nn.Linear(67, 67)), torch.randn(4, 67)
    seen, plain = seen_as_net(net, lambda: net(data)), net(data)
    changes = chosen_changes(seen, "pad bfloat16 compile")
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
    exec(to_paste(chosen_changes(seen, "bfloat16"), seen), {"torch": torch, "net": net})
    assert 0 < (net(data) - plain).norm() < 0.1


def test_outputs_may_be_of_another_kind_in_validation():
    class Labelling(nn.Linear):
        def forward(self, x):
            scores = super().forward(x)
            return scores if self.training else (scores, scores.argmax(-1))

    net, data = Labelling(8, 8), torch.randn(4, 8)
    seen = seen_as_net(net, lambda: net(data))
    exec(to_paste(chosen_changes(seen, "bfloat16"), seen), {"torch": torch, "net": net})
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
    assert to_paste(chosen_changes(seen, "compile"), seen).startswith("# In main(), before the loop")


@pytest.mark.parametrize(
    ("holder", "name"),
    [(lambda net: {"g": net}, "held['g']"), (lambda net: types.SimpleNamespace(net=net), "held.net")],
)
def test_a_model_without_a_variable_is_named_by_its_holder(holder, name):
    held = holder(nn.Linear(8, 8))
    assert surveyed(eval(name), lambda: eval(name, {"held": held})(torch.ones(8))).models[0].name == name


def test_attention_that_is_forced_to_math_is_freed_even_if_the_cell_runs_twice(monkeypatch):
    back_ends, plain = [], nn.functional.scaled_dot_product_attention

    def noted(*arguments, **options):
        back_ends.append(torch.backends.cuda.flash_sdp_enabled())
        return plain(*arguments, **options)

    class Attending(nn.Linear):
        def forward(self, x):
            with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
                return nn.functional.scaled_dot_product_attention(x, x, x)

    monkeypatch.setattr(nn.functional, "scaled_dot_product_attention", noted)
    net, data, notebook = Attending(8, 8), torch.randn(2, 4, 8), {"torch": torch}
    seen, expected = seen_as_net(net, lambda: net(data)), net(data)
    (candidate,), _ = choose(Program(seen, None), Selection.of("fused-attention", None))
    for _ in range(2):
        exec(to_paste([candidate], seen), notebook)
    torch.testing.assert_close(net(data), expected)
    assert back_ends[-2:] == [False, True]


def test_eager_attention_is_found_within_another_module():
    class Pretrained(nn.Sequential):
        config = types.SimpleNamespace(_attn_implementation="eager")
        set_attn_implementation = print

    net = nn.Sequential(Pretrained(Pretrained(nn.Linear(8, 8))))
    seen = seen_as_net(net, lambda: net(torch.ones(8)))
    code = to_paste(chosen_changes(seen, "fused-attention"), seen)
    assert code.splitlines()[1:] == ['net[0].set_attn_implementation("sdpa")']


def test_a_model_keeps_its_signature_while_it_is_surveyed():
    net = nn.Linear(8, 8)
    with Step().learning([net]):
        assert list(inspect.signature(net.forward).parameters) == ["input"]


def test_a_loss_with_class_weights_is_no_model():
    both = nn.Sequential(nn.Linear(8, 2), nn.BCELoss(torch.ones(2)))
    seen = surveyed(both, lambda: both[1](both[0](torch.ones(8)).sigmoid(), torch.ones(2)))
    assert [model.kind for model in seen.models] == ["Linear"]


def test_many_parts_get_one_loop():
    blocks, data = nn.Sequential(*(nn.Linear(8, 8) for _ in range(3))), torch.randn(4, 8)
    seen, plain = surveyed(blocks, lambda: [block(data) for block in blocks]), blocks(data)
    code = to_paste(chosen_changes(seen, "bfloat16"), seen)
    exec(code, {"torch": torch, "blocks": blocks})
    assert code.count("torch.autocast(") == 1 and 0 < (blocks(data) - plain).norm() < 0.1


def test_a_model_that_is_called_twice_in_a_step_is_one_model():
    net = nn.Sequential(nn.Linear(8, 8))
    assert [model.kind for model in surveyed(net, lambda: net(net(torch.ones(8)))).models] == ["Sequential"]


def test_images_stay_fit_for_view_under_channels_last():
    net, data = nn.Conv2d(8, 8, 3), torch.randn(2, 8, 6, 6)
    seen, plain = seen_as_net(net, lambda: net(data)), net(data)
    exec(to_paste(chosen_changes(seen, "channels-last bfloat16"), seen), {"torch": torch, "net": net})
    assert net.weight.is_contiguous(memory_format=torch.channels_last)
    assert torch.allclose(net(data).view(-1), plain.view(-1), atol=0.05)


def test_outputs_that_the_program_keeps_are_copied_out_of_a_graph(monkeypatch):
    buffer = torch.empty(4, 8)
    monkeypatch.setattr(torch, "compile", lambda forward, mode: lambda *arguments: buffer.copy_(forward(*arguments)))
    net = nn.Linear(8, 8).requires_grad_(False)
    seen = seen_as_net(net, lambda: net(torch.ones(4, 8)))._replace(device="cuda")
    exec(to_paste(chosen_changes(seen, "cuda-graphs"), seen), {"torch": torch, "net": net})
    first, second = net(torch.ones(4, 8)), net(torch.zeros(4, 8))
    assert torch.equal(second, buffer) and not torch.equal(first, second)


def test_logits_beside_a_loss_are_fp32_in_validation():
    class WithLoss(nn.Linear):
        def forward(self, data):
            logits = super().forward(data)
            return {"loss": logits.float().mean(), "logits": logits}

    net, data = WithLoss(8, 8), torch.randn(4, 8)
    seen = seen_as_net(net, lambda: net(data))
    exec(to_paste(chosen_changes(seen, "bfloat16"), seen), {"torch": torch, "net": net})
    assert net(data)["logits"].dtype is torch.bfloat16
    with torch.no_grad():
        assert net(data)["logits"].dtype is torch.float32


def test_channels_last_is_not_tried_where_a_checkpoint_would_refuse_it(monkeypatch, tmp_path):
    net = nn.Conv2d(8, 8, 3)
    module, path = types.ModuleType("saving"), tmp_path / "saving.py"
    path.write_text("def save(model):\n    from safetensors.torch import save_file\n")
    module.__file__ = str(path)
    monkeypatch.setattr(surveying, "is_users_file", str(path).__eq__)

    def tried():
        return {each.remedy.name for each in chosen_changes(surveyed(net, lambda: net(torch.ones(1, 8, 4, 4))), None)}

    assert "channels-last" in tried()
    monkeypatch.setitem(sys.modules, "saving", module)
    assert "channels-last" not in tried()


def test_compiling_warns_a_program_that_traces_its_model_at_the_end(monkeypatch):
    net = nn.Linear(8, 8)
    for source, warns in (("torch.save(net)", False), ("torch.onnx.export(net, x)", True)):
        monkeypatch.setattr(surveying, "_users_sources", lambda source=source: [source])
        (change,) = chosen_changes(surveyed(net, lambda: net(torch.ones(8))), "compile")
        assert ("before you export" in change.remark) == warns


@pytest.mark.parametrize("parts", [1, 3])
def test_a_turn_of_several_updates_is_no_accumulation(parts):
    net = nn.Linear(8, 8)
    optimizer = torch.optim.SGD(net.parameters())

    def turn():
        for _ in range(4):
            for _ in range(parts):
                net(torch.ones(8)).sum().backward()
            optimizer.step()

    assert surveyed(net, turn).parts == parts


def test_an_evaluation_before_training_gets_no_change_that_training_cannot_take():
    net = nn.Linear(8, 8)
    seen = seen_as_net(net, lambda: net(torch.ones(4, 8)))._replace(device="cuda")
    asked = "mixed-precision half-weights cuda-graphs"
    assert len(chosen_changes(seen, asked)) == 4
    (change,) = chosen_changes(seen._replace(may_train_later=True), asked)
    assert (change.remedy.name, change.dtype) == ("mixed-precision", "bfloat16")


def test_blocks_that_feed_each_other_stay_channels_last():
    blocks, data = nn.ModuleList(nn.Conv2d(8, 8, 1) for _ in range(5)), torch.randn(2, 8, 6, 6)
    seen = surveyed(blocks, lambda: [block(data) for block in blocks])
    seen = seen._replace(models=tuple(model._replace(name=f"blocks[{at}]") for at, model in enumerate(seen.models)))
    exec(to_paste(chosen_changes(seen, "channels-last"), seen), {"torch": torch, "blocks": blocks})
    assert [block(data).is_contiguous() for block in blocks] == [False] * 4 + [True]
