"""The changes for untidy programs: each is checked, takes effect, and is taken back."""

import copy
import types

import pytest

import cudnnaudit
from cudnnaudit.live.tune.choosing import Selection, choose
from cudnnaudit.model.survey import SeenModel, Survey
from cudnnaudit.model.whole_loop import WholeLoop
from cudnnaudit.remedies.trial import Program

torch = pytest.importorskip("torch")
nn = torch.nn

from torch.utils.checkpoint import checkpoint as recomputed  # noqa: E402

from cudnnaudit.live.injected.tune.applying import applied  # noqa: E402
from cudnnaudit.live.injected.tune.parts import parts_of  # noqa: E402
from cudnnaudit.live.injected.tune.step import Step  # noqa: E402
from cudnnaudit.live.tune.code import request_for  # noqa: E402


@pytest.fixture(autouse=True)
def _short_rounds(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr("cudnnaudit.live.injected.tune.testbed._MOST_ROUND_STEPS", 1)


class Language(nn.Module):
    def __init__(self, *, ignores_padding=True):
        super().__init__()
        self.embedding, self.head = nn.Embedding(9, 16), nn.Linear(16, 9)
        self.gradient_checkpointing, self.ignores_padding, self.seen = True, ignores_padding, set()

    def forward(self, input_ids, attention_mask):
        self.seen.add((input_ids.size(1), self.gradient_checkpointing, self.head.weight.dtype))
        logits = self.head(self.embedding(input_ids))
        losses = logits.float().logsumexp(-1)
        return {"loss": losses[attention_mask].mean() if self.ignores_padding else losses.mean(), "logits": logits}


def tuned(model, only, *, is_cast=False):
    optimizer, mask = torch.optim.AdamW(model.parameters()), torch.arange(256) < torch.tensor([[10], [70]])
    tokens = torch.randint(1, 9, mask.shape) * mask

    def step():
        optimizer.zero_grad(set_to_none=False)
        with torch.autocast("cpu", enabled=is_cast):
            loss = model(input_ids=tokens, attention_mask=mask)["loss"]
        loss.backward()
        optimizer.step()

    step()
    before = copy.deepcopy(model.state_dict())
    (trial,) = cudnnaudit.tune(step, model, only=only, cpu=True).trials
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    seen, model.seen = model.seen, set()
    step()
    assert model.seen == {(256, True, torch.float32)}
    return trial, seen


@pytest.mark.parametrize(
    ("only", "shown"),
    [
        ("trim-padding", (128, True, torch.float32)),
        ("keep-activations", (256, False, torch.float32)),
        ("half-weights", (256, True, torch.bfloat16)),
    ],
)
def test_a_change_reaches_the_model_and_leaves_it_again(only, shown):
    trial, seen = tuned(Language(), only, is_cast=only == "half-weights")
    assert (trial.failure, trial.error < 0.01, shown in seen) == (None, True, True)
    assert ("change type to bfloat16" in (trial.remark or "")) == (only == "half-weights")


class Recomputing(nn.Module):
    def __init__(self, call):
        super().__init__()
        self.layers, self.call = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8)), call

    def forward(self, x):
        return self.call(self.layers, x)


@pytest.mark.parametrize(
    "call",
    [
        lambda layers, x: recomputed(layers, x, use_reentrant=False, preserve_rng_state=False),
        lambda layers, x: torch.utils.checkpoint.checkpoint(layers, x, use_reentrant=True),
        lambda layers, x: torch.utils.checkpoint.checkpoint_sequential(layers, 3, x, use_reentrant=False),
    ],
    ids=["alias", "reentrant", "sequential"],
)
def test_the_programs_own_checkpoints_are_skipped_and_come_back(call):
    model, calls = Recomputing(call), []
    model.layers[0].register_forward_pre_hook(lambda *_: calls.append(calls.pop() + 1))

    def step():
        calls.append(0)
        model(torch.ones(8, requires_grad=True)).sum().backward()
        seen.append(calls[-1])

    seen = []
    (trial,) = cudnnaudit.tune(step, model, only="keep-activations", cpu=True).trials
    step()
    assert (trial.failure, trial.error, set(seen), seen[-1]) == (None, 0, {1, 2}, 2)
    assert "without `checkpoint` at test_expert_changes.py:" in trial.code


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.last = nn.Sequential(nn.Linear(8, 8), nn.ReLU()), nn.Linear(8, 1)
        self.heads = nn.ModuleList(nn.Sequential(nn.Linear(8, 8)) for _ in range(2))
        self.picker, self.unused = Picker(), nn.Sequential(nn.Linear(1, 1))

    def forward(self, x):
        return self.last(self.picker(sum(head(self.body(x)) for head in self.heads)))


