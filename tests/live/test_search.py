"""What `tune` chooses, tries and recommends, with a made-up program in place of a GPU."""

import time

import pytest

from cudnnaudit.errors import UsageError
from cudnnaudit.live.injected.tune.messages import TrialResult
from cudnnaudit.live.tune import judging
from cudnnaudit.live.tune.choosing import Selection, choose
from cudnnaudit.live.tune.code import request_for, to_paste
from cudnnaudit.live.tune.search import OutOfTimeError, Search
from cudnnaudit.model.survey import SeenLoader, SeenModel, Survey
from cudnnaudit.remedies import REMEDIES, Remedy
from cudnnaudit.remedies.trial import Candidate, Change, Program, Stage
from tests.live.changes import chosen_changes
from tests.writer import SAMPLES, check

NET = SeenModel("net", "Net", "train.py:9", image_dims=4, has_odd_linears=True)
SEEN = Survey((NET,), True, capability=(9, 0), unfused_optimizers=("AdamW",), tf32_is_off=True, optimizers=1)
SIGNS = {
    "tf32": "set_float32",
    "bfloat16": "torch.bfloat16)(",
    "float16": "torch.float16)(",
    "channels-last": "channels_last",
    "pad": "pad_linear",
    "compile": "model0.forward.__func__)",
    "compile-parts": "in [model0.body, *model0.heads]",
    "cuda-graphs": "reduce-overhead",
}


class MadeUp:
    """Each change multiplies the step by a factor, which may depend on the other changes."""

    def __init__(self, noise=0.002, **factors):
        self.noise, self.factors, self.orders = noise, factors, []

    def run(self, order, *, autotunes=False):
        names = {
            name
            for name, sign in SIGNS.items()
            if sign in (order.compiling if "c" in name[0] and name != "channels-last" else order.code)
        }
        names |= {name for name, has in (("autotune", autotunes), ("workers", order.workers)) if has}
        names |= {"fused"} if order.fuses_optimizers else set()
        self.orders.append(names)
        step_us = 100_000
        for name in names:
            factor = self.factors.get(name.replace("-", "_"), 1)
            factor = factor(names) if callable(factor) else factor
            if isinstance(factor, TrialResult):
                return factor
            step_us *= factor
        return TrialResult(tuple(step_us * (1 + self.noise * each) for each in (-2, -1, 0, 1, 2)), setup_s=1.0)


def played(runner, seen=SEEN, seconds=1000, only=None, launches=500):
    candidates, _ = choose(Program(seen, None), Selection.of(only, "fused-attention"))
    search = Search(runner, seen, candidates, deadline=time.monotonic() + seconds, launches=launches)
    search.play()
    return search, judging.best(search.results.values())


def test_winners_are_combined_and_losers_listed():
    search, best = played(MadeUp(tf32=0.8, bfloat16=0.5, float16=0.5, channels_last=0.8, pad=1.2, compile=0.7))
    assert (best.remedies, best.dtype) == (("channels-last", "mixed-precision", "compile"), "bfloat16")
    assert (best.speedup, best.repaid_after) == (pytest.approx(1 / 0.28), 14)
    effects = {trial.label: trial.effect for trial in search.results.values()}
    assert (effects["pad"], effects["fused-optimizer"], effects["tf32"]) == ("slower", "same", "faster")
    kept = judging.best(trial for trial in search.results.values() if trial.keeps_precision)
    assert kept.remedies == ("channels-last", "compile")


