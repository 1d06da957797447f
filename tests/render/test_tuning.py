"""The formats of `tune`'s result."""

import csv
import html
import io
import json
import re
from dataclasses import fields, replace
from pathlib import Path

import pytest

from cudnnaudit.model.reproduction import Timing
from cudnnaudit.model.tuning import Effect, PlainStep, Trial, Trials, Untried
from cudnnaudit.render.terminal import Terminal
from tests.tuning_writer import BEST, CODE, EXACT, FAILED, SAME, SLOWER, WRONG, tuning

NO_WINNER = {"recommended": None, "same_precision": None}


def pages(result):
    return result.to_text(), result.to_markdown().replace("\\", ""), html.unescape(result.to_html())


def test_the_answer_comes_first():
    assert tuning().to_text().splitlines()[:5] == [
        "4.00 times as fast with mixed-precision (bfloat16) + channels-last",
        "As it stands, a step takes 100 ms, with a peak memory of 3.00 GiB (H100, PyTorch 2.8.0).",
        "With the change, it takes 25.0 ms, with a peak memory of 900 MiB.",
        "The relative error is 4.0e-03 in the outputs and 2.0e-02 in the gradients.",
        "Set-up takes 1.5 s, repaid after 20 steps.",
    ]


def test_every_page_has_all_parts_in_order():
    parts = [CODE, "1.25 times as fast", EXACT.code, SAME.remark, WRONG.failure, "capture fails at", "it needs an edit"]
    parts += ["total += loss.detach()", "The budget ran out."]
    for page in pages(tuning()):
        places = [page.index(part) for part in parts]
        assert places == sorted(places)


def test_a_narrow_terminal_leaves_code_alone():
    assert f"\n\n{CODE}\n\n" in tuning().to_text(Terminal(colour=True, width=40))


def test_a_change_of_precision_comes_with_its_caveat():
    assert all("do not prove convergence" in page for page in pages(tuning()))
    assert all("does not prove accuracy" in page for page in pages(tuning(trains=False)))
    for page in pages(tuning(recommended=EXACT)):
        assert "prove" not in page
        assert page.count(EXACT.code) == 1


@pytest.mark.parametrize(
    ("given", "headline"),
    [
        ({"trials": (SAME, SLOWER, FAILED), "untried": ()}, "Nothing helps"),
        ({"trials": (SAME, SLOWER, FAILED)}, "Nothing that was tried helps"),
        ({"trials": (SAME,), "baseline": PlainStep(Timing(60, 100, 160))}, "Unknown: the plain step varies by ±50.0%"),
        ({"trials": (SAME,), "is_interrupted": True}, "Nothing has helped so far"),
        ({"trials": (SAME, replace(SAME, effect=Effect.FAILED))}, "the program failed with its patch"),
        ({"trials": (FAILED,)}, "No trial ran to its end"),
        ({"trials": ()}, "Nothing was tried"),
        ({"trials": (), "baseline": None, "gpu": None, "is_interrupted": True}, "Nothing was measured"),
    ],
)
def test_without_a_winner_it_says_only_what_is_known(given, headline):
    result = tuning(**NO_WINNER, **given)
    for page in pages(result):
        assert headline in page
        assert "Add these lines" not in page
        assert ("interrupted" in page) == result.is_interrupted
    assert result.to_dict()["recommended"] is None
    assert len(result.to_csv().splitlines()) == 1 + bool(result.baseline) + len(result.trials)


def test_no_trial_is_folded_away():
    trials = tuple(replace(FAILED, failure=f"reason {number}.") for number in range(30))
    assert all("reason 29." in page for page in pages(tuning(**NO_WINNER, trials=trials)))


def test_hostile_text_stays_text():
    hostile = "=1 </code></pre><script>x</script> | [a](b) \x1b[2J \udcff\n````\n# title"
    trial = replace(BEST, code=hostile, failure=hostile, remark=hostile)
    untried = (Untried(hostile, hostile, "pass"),)
    result = tuning(trials=(trial,), recommended=trial, notes=(hostile,), gpu=hostile, untried=untried)
    for output in (result.to_text(), result.to_markdown(), result.to_html(), result.to_csv()):
        assert b"\x1b" not in output.encode()
    assert "<script>x" not in result.to_html()
    before, code, after = re.split(r"^`{5}.*$", result.to_markdown(), flags=re.MULTILINE)
    assert "\n````\n# title" in code
    assert not re.search(r"<script|\[a\]|^# title", before + after, flags=re.MULTILINE)
    assert ",=1" not in result.to_csv()


def test_json_has_the_whole_model_and_the_docs_have_its_keys():
    document = tuning().to_dict()
    docs = (Path(__file__).parents[2] / "docs/json.md").read_text("utf-8").split("## tune")[1].split("\n## ")[0]
    for model, entry in ((Trials, document), (PlainStep, document["baseline"]), (Trial, document["recommended"])):
        properties = {name for name, value in vars(model).items() if isinstance(value, property)}
        assert set(entry) - {"schema_version"} == {field.name for field in fields(model)} | properties
        assert [key for key in entry if f"`{key}`" not in docs] == []
    assert document["recommended"] == document["trials"][-1]
    assert document["baseline"]["spread_us"] == {"low": 99_000, "median": 100_000, "high": 101_000}


def test_json_is_strict():
    trial = replace(WRONG, output_error=float("nan"), gradient_error=float("inf"))
    document = json.loads(json.dumps(tuning(trials=(trial,)).to_dict(), allow_nan=False))
    assert document["trials"][0]["error"] is None


def test_csv_marks_the_chosen_rows():
    plain, *rows = csv.DictReader(io.StringIO(tuning().to_csv()))
    assert (plain["label"], plain["step_us"], plain["low_us"]) == ("plain", "100000", "99000")
    assert [row["speedup"] for row in rows if row["recommended"] == "true"] == ["4.0"]
    assert [row["label"] for row in rows if row["same_precision"] == "true"] == ["autotune"]


def test_a_list_has_its_title_once():
    text = tuning(notes=("It was brief.",)).to_text()
    assert text.count("Notes") == 1 and "Notes\n  It was brief.\n" in text


def test_only_a_patch_that_was_run_gives_the_programs_gain():
    trial = replace(BEST, patch="--- a/train.py\n+++ b/train.py\n", program_speedup=1.75)
    text = tuning(trials=(trial,), recommended=trial, is_of_program=True).to_text()
    assert text.startswith("1.75 times as fast") and "+++ b/train.py" in text and "unverified" not in text
    assert "The lines are unverified" in tuning(is_of_program=True).to_text()


def test_a_patch_keeps_its_tabs_in_the_terminal_and_in_markdown():
    patch = "--- a/t.py\n+++ b/t.py\n@@ -1 +1 @@\n-\tx = 1\n+\tx = 2\n"
    result = tuning(recommended=replace(BEST, patch=patch))
    assert patch in result.to_text() and f"```diff\n{patch}```" in result.to_markdown()
