"""A result of `tune`, with invented figures."""

from cudnnaudit.live.results import Tuning
from cudnnaudit.model.reproduction import Timing
from cudnnaudit.model.tuning import Effect, PlainStep, Trial, Untried

CODE = """# Around the model's call at train.py:31, and around the loss that is computed from its result <there> & then
with torch.autocast("cuda", dtype=torch.bfloat16):
    loss = criterion(model(x), y)

model = model.to(memory_format=torch.channels_last)"""


def timed(remedies, effect, step_us, code="pass", **fields):
    fields = {"output_error": 0.0, "peak_memory": 3 * 2**30, "setup_s": 0.0, **fields}
    spread = Timing(step_us * 0.99, step_us, step_us * 1.01)
    return Trial(tuple(remedies.split()), effect, code, spread_us=spread, plain_us=100_000, **fields)


EXACT = timed("autotune", Effect.FASTER, 80_000, "torch.backends.cudnn.benchmark = True", setup_s=2.0)
BEST = timed(
    "mixed-precision channels-last",
    Effect.FASTER,
    25_000,
    CODE,
    dtype="bfloat16",
    output_error=0.004,
    gradient_error=0.02,
    peak_memory=900 * 2**20,
    setup_s=1.5,
    keeps_precision=False,
)
SAME = timed("fused-optimizer", Effect.SAME, 99_500, remark="the optimizer takes 1% of a step")
SLOWER = timed("loader-workers", Effect.SLOWER, 120_000)
WRONG = timed("mixed-precision", Effect.WRONG, 40_000, dtype="float16", output_error=None, failure="not finite")
FAILED = Trial(("cuda-graphs",), Effect.FAILED, "", failure="capture fails at the `.item()` in train.py:40")


def tuning(**fields):
    usual = {
        "baseline": PlainStep(Timing(99_000, 100_000, 101_000), 3 * 2**30),
        "trials": (EXACT, SAME, SLOWER, WRONG, FAILED, BEST),
        "recommended": BEST,
        "same_precision": EXACT,
        "untried": (Untried("fewer-syncs", "it needs an edit", "total += loss.detach()"), Untried("pad", "no need")),
        "withheld": ("/runs/last.pt",),
        "notes": ("The budget ran out.",),
        "gpu": "H100",
        "torch_version": "2.8.0",
        "trains": True,
    }
    return Tuning(**{**usual, **fields})