class Picker(nn.Module):
    def __init__(self):
        super().__init__()
        self.scores = nn.Sequential(nn.Linear(8, 1))

    def forward(self, x):
        return torch.cat([each[self.scores(each)[:, 0] > 0] for each in x])


@pytest.mark.parametrize(("images", "selects"), [(2, False), (8, True)])
def test_the_parts_that_never_select_by_value_are_found(images, selects):
    model, step = Detector(), Step()
    with step.learning([model]):
        model(torch.randn(images, 5, 8))
    assert parts_of(*step.calls) == (("{}.body", "*{}.heads", "{}.picker.scores"), selects)


def test_padding_that_counts_in_the_loss_is_not_trimmed():
    trial, _ = tuned(Language(ignores_padding=False), "trim-padding")
    assert trial.effect == "wrong"


def test_any_optimizer_with_a_fused_form_gets_it():
    model = nn.Linear(8, 8)
    optimizer, forms = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9), set()

    def step():
        model(torch.ones(8)).sum().backward()
        forms.add(optimizer.param_groups[0]["fused"])
        optimizer.step()

    (trial,) = cudnnaudit.tune(step, model, only="fused-optimizer", cpu=True).trials
    assert (trial.failure, forms, "SGD(..., fused=True)" in trial.code) == (None, {None, True}, True)


@pytest.mark.parametrize(("layout", "trials"), [(torch.contiguous_format, 1), (torch.channels_last, 0)])
@pytest.mark.parametrize("side", [1, 3])
def test_the_weights_decide_whether_channels_last_is_in_use(layout, trials, side):
    model, x = nn.Conv2d(8, 8, side).to(memory_format=layout), torch.ones(2, 6, 6, 8).permute(0, 3, 1, 2)
    assert len(cudnnaudit.tune(lambda: model(x), model, only="channels-last", cpu=True).trials) == trials


def test_weights_are_frozen_only_where_the_whole_loop_makes_no_backward_pass():
    model, seen = nn.Linear(8, 8), Survey((SeenModel("net", "Linear", "", keeps_gradients=True),), False)
    selection = Selection.of("no-gradients", None)
    assert choose(Program(seen, None), selection)[0] == []
    changes, _ = choose(Program(seen, None, WholeLoop(keeps_gradients=True)), selection)
    step = Step()
    step.calls = [types.SimpleNamespace(model=model)]
    with applied(request_for(changes, seen, None), step):
        assert not model(torch.ones(8)).requires_grad
    assert model(torch.ones(8)).requires_grad


def test_generated_text_is_checked_by_its_logits_and_gets_a_static_cache():
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(vocab_size=50, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)
    model = transformers.GPT2LMHeadModel(config).eval()

    def step():
        model.generate(torch.ones(1, 4, dtype=torch.long), max_new_tokens=8, do_sample=True, pad_token_id=0)

    trials = cudnnaudit.tune(step, model, only="static-cache bfloat16", cpu=True).trials
    assert [trial.failure for trial in trials] == [None] * len(trials)
    assert 0 < trials[0].output_error < 0.05 and ("static-cache",) in [each.remedies[-1:] for each in trials]
    assert model.generation_config.cache_implementation is None
