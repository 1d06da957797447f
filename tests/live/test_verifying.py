"""Only what the patched program gains is claimed."""

import pytest

from cudnnaudit.live.tune import verifying
from cudnnaudit.live.tune.patching import Patch
from cudnnaudit.live.tune.processes import ProgramEndedError
from cudnnaudit.live.tune.search import OutOfTimeError
from cudnnaudit.live.tune.source import PatchError
from cudnnaudit.model.reproduction import Timing
from cudnnaudit.model.steps import Phase
from cudnnaudit.model.tuning import Effect, Trial
from cudnnaudit.model.whole_loop import WholeLoop


def verified(monkeypatch, plain_again=100, seconds=99, original=None, **outcomes):
    """The trials `big` and `small` gained 4 and 2 times. An outcome is the patched loop's time, or an error."""
    runs = []

    def patch_for(combination, _seen):
        (name,) = combination
        if outcomes[name] is PatchError:
            raise PatchError("it is too odd")
        return Patch({"train.py": name}, f"diff of {name}", ".")

    class Timer:
        start_seconds = 10

        def seconds_left(self):
            return seconds

        def whole_loop(self, files):
            runs.append(files.get("train.py"))
            outcome = outcomes[files["train.py"]] if files else plain_again
            if isinstance(outcome, type):
                raise outcome("it failed")
            return outcome if isinstance(outcome, WholeLoop) else WholeLoop(unit_us=outcome)

    monkeypatch.setattr(verifying, "patch_for", patch_for)
    results = {
        frozenset({name}): Trial((name,), Effect.FASTER, "", spread_us=Timing(us, us, us), plain_us=100, setup_s=setup)
        for name, us, setup in (("big", 25, 60), ("small", 50, 0))
    }
    verifier = verifying.Verifier(Timer(), None, original or WholeLoop(unit_us=100), results, print)
    verifier.verify()
    best = verifier.recommended()
    return best and (best.label, best.patch, best.program_speedup), runs


@pytest.mark.parametrize(
    ("outcomes", "best", "runs"),
    [
        ({"big": 40, "small": 50}, ("big", "diff of big", 2.5), ["big"]),
        ({"big": 10, "small": 50, "plain_again": 30}, ("big", "diff of big", 3), ["big", None]),
        ({"big": 200, "small": 50}, ("small", "diff of small", 2), ["big", "small"]),
        ({"big": ProgramEndedError, "small": 50}, ("small", "diff of small", 2), ["big", "small"]),
        ({"big": 80, "small": 50}, ("small", "diff of small", 2), ["big", "small"]),
        ({"big": 120, "small": 101}, None, ["big", "small"]),
        ({"big": 90, "small": 90, "plain_again": 91}, None, ["big", None, "small"]),
        (
            {"big": 10, "small": 50, "plain_again": ProgramEndedError},
            ("small", "diff of small", 2),
            ["big", None, "small"],
        ),
        ({"big": PatchError, "small": 50}, ("big", None, None), ["small"]),
        ({"big": OutOfTimeError, "small": 50, "seconds": 5}, ("big", None, None), ["big"]),
        ({"big": 25, "small": 50, "seconds": 20}, ("small", "diff of small", 2), ["small"]),
    ],
    ids=[
        "wins",
        "too good",
        "loses",
        "fails",
        "disappoints",
        "nothing helps",
        "drift",
        "the original fails",
        "no patch",
        "no time",
        "no time to compile",
    ],
)
def test_the_best_patch_that_gains_is_recommended(monkeypatch, outcomes, best, runs):
    assert verified(monkeypatch, **outcomes) == (best, runs)


@pytest.mark.parametrize(("has_turned", "speedup"), [(True, 2), (False, 4)])
def test_a_validation_counts_only_where_both_runs_came_to_it(monkeypatch, has_turned, speedup):
    original = WholeLoop((Phase("training", 1, 9, 100),), has_turned=has_turned, unit_us=100)
    patched = WholeLoop((Phase("training", 0.5, 9, 25), Phase("validation", 0.5, 9, 25)), unit_us=50)
    assert verified(monkeypatch, original=original, big=patched, small=50)[0][2] == speedup
