"""Inputs on which fuzz/fuzz.py once found a fault."""

import json
from contextlib import suppress
from pathlib import Path

import pytest

import cudnnaudit
from tests.writer import stream

FOUND = sorted((Path(__file__).parent.parent / "fuzzed").glob("*"))


def exercise(data):
    """Takes the data through every step. Returns the audit's JSON, or the line that refuses it."""
    with suppress(cudnnaudit.AuditError):
        list(cudnnaudit.parse(stream(data)))
    try:
        report, difference = cudnnaudit.check(stream(data)), cudnnaudit.diff(stream(data), stream(data))
    except cudnnaudit.AuditError as error:
        return str(error)
    for result in (report, difference):
        str(result), result.to_csv(), result.to_markdown(folded=False)
    return json.dumps([report.to_dict(), difference.to_dict()], allow_nan=False)


@pytest.mark.parametrize("path", FOUND, ids=lambda path: path.name)
def test_it_is_audited_or_refused_by_name(path):
    assert exercise(path.read_bytes()).startswith(('[{"schema_version": 1', "<stream>: "))
