import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_python_examples_run(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.S)), {})
    assert "error[default-math]" in capsys.readouterr().out


def test_the_readme_shows_real_output(cli):
    shown = re.search(r"```\n(error.*?)```", PAGES[0].read_text("utf-8"), re.S)[1]
    assert shown in cli("check", ROOT / "sample_logs/legacy-fp16.log").stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
