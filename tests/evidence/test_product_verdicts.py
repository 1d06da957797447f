"""What cuBLAS's logs alone prove of a matrix product."""

import json
import lzma
from collections import Counter

import pytest

import cudnnaudit
from cudnnaudit.families.matmul.verdicts import PLAIN_ALGORITHMS, TENSOR_CORE_ALGORITHMS
from tests.cublas_writer import PLAIN, gemm, lt, typed
from tests.writer import SAMPLES, check

TF32 = "CUBLAS_TF32_TENSOR_OP_MATH"
ASKED = "CUBLAS_GEMM_DEFAULT_TENSOR_OP(99)"
CASES = {
    "a Tensor Core algorithm": (lt(), None, "yes"),
    "a plain one, though TF32 is allowed": (lt(dtype="R_32F", compute="COMPUTE_32F_FAST_TF32", algo=PLAIN), None, "no"),
    "a known number with a plain kernel's stages": (lt(algo="algoId=21 stages=MATMUL_STAGES_8x3"), None, "unknown"),
    "a plain number with deep stages": (lt(algo="algoId=55 stages=MATMUL_STAGES_64x3"), None, "likely"),
    "a new number with deep stages": (lt(algo="algoId=170 stages=MATMUL_STAGES_64x3"), None, "likely"),
    "a new number": (lt(algo="algoId=170"), None, "unknown"),
    "a new number in full FP32": (lt(dtype="R_32F", algo="algoId=170"), None, "no"),
    "FP32 that may be emulated": (lt(dtype="R_32F"), None, "unknown"),
    "FP32 by default": (gemm(), None, "no"),
    "FP32 with a flag": (
        gemm(math="CUBLAS_DEFAULT_MATH | CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION"),
        None,
        "no",
    ),
    "FP32 with a tensor-op algorithm": (gemm("cublasGemmEx", more=typed("R_32F", algo=ASKED)), "a100", "unknown"),
    "TF32 as the compute type": (
        gemm("cublasGemmEx", more=typed("R_32F", "CUBLAS_COMPUTE_32F_FAST_TF32(77)")),
        "a100",
        "likely",
    ),
    "TF32 on an unnamed GPU": (gemm(math=TF32), None, "unknown"),
    "TF32 on Turing": (gemm(math=TF32), "t4", "no"),
    "FP16": (gemm("cublasHgemm"), None, "likely"),
    "thin FP16": (gemm("cublasHgemm", n=4), None, "unknown"),
    "FP16 unasked in cuBLAS 10": (gemm("cublasHgemm", version="10.1"), None, "no"),
    "FP16 asked in cuBLAS 10": (
        gemm("cublasGemmEx", more=typed("R_16F", "CUDA_R_32F(0)", ASKED), version="10.1"),
        None,
        "likely",
    ),
    "FP64": (gemm("cublasDgemm_v2"), "a100", "unknown"),
    "FP64 on Volta": (gemm("cublasDgemm_v2"), "v100", "no"),
}


@pytest.mark.parametrize("case", CASES)
def test_verdict(case):
    text, gpu, verdict = CASES[case]
    assert [op.tensor_cores for op in check(text, gpu=gpu).operations] == [verdict]


def test_the_tf32_switch_is_known_for_fp32_only():
    assert [op.tf32_allowed for op in check(gemm() + gemm(math=TF32) + lt()).operations] == [False, True, None]


@pytest.mark.parametrize(("log", "right", "undecided"), [("cublaslt", 400, 0), ("cublas", 35, 221)])
def test_against_counters(log, right, undecided):
    operations = cudnnaudit.check(SAMPLES / f"h100/gemm-1.{log}.log.xz").operations
    said = {(op.dtype[:7], op.batch, op.k, *sorted((op.m, op.n))): op for op in operations}
    outcomes = Counter()
    for case in map(json.loads, lzma.decompress((SAMPLES / "h100/gemm-1.truth.jsonl.xz").read_bytes()).splitlines()):
        if case["kind"] != "matmul":
            continue
        if op := said.get((case["dtype"][:7], case["batch"], case["k"], *sorted((case["m"], case["n"])))):
            assert op.calls == 1
            outcomes[op.tensor_cores == case["tensor_cores"] if op.tensor_cores in ("yes", "no") else None] += 1
    assert (outcomes[True], outcomes[None], outcomes[False]) == (right, undecided, 0)


def test_the_table_agrees_with_the_librarys_flags():
    mma, tf32_input = 0xFE, 0x40000
    for row in (SAMPLES / "h200/cublaslt-flags.txt").read_text().splitlines()[1:]:
        dtype, *entries = row.split()
        for number, flags in ([int(part, 0) for part in entry.split(":")] for entry in entries):
            if number in PLAIN_ALGORITHMS:
                assert not flags & (mma | tf32_input), (dtype, number)
            elif number in TENSOR_CORE_ALGORITHMS and dtype != "fp8":
                assert flags & (mma | tf32_input), (dtype, number)
