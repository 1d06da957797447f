"""Matrix products and attention in `diff`, `scaling` and `rank-divergence`."""

import pytest

import cudnnaudit
from tests.trace_writer import GEMM, TENSOR, forward, launch, operator, trace
from tests.writer import SAMPLES, check, stream

SGEMM = "ampere_sgemm_128x64_nn"
TF32 = "void cutlass::Kernel2<cutlass_80_tensorop_s1688gemm_128x128_32x3_nn_align4>(Params)"
GEMV = "void gemv2T_kernel_val<int, int, float, float>(Params)"
FLASH = "void pytorch_flash::flash_fwd_kernel<Flash_fwd_kernel_traits<64, cutlass::half_t>>(P)"
STEPS = 5
CAPTURED = SAMPLES / "h200"


def product(m=256, n=512, k=128, kernel=GEMM, dur=100, dtype="c10::Half", shapes=True, outer=None, process=7):
    """`outer` holds the input's dims of a `linear` round it."""

    def events(us):
        options = {"dtype": dtype, "nhwc": False, "process": process}
        linear = operator("aten::linear", us - 2, [outer, (n, k)], dur=95, **options) if outer else []
        mm = operator("aten::mm", us, [(m, k), (k, n)] * shapes, **options)
        return [*linear, *mm, *launch(kernel, us + 10, dur, process=process)]

    return events


def attention(backend="flash_attention", kernel=FLASH, dur=100, batch=4):
    def events(us):
        operands = [(batch, 12, 128, 64)] * 3
        return [
            *operator("aten::scaled_dot_product_attention", us, operands, nhwc=False),
            *operator(f"aten::_scaled_dot_product_{backend}", us + 1, operands, dur=80, nhwc=False),
            *launch(kernel, us + 10, dur),
        ]

    return events


def convolution(us):
    return forward(TENSOR, us=us)


def run(*calls):
    return trace(*(call(200 * (place + 1)) for place, call in enumerate(calls * STEPS)))


def diff(before, after):
    return cudnnaudit.diff(stream(run(*before)), stream(run(*after)))


def differences(change):
    return {each.key: (each.before, each.after) for each in change.differences}


def test_a_product_that_lost_tf32_fails(cli, saved):
    before, after = [product(kernel=TF32, dtype="float")], [product(kernel=SGEMM, dtype="float", dur=102)]
    (change,) = diff(before, after).changes
    assert (change.name, change.lost_tensor_cores) == ("matmul 256×128 · 128×512", True)
    assert differences(change).keys() == {"Tensor Cores", "precision", "kernel"}
    assert differences(change)["precision"] == ("TF32", "FP32")
    assert cli("diff", saved(run(*before), "a.json"), saved(run(*after), "b.json")).exit_code == 1


@pytest.mark.parametrize("thin", [{"m": 1}, {"shapes": False}])
def test_a_thin_product_may_leave_tensor_cores(thin):
    found = diff([product(**thin)], [product(kernel=GEMV, **thin)])
    assert (len(found.changes), found.lost_tensor_cores) == (1, [])


def test_attention_is_paired_across_back_ends():
    found = diff([attention()], [attention("attention_math", SGEMM, dur=900)])
    (change,) = found.changes
    assert (differences(change)["back end"], change.lost_tensor_cores) == (("flash", "math"), True)
    assert found.total_ratio == pytest.approx(9)


@pytest.mark.parametrize(
    ("old", "new", "statuses"),
    [
        ([50257], [50304], ["faster"]),
        ([50304], [50257], ["faster"]),
        ([50257], [50300], ["vanished", "appeared"]),
        ([768], [1024], ["vanished", "appeared"]),
        ([1001, 1002], [1008], ["vanished", "vanished", "appeared"]),
    ],
)
def test_only_a_product_that_was_clearly_padded_is_the_same_layer(old, new, statuses):
    found = diff([product(n=n, dur=700) for n in old], [product(n=n) for n in new])
    assert [change.status for change in found.changes] == statuses


def test_products_without_shapes_leave_convolutions_apart():
    found = diff([convolution, product(shapes=False)], [convolution, product(dur=300)])
    assert [change.name for change in found.changes] == ["all matmul calls"]
    assert "so matrix products are compared as a whole" in " ".join(found.notes)
    assert (found.before.time_us, found.after.time_us) == (200, 400)


def test_a_family_that_one_trace_lacks_has_appeared():
    found = diff([convolution], [convolution, product()])
    assert [(change.status, change.after_us) for change in found.changes] == [("appeared", 100)]


def test_two_cublaslt_logs_show_changed_plans():
    found = cudnnaudit.diff(CAPTURED / "mlp-bf16.cublaslt.log.xz", CAPTURED / "mlp-fp32.cublaslt.log.xz")
    assert (found.pattern, len(found.lost_tensor_cores)) == ("changed plans", 4)
    assert differences(found.changes[0]).keys() == {"Tensor Cores", "precision", "algorithm"}


def test_products_that_only_one_side_logged_have_not_vanished():
    cudnn_log = CAPTURED / "attention.cudnn.log.xz"
    found = cudnnaudit.diff([cudnn_log, CAPTURED / "attention.cublaslt.log.xz"], cudnn_log)
    assert found.changes == ()
    assert "Only one run's inputs show matrix products, so those are not compared." in found.notes


@pytest.mark.parametrize("name", ["mlp-bf16", "inside-cudnn"])
def test_logs_beside_a_trace_change_nothing(name):
    found = cudnnaudit.diff(sorted(CAPTURED.glob(f"{name}.*")), CAPTURED / f"{name}.trace.json.xz")
    assert (found.changes, found.total_ratio) == ((), pytest.approx(1))


@pytest.mark.parametrize(
    "model",
    [
        lambda batch, dur: [product(m=batch, dur=dur)],
        lambda batch, dur: [product(m=batch * 128, dur=dur, outer=(batch, 128, 128)), product(m=512, k=64)],
        lambda batch, dur: [product(m=batch * 128, dur=dur), attention(batch=batch)],
    ],
    ids=["rows", "linear", "attention"],
)
def test_scaling_finds_the_batch_and_the_product_behind_a_fall(model):
    found = cudnnaudit.scaling(stream(run(*model(32, 100))), stream(run(*model(64, 900))))
    assert [each.batch for each in found.runs] == [32, 64]
    worst = found.regressions[0].changes[0]
    assert (worst.name.split()[0], worst.status) == ("matmul", "slower")


def test_scaling_asks_where_the_products_disagree():
    runs = [run(product(m=batch * 128), product(m=batch)) for batch in (4, 8)]
    with pytest.raises(cudnnaudit.UsageError, match="does not show its batch size"):
        cudnnaudit.scaling(*map(stream, runs))


def test_the_one_rank_whose_products_are_off_tensor_cores_is_named():
    kernels = {11: TF32, 12: SGEMM, 13: TF32}
    ranks = [
        run(*(product(n=n, kernel=kernel, dtype="float", process=process) for n in (256, 512)))
        for process, kernel in kernels.items()
    ]
    (finding,) = check(*ranks, select="rank-divergence").findings
    assert "ran 2 FP32 matrix products without Tensor Cores, unlike the other processes" in finding.message
    assert finding.why.startswith("TF32 is probably off there")
