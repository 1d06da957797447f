"""Changes as a patch against the user's own files."""

import subprocess
from contextlib import nullcontext
from pathlib import Path
from textwrap import dedent

import pytest

from cudnnaudit.live.tune.patching import patch_for
from cudnnaudit.live.tune.source import PatchError
from cudnnaudit.model.survey import SeenCall, SeenCheckpoint, SeenModel, SeenProduct, Survey
from tests.live.changes import chosen_changes


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def at(line):
    return f"{Path('train.py').resolve()}:{line}"


def patched(source, only, line, name="net", **fields):
    """The file after `patch` has applied the diff. The model is called at that line."""
    Path("train.py").write_bytes(source.encode())
    seen = Survey((SeenModel(name, "Net", "", image_dims=4, site=at(line)),), True, **{"optimizers": 1, **fields})
    patch = patch_for(chosen_changes(seen, only), seen)
    subprocess.run(["patch", "-p1", "--binary"], input=patch.diff.encode(), check=True, capture_output=True)
    result = Path("train.py").read_bytes().decode()
    assert list(patch.files.values()) == [result]
    return result


CHANNELS_LAST = "net.to(memory_format=torch.channels_last)"


@pytest.mark.parametrize(
    ("before", "line", "after"),
    [
        ("import torch\nfor x in data:\n    net(x)", 3, "import torch\n{}\nfor x in data:\n    net(x)"),
        (
            '\ufeff"""Trains."""\r\nfrom torch import nn\r\ndef main():\r\n\twhile True:  # é\r\n\t\tnet(x)\r\n',
            5,
            '\ufeff"""Trains."""\r\nfrom torch import nn\r\nimport torch\r\n'
            "def main():\r\n\t{}\r\n\twhile True:  # é\r\n\t\tnet(x)\r\n",
        ),
        (
            "import torch\nfor fold in folds:\n  net = Net()\n  with torch.no_grad():\n    for x in fold: net(x)\n",
            5,
            "import torch\nfor fold in folds:\n  net = Net()\n  {}\n"
            "  with torch.no_grad():\n    for x in fold: net(x)\n",
        ),
        (
            "import torch\nif a:\n    pass\nelif b:\n    fit(\n        net)\n",
            6,
            "import torch\nif a:\n    pass\nelif b:\n    {}\n    fit(\n        net)\n",
        ),
    ],
    ids=["no last newline", "Windows and tabs", "a model for each fold", "no loop"],
)
def test_lines_go_before_the_loop_in_the_files_own_style(before, line, after):
    assert patched(before, "channels-last", line) == after.format(CHANNELS_LAST)


@pytest.mark.parametrize(
    ("call", "after"),
    [
        ("optim.AdamW(net.parameters(), lr=1e-3)", "optim.AdamW(net.parameters(), lr=1e-3, fused=True)"),
        ("AdamW(groups, fused=False, **more)", "AdamW(groups, fused=True, **more)"),
        ("AdamW(p for p in weights)", "AdamW((p for p in weights), fused=True)"),
        ("AdamW(\n    groups,\n    lr=1,\n)", "AdamW(\n    groups,\n    lr=1,\n    fused=True,\n)"),
    ],
)
def test_an_argument_is_edited_where_the_call_stands(call, after):
    fields = {"unfused_optimizers": ("AdamW",), "optimizer_calls": (SeenCall("AdamW", at(1)),)}
    assert patched(f"optimizer = {call}\n", "fused-optimizer", 1, **fields) == f"optimizer = {after}\n"


def test_a_harness_gets_arguments_unless_a_library_builds_it():
    fields = {"harness": "trainer", "harness_call": SeenCall("TrainingArguments", at(2))}
    source = "import torch\noptions = {}\nfit(net, options)\n"
    assert '("out", bf16=True)' in patched(source.format('TrainingArguments("out")'), "bfloat16", 3, **fields)
    assert "torch.autocast(" in patched(source.format("parser.parse()"), "bfloat16", 3, **fields)


