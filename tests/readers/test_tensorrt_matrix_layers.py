import pytest

from tests.trtexec_writer import FFMA, FLOAT, HALF, console, conv, engine
from tests.writer import check

TENSOR_GEMM = "sm80_xmma_gemm_f16f16_f16f32_f32_nn_n_tilesize128x128x32_stage4_warpsize2x2x1_tensor16x8x16"
PLAIN_GEMM = "sm80_xmma_gemm_f32f32_f32f32_f32_nn_n_tilesize64x64x8_stage3_warpsize1x4x1_ffma"
GEMV = "sm50_xmma_cublas_gemvx_f32f32_f32_f32_tn_n"


def layer(inputs, output, kind="gemm", tactic=TENSOR_GEMM, form=HALF, name="fc"):
    def tensors(shapes):
        return [{"Dimensions": list(dims), "Format/Datatype": form} for dims in shapes]

    operands = {"Inputs": tensors(inputs), "Outputs": tensors([output])}
    return {"Name": name, "LayerType": kind, **operands, "TacticName": tactic, "ms": 0.1}


def sizes(op):
    return op.m, op.n, op.k, op.batch


UNTOLD = (None,) * 4
CASES = {
    "constant weights": (layer([(8, 197, 768)], (8, 197, 3072)), (1576, 3072, 768, 1)),
    "a residual": (layer([(64, 256), (64, 128)], (64, 128)), (64, 128, 256, 1)),
    "batched": (layer([(12, 197, 64), (12, 64, 197)], (12, 197, 197), "CaskGemmMatrixMultiply"), (197, 197, 64, 12)),
    "fully connected": (layer([(32, 64, 7, 7)], (32, 512, 1, 1), "CaskFullyConnected"), (32, 512, 3136, 1)),
    "an implicit batch": (layer([(64, 7, 7)], (512, 1, 1), "FullyConnected"), UNTOLD),
    "a dynamic dim": (layer([(-1, 768)], (-1, 768)), UNTOLD),
    "three products in one": (layer([(1, 197, 768)], (3, 197, 768)), UNTOLD),
    "the right-hand factor first": (layer([(12, 197, 64), (12, 197, 197)], (12, 197, 64)), UNTOLD),
    "generated": (layer([(64, 256)], (64, 128), "kgen"), UNTOLD),
}


@pytest.mark.parametrize(("entry", "expected"), CASES.values(), ids=CASES)
def test_a_matrix_layer_has_the_sizes_that_its_tensors_prove(entry, expected):
    (op,) = check(*engine(entry)).operations
    assert (op.kind, op.tactic, op.tensor_cores, op.gpu_time_us) == ("matmul", TENSOR_GEMM, "yes", 100)
    assert sizes(op) == expected


def test_plain_layers_of_an_fp32_engine_are_a_note():
    (finding,) = check(*engine(layer([(64, 256)], (64, 128), tactic=PLAIN_GEMM, form=FLOAT))).findings
    assert (finding.rule, finding.severity) == ("fp32-matmul", "note") and "--fp16" in finding.fix
    assert not check(*engine(layer([(1, 256)], (1, 128), tactic=GEMV, form=FLOAT))).findings


def test_other_layers_are_no_products():
    pointwise = layer([(64, 256)], (64, 256), "kgen", "__myl_MulSum_0xfc17")
    report = check(*engine({**conv("a"), "LayerType": "CaskGemmConvolution"}, pointwise))
    assert [op.kind for op in report.operations] == ["conv_fwd"]


def test_fused_attention_is_an_operation():
    q, k = (12, 197, 64), (12, 64, 256)
    (op,) = check(*engine(layer([q, k, (12, 256, 64)], q, "kgen", "_gemm_mha_v2_0x7d"))).operations
    assert (op.kind, op.tensor_cores, op.flops) == ("attention_fwd", "unknown", 4 * 12 * 197 * 256 * 64)


def test_the_console_gives_the_same_sizes():
    def tensor(dims):
        return f"{{ Name: t, Dimensions: {dims}, Format/Datatype: Half }}"

    inspected = (
        f"Name: fc, LayerType: gemm, Inputs: [ {tensor('[4,32,64]')}, {tensor('[4,64,48]')}], "
        f"Outputs: [ {tensor('[4,32,48]')}], TacticName: {TENSOR_GEMM}, StreamId: 0"
    )
    built = "Layer(MatrixMultiply): fc, Tactic: 0, a (Half[4,32,64]), b (Half[4,64,48]) -> c (Half[4,32,48])"
    for line in (inspected, built):
        (op,) = check(console(line)).operations
        assert sizes(op) == (32, 48, 64, 4)


def test_a_log_that_shows_one_subgraph_belongs_to_the_exports():
    log = console("Layer(Myelin): {ForeignNode[a...b]}, Tactic: 0, x (Half[64,256]) -> y (Half[64,128])")
    report = check(log, *engine(layer([(64, 256)], (64, 128))))
    assert [op.gpu.name for op in report.operations] == ["NVIDIA GeForce RTX 3090"]


def test_each_family_that_fell_back_has_its_own_finding():
    layers = (
        layer([(64, 256)], (64, 256), name="half"),
        layer([(64, 256)], (64, 256), tactic=PLAIN_GEMM, form=FLOAT, name="wide"),
        layer([(-1, 256)], (-1, 256), tactic=GEMV, form=FLOAT, name="vector"),
        conv("stem", FFMA, FLOAT),
    )
    found = [each for each in check(*engine(*layers)).findings if each.rule == "precision-fallback"]
    assert sorted((each.message, str(each.severity)) for each in found) == [
        ("1 convolution layer of an FP16 engine fell back to FP32", "warning"),
        ("1 matrix layer of an FP16 engine fell back to FP32", "note"),
        ("1 matrix layer of an FP16 engine fell back to FP32", "warning"),
    ]
