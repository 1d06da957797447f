"""What `cudnnaudit profile` kept of two programs: a trace, and the logs of a later step."""

import io
import lzma
from pathlib import Path

import pytest

import cudnnaudit

SAMPLES = Path(__file__).parents[2] / "sample_logs/h200"


def kept(name):
    """cuBLASLt's log, cuDNN's log and the trace."""
    return sorted(SAMPLES.glob(f"profile-{name}.*"))


def rows(report):
    return [(op.kind, op.problem.shape, op.name, op.calls, op.timed_calls, op.gpu_time_us) for op in report.operations]


@pytest.mark.parametrize("name", ["lightning", "compiled"])
def test_each_operation_has_the_traces_calls_and_the_logs_plan(name):
    report, alone = cudnnaudit.check(kept(name)), cudnnaudit.check(kept(name)[-1])
    assert rows(report) == rows(alone) and all(op.name for op in report.operations)
    assert {op.api for op in report.operations} == {"graph", "cublaslt"}
    assert all(op.engine is not None for op in report.convolutions)
    assert report.notes == alone.notes and not report.refusals and not report.steps.is_logged


def test_a_logged_step_of_another_shape_adds_nothing():
    products, _, trace = kept("lightning")
    other = io.BytesIO(lzma.decompress(products.read_bytes()).replace(b"=64 ", b"=48 "))
    report = cudnnaudit.check(other, trace)
    assert rows(report) == rows(cudnnaudit.check(trace)) and not any(op.api for op in report.operations)


def test_the_log_of_another_process_gives_no_plans():
    report = cudnnaudit.check(kept("compiled")[1], kept("lightning")[-1])
    assert not any(op.api for op in report.operations if op.timed_calls)
    assert "different runs" in report.refusals[0]


def test_kernels_that_cupti_recorded_are_not_taken_for_pytorchs():
    event = '{"ph": "X", "cat": "kernel", "name": "loop_add_fusion", "ts": 1, "dur": 5, "args": {"correlation": 1}}'
    report = cudnnaudit.check(io.BytesIO(f'{{"recorder": "cupti", "traceEvents": [{event}]}}'.encode()))
    assert (report.inputs[0].format, report.framework) == ("cupti-trace", "JAX")
