"""One program saves in every way. Each case has a folder of the user's files, which must end as it began."""

import json
import os
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest

import cudnnaudit
from cudnnaudit.live.trial.trackers import tracker_variables

pytestmark = pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")

USERS_FILES = ("last.pt", "old.pth.tar", "weights", "log.txt", "checkpoint-1/model.bin", "checkpoint-1/state.json")
START = """
import os, sys
from cudnnaudit.live.trial.inside.withholding import withhold

def report(path):
    with open(os.environ["REPORTS"], "a") as file:
        print(path, file=file)

withhold(os.environ["SHADOW"], report)
"""
PROGRAM = """
import glob, io, json, pickle, shutil, subprocess, tempfile, traceback
from pathlib import Path
import torch
from torch import save

ONES = torch.ones(3)

def loads(path, **options):
    assert torch.equal(torch.load(path, **options), ONES)

failures = {}
for folder, code in json.load(sys.stdin).items():
    os.chdir(folder)
    try:
        exec(code)
    except Exception:
        failures[folder] = traceback.format_exc()
Path(os.environ["FAILURES"]).write_text(json.dumps(failures))
"""
# Each has its code, the paths that are reported, and the files that really appear.
CASES = {
    "path": ("torch.save(ONES, 'last.pt'); loads('last.pt'); loads('./last.pt', mmap=True)", "last.pt", ""),
    "any-name": ("save(ONES, f=Path('é')); save(ONES, 'é'); loads(Path('é').absolute())", "é", ""),
    "legacy": ("save(ONES, 'new', _use_new_zipfile_serialization=False); loads('new')", "new", ""),
    "buffer": ("buffer = io.BytesIO(); save(ONES, buffer); buffer.seek(0); loads(buffer)", "", ""),
    "opened": (
        """
        for name in ('last.pt', 'weights', 'new.ckpt.tmp', 'new'):
            with open(name, 'wb') as file:
                save(ONES, file)
            loads(name)
        """,
        "last.pt weights new.ckpt.tmp new",
        "",
    ),
    "jit": (
        """
        traced = torch.jit.trace(torch.nn.ReLU(), ONES)
        torch.jit.save(traced, 'last.pt')
        traced.save('weights')
        assert torch.jit.load('last.pt')(ONES).sum() == torch.jit.load('weights')(ONES).sum() == 3
        """,
        "last.pt weights",
        "",
    ),
    "replace": (
        "save(ONES, 'part'); os.replace('part', 'last.pt'); loads('last.pt'); assert not os.path.exists('part')",
        "part last.pt",
        "",
    ),
    "temporary": (
        """
        with tempfile.NamedTemporaryFile(dir='.', suffix='.pt', delete=False) as file:
            save(ONES, file.name)
            loads(file)
        shutil.move(file.name, 'last.pt')
        loads('last.pt')
        with tempfile.TemporaryDirectory(dir='.') as folder:
            save(ONES, folder + '/a.pt')
        """,
        "last.pt",
        "",
    ),
    "copy": (
        "save(ONES, 'a.pt'); shutil.copyfile('a.pt', 'old.pth.tar'); shutil.copy2('a.pt', 'best'); loads('best')",
        "a.pt old.pth.tar best",
        "",
    ),
    "backup": (
        """
        Path('last.pt').rename('before')
        assert Path('before').read_text() == 'mine' and not Path('last.pt').exists()
        with open('before', 'a') as file:
            file.write('!')
        assert Path('before').read_text() == 'mine!'
        """,
        "last.pt before",
        "",
    ),
    "remove": (
        """
        save(ONES, 'new.pt')
        os.remove('last.pt')
        Path('weights').unlink()
        assert glob.glob('*.pt') == ['new.pt'] and 'weights' not in os.listdir()
        """,
        "new.pt last.pt weights",
        "",
    ),
    "link": (
        "save(ONES, 'a.pt'); os.remove('last.pt'); os.symlink('a.pt', 'last.pt'); loads('last.pt')",
        "a.pt last.pt",
        "",
    ),
    "rotation": (
        """
        os.makedirs('tmp-checkpoint-2')
        Path('tmp-checkpoint-2/state.json').write_text('{}')
        os.rename('tmp-checkpoint-2', 'checkpoint-2')
        Path('checkpoint-1/new.json').write_text('{}')
        shutil.rmtree('checkpoint-1')
        assert [str(path) for path in Path().glob('*checkpoint-*/*')] == ['checkpoint-2/state.json']
        """,
        "tmp-checkpoint-2/state.json checkpoint-2/state.json "
        "checkpoint-1/new.json checkpoint-1/model.bin checkpoint-1/state.json",
        "",
    ),
    "fresh-start": (
        "shutil.rmtree('checkpoint-1'); os.mkdir('checkpoint-1'); assert os.listdir('checkpoint-1') == []",
        "checkpoint-1/model.bin checkpoint-1/state.json",
        "",
    ),
    "fsspec": (
        """
        import fsspec
        system = fsspec.filesystem('file')
        with system.transaction, system.open('last.pt', 'wb') as file:
            file.write(b'new')
        system.rm('old.pth.tar')
        assert system.cat('last.pt') == b'new' and not system.exists('old.pth.tar')
        """,
        "last.pt old.pth.tar",
        "",
    ),
    "other-files": (
        """
        for name in ('log.txt', 'new.txt', 'gone.txt'):
            with open(name, mode='a') as file:
                file.write('!')
        os.remove('gone.txt')
        assert Path('log.txt').read_text() == 'mine!'
        """,
        "log.txt",
        "new.txt",
    ),
    "caches": (
        """
        torch.hub.set_dir(os.path.abspath('hub'))
        os.environ['TRITON_CACHE_DIR'] = os.path.abspath('kernels')
        for folder in ('hub', 'kernels', 'models--a--b', 'torchinductor_me'):
            os.mkdir(folder)
            save(ONES, folder + '/part')
            os.rename(folder + '/part', folder + '/a.pt')
        """,
        "",
        "hub/a.pt kernels/a.pt models--a--b/a.pt torchinductor_me/a.pt",
    ),
    "errors": (
        """
        for act in (os.remove, os.stat, shutil.rmtree, lambda path: save(ONES, path + '/a.pt')):
            try:
                act('missing.pt')
            except FileNotFoundError:
                continue
            raise AssertionError(act)
        assert pickle.loads(pickle.dumps([open, os.stat, save])) == [open, os.stat, save]
        """,
        "",
        "",
    ),
    "processes": (
        f"""
        Path('last.pt').write_text('first')
        code = {START!r} + "assert open('last.pt').read() == 'first'; open('last.pt', 'w').write('second')"
        subprocess.run([sys.executable, '-c', code], check=True)
        assert Path('last.pt').read_text() == 'second'
        """,
        "last.pt",
        "",
    ),
    "safetensors": (
        """
        from safetensors.torch import load_file, load_model, save_file, save_model
        save_file({'a': ONES}, 'weights')
        assert load_file('weights')['a'].sum() == 3
        save_model(torch.nn.Linear(2, 2), 'model.safetensors')
        load_model(torch.nn.Linear(2, 2), 'model.safetensors')
        """,
        "weights model.safetensors",
        "",
    ),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("withholding").resolve()
    for case in CASES:
        (root / case / "checkpoint-1").mkdir(parents=True)
        for name in USERS_FILES:
            (root / case / name).write_text("mine")
    variables = {name: str(root / name) for name in ("SHADOW", "REPORTS", "FAILURES")}
    paths = [str(Path(cudnnaudit.__file__).parent.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    subprocess.run(
        [sys.executable, "-c", START + PROGRAM],
        input=json.dumps({str(root / case): textwrap.dedent(code) for case, (code, _, _) in CASES.items()}),
        env={**os.environ, **variables, "PYTHONPATH": os.pathsep.join(paths)},
        cwd=root,
        text=True,
        check=True,
    )
    return root


@pytest.mark.parametrize("case", CASES)
def test_the_program_works_and_the_users_files_stay(root, case):
    if case in ("safetensors", "fsspec") and not find_spec(case):
        pytest.skip(f"needs {case}")
    folder = root / case
    _, withheld, written = CASES[case]
    failure = json.loads((root / "FAILURES").read_text()).get(str(folder))
    assert not failure, failure
    files = {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}
    assert files == {*USERS_FILES, *written.split()}
    assert {(folder / name).read_bytes() for name in USERS_FILES} == {b"mine"}
    assert [path.name for path in folder.glob("*checkpoint-*")] == ["checkpoint-1"]
    reported = [Path(line) for line in (root / "REPORTS").read_text().splitlines()]
    assert sorted(str(path.relative_to(folder)) for path in reported if folder in path.parents) == sorted(
        withheld.split()
    )


def test_trackers_are_off_or_write_into_the_shadow(tmp_path):
    variables = tracker_variables(str(tmp_path))
    assert variables["WANDB_MODE"] == "disabled"
    assert "WANDB_DISABLED" not in variables
    assert variables["MLFLOW_TRACKING_URI"].startswith(tmp_path.as_uri())
