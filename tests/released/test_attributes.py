"""Results have the JSON's keys as attributes, at every depth, and the API takes what its docs say."""

from collections.abc import Mapping
from pathlib import Path

import pytest

import cudnnaudit
from cudnnaudit.testing import assert_tensor_op_math
from tests.released import surface
from tests.writer import SAMPLES, check, legacy

PAIR = [SAMPLES / "h100/net-fp16-nhwc.log.xz", SAMPLES / "h100/net-fp16-nhwc.trace.json.xz"]
FREE_KEYS = ("environment", "knobs")
WORDED_APART = ("message", "notes")
"""The JSON joins `message` and `why`, and the notes of an audit and its replay."""


def mismatches(document, value, path):
    if isinstance(document, dict) and not path.endswith(FREE_KEYS):
        for key, item in document.items():
            if not (key in value if isinstance(value, Mapping) else hasattr(value, key)):
                yield f"{path}.{key} is missing"
            elif key not in WORDED_APART:
                yield from mismatches(
                    item, value[key] if isinstance(value, Mapping) else getattr(value, key), f"{path}.{key}"
                )
    elif isinstance(document, list) and document and isinstance(document[0], dict):
        for item, own in zip(document, value.values() if isinstance(value, Mapping) else value, strict=True):
            yield from mismatches(item, own, f"{path}[]")
    elif isinstance(value, (str, int, float)) and (value or None) != (document or None):
        yield f"{path} is {value!r}, and {document!r} in the JSON"


def test_every_key_is_an_attribute_of_the_same_value():
    results = surface.results()
    for name in ("check", "diff", "scaling", "reproduce"):
        for result in results[name]:
            assert sorted(set(mismatches(result.to_dict(), result, name))) == []


@pytest.mark.parametrize("inputs", [(PAIR,), (tuple(PAIR),), ([PAIR[0]], PAIR[1]), ([[str(path)] for path in PAIR],)])
def test_check_takes_lists(inputs):
    assert cudnnaudit.check(*inputs).to_dict() == cudnnaudit.check(*PAIR).to_dict()


def test_check_takes_what_a_glob_yields_and_a_log_in_a_list():
    assert len(cudnnaudit.check(Path(SAMPLES).glob("legacy-*.log")).operations) == 3
    assert len(cudnnaudit.check([cudnnaudit.parse(SAMPLES / "legacy-fp16.log")]).operations) == 3


@pytest.mark.parametrize("bad", [[], [3], None])
def test_what_is_no_input_is_a_usage_error(bad):
    with pytest.raises(cudnnaudit.UsageError, match="input"):
        cudnnaudit.check(bad)


def test_the_assertion_takes_a_list():
    assert assert_tensor_op_math(PAIR).convolutions[0].evidence == "kernel"


def test_the_frame_has_the_workspace():
    assert check(legacy(workspace=4712)).to_frame()["workspace"].tolist() == [4712]
