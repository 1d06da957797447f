"""Writes records as cuBLAS and cuBLASLt do. Sizes are cuBLAS's own, so column-major."""

PLAIN = "algoId=55 tile=MATMUL_TILE_64x32 stages=MATMUL_STAGES_8x3"
TENSOR = "algoId=66 tile=MATMUL_TILE_128x64 stages=MATMUL_STAGES_64xAUTO clusterShape=CLUSTER_SHAPE_2x1x1"


def lt_line(body, level="Trace", function="cublasLtMatmul", thread=70, second=1):
    return f"[2026-01-02 03:04:{second:02}][cublasLt][{thread}][{level}][{function}] {body}\n"


def lt(m=96, n=64, k=32, dtype="R_16F", compute="COMPUTE_32F", algo=TENSOR, more="", a=0x7F0100, **line):
    result = f"0X7F0300 {{}}desc=[type={dtype} rows={m} cols={n} ld={m}]"
    return lt_line(
        f"A=0X{a:X} Adesc=[type={dtype} rows={k} cols={m} ld={k}] "
        f"B=0X7F0200 Bdesc=[type={dtype} rows={k} cols={n} ld={k}] C={result.format('C')} D={result.format('D')} "
        f"computeDesc=[computeType={compute} scaleType=R_32F transa=OP_T{more}] algo=[{algo}] "
        "workSpace=0X0 workSpaceSizeInBytes=1024 beta=? outOfPlace=0 stream=0X5A0",
        **line,
    )


def pointer(address):
    return f"POINTER (IN HEX:0x{address:#x})"


def classic(function, arguments, math="CUBLAS_DEFAULT_MATH", version="12.6", process=70):
    lines = [
        f"I! cuBLAS (v{version}) function cublasStatus_t {function}(cublasHandle_t, cublasOperation_t, int, int, "
        "const float*, const float*, int, float*, int) called:",
        f"i!  handle: type=cublasHandle_t; val={pointer(0x510)}",
        *(f"i!  {key}: type=SOME TYPE; val={value}" for key, value in arguments.items()),
        "i! Time: 2026-01-02T03:04:05 elapsed from start 0.016667 minutes or 1.000000 seconds",
        f"i!Process={process}; Thread=1400; GPU=0; Handle={pointer(0x510)}; "
        f"StreamId=POINTER (IN HEX:0x(nil)) (defaultStream); MathMode={math}",
        "i! COMPILED WITH: GNU GCC/G++ / 8.5.0",
    ]
    return "\n".join(lines) + "\n"


def gemm(function="cublasSgemm_v2", m=96, n=64, k=32, a=0x7F0100, more=None, **origin):
    sizes = {"transa": "CUBLAS_OP_T(1)", "transb": "CUBLAS_OP_N(0)", "m": m, "n": n, "k": k}
    matrices = {"A": pointer(a), "lda": k, "B": pointer(0x7F0200), "ldb": k, "C": pointer(0x7F0300), "ldc": m}
    return classic(function, sizes | matrices | (more or {}), **origin)


def typed(dtype, compute="CUBLAS_COMPUTE_32F(68)", algo="CUBLAS_GEMM_DEFAULT(-1)"):
    """The further arguments of `cublasGemmEx`."""
    return {f"{key}type": f"CUDA_{dtype}(2)" for key in "ABC"} | {"computeType": compute, "algo": algo}
