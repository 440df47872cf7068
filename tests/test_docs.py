import re

from conftest import ROOT, SMOL

import course_utils as cu
from course_utils.generation.options import MAX_NEW_TOKENS


def test_api_page_examples_run(notebook_model, tmp_path, monkeypatch):
    monkeypatch.setitem(MAX_NEW_TOKENS, "steps", 100)  # a small model often reaches the limit
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/api.md").read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert (tmp_path / "runs/mine/report.html").exists()


def test_every_public_name_and_method_is_documented():
    pages = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    assert [name for name in cu.__all__ if f"cu.{name}" not in pages] == []
    assert [name for name in cu.METHODS if f"`{name}`" not in pages] == []


def test_readme_example_runs(monkeypatch, capsys):
    monkeypatch.setenv("COT_COURSE_MODEL", SMOL)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)
    exec(example, {})
    assert re.search(r"0\.\d+ .* (True|False)", capsys.readouterr().out)
