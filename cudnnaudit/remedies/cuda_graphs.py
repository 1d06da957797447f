"""Launches a whole step at once, so that the GPU need not wait for the host between kernels."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from cudnnaudit.evidence.estimates.gains import GainEstimator
from cudnnaudit.evidence.estimates.in_use import changing_share, is_compiled, is_decoding, is_recurrent
from cudnnaudit.evidence.estimates.pace import is_cold, is_limited_by_launches, warm_steps
from cudnnaudit.model.audit import Run
from cudnnaudit.model.names import JAX, MXNET, ONNX_RUNTIME, PYTORCH, TENSORFLOW, TENSORRT
from cudnnaudit.model.older_pytorch import is_before
from cudnnaudit.model.steps import Idle
from cudnnaudit.remedies.compile import COMPILE, compiling, fusion_saving_us, has_uncompiled_model
from cudnnaudit.remedies.edits import BeginTurn
from cudnnaudit.remedies.remedy import ELSEWHERE, Remedy, Scope, any_gpu
from cudnnaudit.remedies.trial import Candidate, Program

_REPLAY_US = 60
"""About what the host needs to start a graph."""
_MOSTLY = 0.5
_MANY_LAUNCHES = 100
_MOST_READ_BACKS = 2
"""A graph ends wherever the host waits for a result."""
_SHORTEST_GRAPH = 50
"""Launches between two such waits. A whole model's call has more, as where it generates token by token."""
_SHORTEST_UNMARKED_GRAPH = 20
"""Without marks, each wait may be the end of a step."""
_TRTEXEC_HAS_GRAPHS = (11,)
"""From this version on, it uses them unless it is told not to."""
_ANYWHERE = {
    PYTORCH: 'model = torch.compile(model, mode="reduce-overhead")',
    ELSEWHERE: "capture the step between cudaStreamBeginCapture and cudaStreamEndCapture",
}
_OF_FRAMEWORK = {
    JAX: "put the whole step in one jax.jit",
    TENSORFLOW: "@tf.function(jit_compile=True) on the step",
    MXNET: "net.hybridize(static_alloc=True, static_shape=True), with MXNET_ENABLE_CUDA_GRAPHS=1",
    ONNX_RUNTIME: 'the provider option enable_cuda_graph="1", with run_with_iobinding on fixed GPU buffers',
    TENSORRT: "trtexec --useCudaGraph, or capture enqueueV3",
}
_ACCUMULATES = "each replay would overwrite the gradients that the program accumulates"
"""That raises an error (pytorch issue 169545), and on PyTorch 2.1 gave wrong gradients (issue 96693)."""
_STEP_MARKS_SINCE = (2, 1)
_STEP_MARKS = """\
Begin each pass of the training loop with `torch.compiler.cudagraph_mark_step_begin()`.
Do the same in any other loop that calls these models, such as a validation."""


def _code(scope: Scope) -> dict[str, str]:
    if scope.framework == TENSORRT and scope.tensorrt and scope.tensorrt >= _TRTEXEC_HAS_GRAPHS:
        return {TENSORRT: "trtexec without --noCudaGraph, or capture enqueueV3"}
    return _OF_FRAMEWORK if scope.framework in _OF_FRAMEWORK else _ANYWHERE


def _fit(run: Run, code: str) -> str:
    if run.framework != PYTORCH:
        return code
    if run.replayed_share:
        return "graphs launch a part of it: capture the rest too, as torch.cuda.graph() round the whole step does"
    if is_recurrent(run):  # torch.compile leaves nn.LSTM, nn.GRU and nn.RNN out of its graphs.
        return "model = torch.cuda.make_graphed_callables(model, (example_input,)), with a fixed sequence length"
    return code


def _suits(run: Run) -> bool:
    """A logged run's gaps say nothing, but its kernels may be too short for any host to keep up with."""
    steps = run.steps_or_totals
    if steps is None or steps.tells_idle_time or steps.replayed_share or steps.launches < _MANY_LAUNCHES:
        return False
    return not is_cold(steps) and is_limited_by_launches(run)


def _loses(run: Run) -> bool:
    """Each new shape would record a graph of its own. A decoder's graphs come with a static cache."""
    if run.loop.accumulates:
        return True
    return not is_decoding(run) and (run.loop.has_many_shapes or changing_share(run) > _MOSTLY)


def _step_after(estimator: GainEstimator) -> float | None:
    run, pace, steps = estimator.run, estimator.pace, warm_steps(estimator.run)
    if steps is None:
        return None
    if estimator.waits_for_workers:
        return pace.step_us
    shortest = _SHORTEST_GRAPH if steps.is_counted else _SHORTEST_UNMARKED_GRAPH
    if steps.read_backs > _MOST_READ_BACKS and steps.launches < shortest * steps.read_backs:
        return None
    fused_us = pace.kernel_us * fusion_saving_us(run) / run.gpu_time_us
    return max(pace.step_us - pace.idle_us[Idle.LAUNCHES] - fused_us, _REPLAY_US * max(steps.read_backs, 1))


def _candidates(program: Program) -> Iterator[Candidate]:
    is_safe = not (program.seen.may_train_later or program.seen.parts > 1)
    if has_uncompiled_model(program) and program.seen.device == "cuda" and is_safe:
        change = compiling(CUDA_GRAPHS, program.seen, "reduce-overhead")
        # Left to guess, PyTorch begins a step after any backward pass, and frees what a GAN's generator has yet to use.
        if program.seen.optimizers > 1 and not is_before(program.pytorch, _STEP_MARKS_SINCE):
            site = "".join(program.seen.optimizer_sites[-1:])
            marks = (BeginTurn(site, "import torch\ntorch.compiler.cudagraph_mark_step_begin()"),)
            change = replace(change, by_hand=_STEP_MARKS, edits=marks, from_outside={"marks_steps": True})
        # Each new shape would record a graph of its own.
        yield Candidate(change, not (program.loop.has_many_shapes or (program.audit and is_compiled(program.audit))))


CUDA_GRAPHS = Remedy(
    "cuda-graphs",
    "replay the step as a CUDA graph",
    code=_code,
    is_supported=any_gpu,
    fit=_fit,
    suits=_suits,
    loses=_loses,
    step_after=_step_after,
    includes=(COMPILE.name,),
    candidates=_candidates,
    why_untried=lambda seen: _ACCUMULATES if seen.parts > 1 else None,
)
