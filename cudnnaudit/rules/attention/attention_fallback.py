from __future__ import annotations

from collections.abc import Iterator

from cudnnaudit.families.attention.problem import MATH, Attention
from cudnnaudit.families.matmul.problem import Matmul
from cudnnaudit.model.audit import Operation, Run
from cudnnaudit.model.names import Kind, Severity
from cudnnaudit.model.wording import counted, listed, type_name
from cudnnaudit.remedies.fused_attention import FUSED_ATTENTION, is_short
from cudnnaudit.rules.attention.obstacles import Obstacle, obstacles
from cudnnaudit.rules.rule import Cause, Symptom, rule
from cudnnaudit.rules.selection import advisable, grouped, products

_COST = "writes every score to memory and reads it back"


@rule("attention-fallback", Severity.WARNING, symptom=Symptom.UNFUSED, is_newer_than_baseline_1=True)
def attention_fallback(run: Run) -> Iterator[Cause]:
    """Attention ran unfused: on PyTorch's math back end, or by hand as two products round a softmax.

    The fused back ends (flash, memory-efficient, cuDNN) never write the scores to memory. When none of them takes a
    call, `scaled_dot_product_attention` falls back without a word, and then computes even FP16 and BF16 in FP32.

    The finding names the cause and the edit: a last stride that is not 1, inputs without four dims, the type, the GPU,
    or grouped queries or an odd head size where a mask or the type rules flash out. It needs a trace, and
    `record_shapes=True` for the cause.

    Replace attention by hand with `F.scaled_dot_product_attention(q, k, v)`. With 16 queries or keys or fewer, as in
    decoding one token, it is a note: fusing gains little there.
    """
    on_math = [op for op in advisable(run.operations) if op.backend == MATH]
    for found, ops in grouped(on_math, _obstacles):
        yield Cause(
            f"{_counted_layers(ops)} ran on PyTorch's math back end",
            f"it {_COST}. Cause: {'; '.join(each.why for each in found)}",
            "; ".join(each.edit for each in found),
            ops,
            severity=Severity.NOTE if all(map(is_short, ops)) else None,
            remedies=(FUSED_ATTENTION,),
        )
    unfused = [op for op in products(run) if op.problem.operand_type != "float64"]  # No fused back end takes FP64.
    by_hand = [op for op in unfused if isinstance(op.problem, Matmul) and op.problem.in_attention]
    if by_hand:
        gradients = [op for op in unfused if isinstance(op.problem, Matmul) and op.problem.is_attention_gradient]
        calls = sum(op.timed_calls for op in by_hand) // 2
        yield Cause(
            f"attention ran by hand {counted(calls, 'time')}, as two matrix products round a softmax",
            f"that {_COST}, which a fused kernel does not",
            f"{FUSED_ATTENTION.advise(by_hand)}; nn.MultiheadAttention does so with need_weights=False, "
            'and a Hugging Face model with attn_implementation="sdpa"',
            by_hand,
            severity=Severity.NOTE if all(map(is_short, by_hand)) else None,
            remedies=(FUSED_ATTENTION,),
            cost_us=sum((op.gpu_time_us or 0) + op.measurement.beside_us for op in (*by_hand, *gradients)),
        )


def _obstacles(op: Operation) -> tuple[Obstacle, ...]:
    assert isinstance(op.problem, Attention)
    return obstacles(op.problem, op.gpu)


def _counted_layers(ops: list[Operation]) -> str:
    """A backward pass is no attention of its own."""
    forward = [op for op in ops if op.kind is Kind.ATTENTION_FWD] or ops
    types = listed(type_name(op.dtype) for op in ops if op.dtype)
    return counted(len({op.problem for op in forward}), f"{types} attention operation".strip())