def test_cheap_trials_come_first_with_the_plain_step_between():
    runner = MadeUp(bfloat16=0.5, compile=0.7)
    played(runner)
    first_costly = next(index for index, names in enumerate(runner.orders) if names & {"compile", "autotune"})
    assert {"tf32", "bfloat16", "float16", "channels-last", "pad"} <= set().union(*runner.orders[:first_costly])
    assert runner.orders[: first_costly + 1 : 2] == [set()] * (first_costly // 2 + 1)


def test_a_plain_step_that_the_gpu_paces_evenly_is_timed_again_only_beside_a_close_trial():
    runner = SlowHost(tf32=0.8, bfloat16=0.8, float16=0.95)
    played(runner, only="tf32 mixed-precision")
    assert runner.orders[:6] == [set(), {"tf32"}, set(), {"bfloat16"}, {"float16"}, set()]


def test_a_change_that_gains_only_beside_another_is_found():
    _, best = played(MadeUp(bfloat16=0.5, pad=lambda names: 0.7 if "bfloat16" in names else 1))
    assert best.remedies == ("pad", "mixed-precision")


@pytest.mark.parametrize(("noise", "factor"), [(0.002, 0.98), (0.08, 0.9)])
def test_nothing_within_the_noise_is_recommended(noise, factor):
    assert played(MadeUp(noise, tf32=factor))[1] is None


def test_of_equals_the_simplest_wins():
    _, best = played(MadeUp(tf32=0.505, bfloat16=0.5, float16=0.5, channels_last=0.99, compile=0.99))
    assert best.remedies == ("tf32",)


def test_what_is_wrong_or_fails_is_listed_and_never_combined():
    runner = MadeUp(
        bfloat16=0.6, float16=TrialResult(wrong="not finite"), channels_last=TrialResult(failure="fails at .view")
    )
    search, best = played(runner)
    lost = {trial.failure: trial.effect for trial in search.results.values() if trial.failure}
    assert (best.dtype, lost) == ("bfloat16", {"not finite": "wrong", "fails at .view": "failed"})
    assert sum("channels-last" in names for names in runner.orders) == 1


def test_graphs_are_tried_only_where_launches_could_be_the_limit():
    for launches, remedy in ((500, "compile"), (9000, "cuda-graphs")):
        search, best = played(MadeUp(compile=0.8, cuda_graphs=0.2), launches=launches)
        assert (best.remedies, list(search.untried("no time"))) == ((remedy,), [])


class SlowHost(MadeUp):
    """The host needs 70 ms for a step and more under autocast, unless the step is a CUDA graph."""

    def run(self, order, *, autotunes=False):
        timed, names = super().run(order, autotunes=autotunes), self.orders[-1]
        host_us = 0 if "cuda-graphs" in names else 74_000 if names & {"bfloat16", "float16"} else 70_000
        slower = max(host_us / timed.rounds_us[2], 1)
        return timed._replace(rounds_us=tuple(each * slower for each in timed.rounds_us), has_backlog=slower == 1)


def test_a_gain_that_a_slow_host_hides_comes_back_with_graphs():
    search, best = played(SlowHost(bfloat16=0.8, float16=0.8, channels_last=0.6))
    assert (best.label, best.speedup) == (
        "channels-last + mixed-precision (bfloat16) + cuda-graphs",
        pytest.approx(1 / 0.48),
    )
    remarks = {trial.label: trial.remark for trial in search.results.values()}
    assert "host now sets the pace" in remarks["channels-last"] and remarks["mixed-precision (bfloat16)"] is None


def test_graphs_get_the_kernels_fixes_where_the_host_was_the_limit_all_along():
    def hidden(factor):
        return lambda names: factor if "cuda-graphs" in names else 1

    _, best = played(MadeUp(bfloat16=hidden(0.7), channels_last=hidden(0.8), cuda_graphs=0.5), launches=None)
    assert best.label == "channels-last + mixed-precision (bfloat16) + cuda-graphs"


def test_half_precision_goes_with_another_attention_where_lengths_vary():
    seen = SEEN._replace(models=(NET._replace(attends=True),), has_cudnn_attention=True)
    search, _ = played(MadeUp(bfloat16=0.5), seen, only="bfloat16 other-attention")
    assert [each.label for each in search.results.values() if each.dtype] == [
        "other-attention + mixed-precision (bfloat16)"
    ]


def test_half_precision_that_gains_nothing_is_not_compiled():
    _, best = played(SlowHost(channels_last=0.8, compile=0.9))
    assert best.remedies == ("channels-last", "compile")


def test_compiling_is_tried_again_without_a_layout_that_breaks_it():
    def compiling(names):
        return TrialResult(failure="wrong strides") if "channels-last" in names else 0.5

    _, best = played(MadeUp(bfloat16=0.7, channels_last=0.9, compile=compiling))
    assert best.remedies == ("mixed-precision", "compile")


def test_a_type_that_goes_wrong_on_later_weights_loses_its_earlier_win():
    def float16(_):
        return 0.5 if sum("float16" in names for names in runner.orders) == 1 else TrialResult(wrong="rounded to 0")

    runner = MadeUp(float16=float16, bfloat16=0.7, channels_last=0.9)
    search, best = played(runner)
    assert {trial.effect for trial in search.results.values() if trial.dtype == "float16"} == {"wrong"}
    assert (best.remedies, best.dtype) == (("channels-last", "mixed-precision"), "bfloat16")


def test_the_other_type_is_compiled_when_the_first_goes_wrong_there():
    def float16(_):
        return TrialResult(wrong="rounded to 0") if any("compile" in names for names in runner.orders) else 0.5

    runner = MadeUp(float16=float16, bfloat16=0.7, compile=0.5)
    _, best = played(runner)
    assert (best.remedies, best.dtype) == (("mixed-precision", "compile"), "bfloat16")


def test_fp16_is_tried_with_the_fused_optimizer_that_spares_its_scaler_a_wait():
    _, best = played(MadeUp(float16=lambda names: 0.6 if "fused" in names else 1, channels_last=0.9))
    assert best.label == "channels-last + mixed-precision (float16) + fused-optimizer"


@pytest.mark.parametrize("optimizers", [1, 2])
def test_graphs_are_told_of_each_step_where_optimizers_take_turns(optimizers):
    seen = SEEN._replace(optimizers=optimizers)
    graphs = chosen_changes(seen, "cuda-graphs")
    assert request_for(graphs, seen, None).marks_steps == (optimizers == 2)
    assert ("cudagraph_mark_step_begin" in to_paste(graphs, seen)) == (optimizers == 2)


@pytest.mark.parametrize(
    ("selects", "whole", "tried"),
    [
        (False, 0.5, ["compile"]),
        (False, 1.0, ["compile"]),
        (False, TrialResult(failure="Inductor fails"), ["compile", "compile-parts"]),
        (True, 0.5, ["compile-parts"]),
    ],
)
def test_parts_are_compiled_where_the_whole_selects_by_value_or_fails(selects, whole, tried):
    seen = SEEN._replace(models=(NET._replace(static_parts=("{}.body", "*{}.heads"), selects_beside_parts=selects),))
    search, _ = played(MadeUp(compile=whole, compile_parts=0.7), seen, only="compile compile-parts")
    assert ([each.label for each in search.results.values()], list(search.untried("no time"))) == (tried, [])


def test_graphs_are_never_tried_on_gradients_that_accumulate():
    seen = SEEN._replace(parts=4)
    candidates, (untried,) = choose(Program(seen, None), Selection.of("cuda-graphs", None))
    assert not candidates and "overwrite the gradients" in untried.reason


def test_a_drifting_machine_is_no_gain():
    class Drifting(MadeUp):
        def run(self, order, *, autotunes=False):
            timed = super().run(order, autotunes=autotunes)
            return TrialResult(tuple(each * (3 if len(self.orders) > 2 else 1) for each in timed.rounds_us))

    search, _ = played(Drifting(tf32=1.05), only="tf32")
    (trial,) = search.results.values()
    assert (trial.effect, trial.speedup) == ("same", pytest.approx(1 / 1.05))
    assert "100 ms before, and 300 ms after" in trial.remark


def test_on_a_drifting_machine_a_winner_must_win_again():
    class Uneven(MadeUp):
        def run(self, order, *, autotunes=False):
            timed = super().run(order, autotunes=autotunes)
            return TrialResult(tuple(each * (1.3 if len(self.orders) == 1 else 1) for each in timed.rounds_us))

    def pad(_):
        return 0.6 if sum("pad" in names for names in runner.orders) == 1 else 1

    runner = Uneven(pad=pad)
    assert played(runner, only="pad")[1] is None
    assert played(Uneven(pad=0.6), only="pad")[1].remedies == ("pad",)


def test_a_short_budget_leaves_the_costly_trials_untried():
    search, _ = played(MadeUp(), seconds=10)
    assert {each.remedy for each in search.untried("no time")} == {"compile", "autotune"}
    with pytest.raises(OutOfTimeError):
        played(MadeUp(), seconds=-1)


def chosen(sample, seen=SEEN, **selection):
    audit = sample and check(SAMPLES / f"h200/{sample}.trace.json.xz")
    candidates, untried = choose(Program(seen, audit), Selection.of(selection.get("only"), selection.get("without")))
    return {each.dtype or each.remedy.name for each in candidates}, [each.remedy for each in untried]


@pytest.mark.parametrize(
    ("capability", "expected"),
    [((9, 0), {"tf32", "bfloat16", "float16"}), ((7, 5), {"float16"}), ((7, 0), {"float16"}), ((6, 1), set())],
)
def test_precisions_follow_the_compute_capability(capability, expected):
    assert chosen(None, SEEN._replace(capability=capability))[0] & {"tf32", "bfloat16", "float16"} == expected


def test_the_audit_spares_hopeless_trials():
    assert chosen("step-small-launches")[0] == {"fused-optimizer", "compile", "cuda-graphs"}
    assert {"tf32", "bfloat16"} <= chosen("mlp-fp32")[0]
    assert not {"channels-last", "autotune"} & chosen("mlp-fp32")[0]
    assert chosen("step-small-launches", only="float16")[0] == {"float16"}
    assert not {"float16", "compile"} & chosen("mlp-fp32", without=["float16,compile"])[0]


def test_advice_that_no_trial_can_follow_is_listed():
    assert "fewer-syncs" in chosen("step-syncs")[1]
    assert "fused-attention" in chosen("attention-by-hand")[1]
    streams = SEEN._replace(loader=SeenLoader("train.py:5", 0, False, is_iterable=True))
    assert chosen("step-loader", streams)[1] == ["loader-workers"]


def test_a_new_remedy_is_tried_once_it_is_in_the_registry(monkeypatch):
    def candidates(program):
        yield Candidate(Change(remedy, Stage.SWITCHES, "torch.set_flush_denormal(True)", undo="pass"), True)

    remedy = Remedy("flush", "flush denormals", lambda _: {}, candidates=candidates)
    monkeypatch.setitem(REMEDIES, "flush", remedy)
    monkeypatch.setitem(SIGNS, "flush", "set_flush_denormal")
    _, best = played(MadeUp(flush=0.5), only="flush")
    assert (best.label, best.code.splitlines()[-1]) == ("flush", "torch.set_flush_denormal(True)")


def test_a_misspelt_change_gets_a_suggestion():
    with pytest.raises(UsageError, match="channels-last"):
        Selection.of("chanels-last", None)


@pytest.mark.parametrize(
    ("harness", "name", "expected"),
    [
        ("", "net", ["MethodType(torch.autocast(", "train.py:9", "unscale_", "AdamW(..., fused=True)"]),
        ("lightning", "self.net", ['Trainer(..., precision="16-mixed")', "__init__", "self.net.to("]),
        ("trainer", "model", ['TrainingArguments(..., fp16=True, optim="adamw_torch_fused", torch_compile=True)']),
    ],
)
def test_the_code_fits_what_runs_the_loop(harness, name, expected):
    seen = SEEN._replace(harness=harness, models=(NET._replace(name=name),))
    candidates, _ = choose(Program(seen, None), Selection.of("float16 channels-last fused-optimizer compile", None))
    code = to_paste(candidates, seen)
    assert [words for words in expected if words not in code] == []
    assert ("autocast" in code) == (not harness)
    compile(code, "pasted", "exec")


def test_lightning_is_not_given_a_fused_optimizer_that_it_refuses_to_clip():
    seen = SEEN._replace(harness="lightning", lightning_clips=True)
    assert chosen(None, seen, only="bfloat16 fused-optimizer") == ({"bfloat16"}, ["fused-optimizer"])


def test_the_trainer_is_not_told_to_compile_where_that_would_bring_tf32():
    seen = SEEN._replace(harness="trainer")
    code = to_paste(chosen_changes(seen, "compile"), seen)
    assert "torch.compile(" in code and "torch_compile" not in code