def test_fp16_gets_its_loss_scaling():
    source = "import torch\nfor x in data:\n    (net(x) - x).sum().backward()\n    optimizer.step()\n"
    fields = {"backward_sites": (at(3),), "optimizer_sites": (at(4),)}
    assert patched(source, "float16", 3, **fields).endswith(
        dedent("""
        loss_scaler = torch.amp.GradScaler()
        for x in data:
            loss_scaler.scale((net(x) - x).sum()).backward()
            loss_scaler.step(optimizer)
            loss_scaler.update()
        """)
    )
    with pytest.raises(PatchError, match="reads its gradients"):
        patched(source + "    clip_grad_norm_(weights, 1)\n", "float16", 3, **fields)


@pytest.mark.parametrize(
    ("loop", "rest", "test"),
    [
        ("for part in range(parts):", "step()", "part == parts - 1"),
        ("for i, x in enumerate(chunks):", "step()", "i == len(chunks) - 1"),
        ("for i, x in enumerate(data):", "    if (i + 1) % 4 == 0: step()", "(i + 1) % 4 == 0"),
        ("for x in data:", "    done += 1\n    if done % 4 == 0: step()", None),
        ("for x in chunks:", "step()", None),
    ],
)
def test_gradients_are_reduced_on_the_last_part_where_the_loop_tells_which(loop, rest, test):
    source = f"{loop}\n    net(x).backward()\n{rest}\n"
    fields = {
        "backward_sites": (at(2),) * 4,
        "optimizer_sites": (at(source.count("\n")),),
        "parts": 4,
        "reduces_each_part": True,
    }
    if test:
        result = patched(source, "sync-once", 2, wrapper="net", **fields)
        assert result.splitlines()[1] == f"    net.require_backward_grad_sync = {test}"
    else:
        with pytest.raises(PatchError, match="which part is its last"):
            patched(source, "sync-once", 2, wrapper="net", **fields)


def test_a_triton_product_is_edited_in_its_kernel():
    products = (SeenProduct(at(1), 'input_precision="tf32"'),)
    result = patched('total += tl.dot(a, b, input_precision="ieee")\n', "tf32", 1, ieee_products=products)
    assert result == 'total += tl.dot(a, b, input_precision="tf32")\n'


@pytest.mark.parametrize(
    ("source", "name", "cause"),
    [
        ("def wraps(): ...\nnet(x)\n", "net", "has a `wraps` of its own"),
        ("x = 1\nfit(Net())\n", "", "no variable for its Net"),
        ("x = 1\nnet = fit(net)\n", "net", "in one statement"),
        ("def (\nnet(x)\n", "net", "cannot be read"),
    ],
)
def test_a_patch_that_could_do_harm_is_not_made(source, name, cause):
    with pytest.raises(PatchError, match=cause):
        patched(source, "bfloat16", 2, name)


@pytest.mark.parametrize(
    ("callee", "before", "after"),
    [
        ("checkpoint", "cp.checkpoint(self.block, x, *rest, use_reentrant=False)", "self.block(x, *rest)"),
        ("again", "again(lambda y: f(y), x, debug=True, mask=m)", "(lambda y: f(y))(x, mask=m)"),
        ("checkpoint", "checkpoint(\n  f[0],\n  x,\n  use_reentrant=True,\n)", "f[0](\n  x,\n)"),
        ("checkpoint_sequential", "checkpoint_sequential(layers, n // 2, x)", "checkpoint_sequential(layers, 1, x)"),
        ("checkpoint", "checkpoint(f, x, **options)", None),
    ],
)
def test_a_checkpoint_becomes_a_plain_call(callee, before, after):
    checkpoints = (SeenCheckpoint(callee, at(1), "sequential" in callee),)
    with nullcontext() if after else pytest.raises(PatchError, match="does not spell out"):
        assert patched(f"y = {before}\n", "keep-activations", 1, checkpoints=checkpoints) == f"y = {after}\n"


def test_a_model_that_only_a_repeated_function_knows_gets_no_patch():
    Path("train.py").write_text("def handle(net, x):\n    return net(x)\n")
    seen = Survey((SeenModel("net", "Net", "", image_dims=4, site=at(2), function="handle", is_repeated=True),), False)
    with pytest.raises(PatchError, match="runs many times"):
        patch_for(chosen_changes(seen, "channels-last"), seen)
