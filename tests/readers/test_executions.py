import json
import lzma
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cudnnaudit
from tests.writer import KEYS, SAMPLES, check, graph, legacy, parse, record, traceback


@pytest.mark.parametrize("name", ["7.6.5-conv", "9.29.0-conv", "8.2.1-threads"])
def test_convolutions_are_read_as_they_were_passed(name):
    passed = json.loads(lzma.decompress((SAMPLES / f"no-gpu/{name}.expected.json.xz").read_bytes()))["convolutions"]
    expected = Counter(
        (
            *(tuple(c[t]["dims"]) for t in "xwy"),
            tuple(c["stride"]),
            tuple(c["pad"]),
            c["groups"],
            c["math_type"],
            c["algo"],
        )
        for c in passed
        if c["descriptors_accepted"]
    )
    found = Counter(
        (c.x.dims, c.w.dims, c.y.dims, c.problem.stride, c.problem.padding, c.problem.groups, c.math_type, c.algo)
        for c in cudnnaudit.parse(SAMPLES / f"no-gpu/{name}.log.xz").convolutions()
    )
    assert found == expected


@given(st.data(), st.sampled_from(list(KEYS)), st.integers(2, 3), st.integers(1, 4), st.integers(1, 3), st.booleans())
def test_a_printed_convolution_parses_back(data, kind, rank, groups, stride, nhwc):
    x = (data.draw(st.integers(1, 9)), groups * 3, *data.draw(st.tuples(*[st.integers(9, 99)] * rank)))
    w = (groups * 5, 3, *data.draw(st.tuples(*[st.integers(1, 5)] * rank)))
    (found,) = parse(legacy(x, w, kind=kind, stride=stride, dilation=2, nhwc=nhwc)).convolutions()
    assert found.kind == {"Forward": "conv_fwd", "BackwardData": "conv_bwd_data"}.get(kind, "conv_bwd_filter")
    assert (found.x.dims, found.w.dims, found.problem.groups) == (x, w, groups)
    assert (found.problem.stride, found.problem.dilation) == ((stride,) * rank, (2,) * rank)
    assert found.problem.layout == ("channels_last" if nhwc else "channels_first")


def test_graphs_rnns_and_attention_count_once_each():
    operations = cudnnaudit.check(SAMPLES / "h200/mixed-fp16.log.xz").operations
    calls = Counter()
    for op in operations:
        calls[op.kind] += op.calls
    rnn = dict.fromkeys(("rnn_fwd", "rnn_bwd_data", "rnn_bwd_weights"), 6)
    assert calls == {"conv_fwd": 9, "conv_bwd_data": 3, **rnn, "attention_fwd": 3, "attention_bwd": 3}
    fused = operations[0]
    assert (fused.problem.fused, fused.y.dtype, fused.math_type, fused.engine) == (
        ("add", "add", "relu"),
        "float16",
        None,
        10,
    )


@pytest.mark.parametrize("version", ["7.6.5", "9.29.0"])
def test_legacy_rnn_and_attention(version):
    kinds = {e.kind: e for e in cudnnaudit.parse(SAMPLES / f"no-gpu/{version}-other.log.xz").executions()}
    assert kinds.keys() == {"rnn_fwd", "rnn_bwd_data", "rnn_bwd_weights", "attention_fwd"}
    assert kinds["rnn_fwd"].x.dims == (5, 8, 128)


def test_descriptors_that_8_0_prints_as_addresses_are_rebuilt():
    old, new = (cudnnaudit.parse(SAMPLES / f"no-gpu/{v}-backend.log.xz").convolutions() for v in ("8.0.5", "8.2.1"))
    assert [(c.problem, c.engine) for c in old] == [(c.problem, c.engine) for c in new] != []


def test_searches_are_no_executions():
    assert cudnnaudit.parse(SAMPLES / "no-gpu/7.6.5-query.log.xz").executions() == []


def test_each_thread_gets_its_own_engine_record():
    def internal(engine, thread):
        return record("cudnnBackendExecuteInternal", [f"engine_id: type=int; val={engine};"], thread=thread)

    text = legacy(thread=1) + legacy(thread=2) + internal(20, 2) + internal(10, 1)
    text += legacy(thread=1) + legacy(thread=1, function="cudnnFindConvolutionForwardAlgorithmEx") + internal(30, 1)
    assert [(c.thread, c.engine) for c in parse(text).convolutions()] == [(1, 10), (2, 20), (1, None)]


def test_failed_calls():
    text = graph() + graph(status="BAD_PARAM") + legacy() + traceback("cudnnConvolutionForward", "x", level="W")
    text += legacy() + traceback("cudnnConvolutionForward", "x")
    assert [(op.calls, op.failed_calls) for op in check(text).operations] == [(2, 1), (2, 1)]


def test_shapes_that_do_not_fit_are_no_operation():
    report = check(legacy().replace("val=[8,64,28,28]", "val=[8,64,14,14]", 1))
    assert report.operations == ()
    assert "do not fit" in report.notes[0]


def test_the_problem_key_is_fixed_and_ignores_plan_and_addresses():
    keys = {c.problem.key for c in parse(legacy() + legacy(algo="FWD_ALGO_GEMM", address=8) + graph()).convolutions()}
    assert keys == {"conv_fwd-650673d446773f6c"}
    others = parse(legacy(nhwc=False) + legacy(dtype="FLOAT") + legacy(kind="BackwardData")).convolutions()
    assert len(keys | {c.problem.key for c in others}) == 4
