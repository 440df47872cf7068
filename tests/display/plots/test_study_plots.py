import re

import pytest
from conftest import ROOT
from display.sample_results import ParsedPage, close_figures  # noqa: F401

import course_utils as cu


@pytest.mark.filterwarnings("ignore:More than 20 figures")
def test_documented_examples_run_and_plots_accept_a_summary(llama, tmp_path, monkeypatch):
    monkeypatch.setattr(cu, "load_model", lambda: llama)
    monkeypatch.chdir(tmp_path)
    markdown = (ROOT / "docs/pictures.md").read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", markdown, re.DOTALL)), namespace := {})
    study = namespace["study"]
    removal = study.summary["right"]["removal"]
    expected = [removal[name]["flip_rate"]["value"] for name in ("attricot", "random", "recency")]
    for argument in (study, study.summary):
        assert [bar.get_width() for bar in cu.plot_flips(argument).patches] == expected
    page = ParsedPage(study)
    assert llama.name in page.text and "table" in page.tags
    assert 'href="runs/pictures/report.html"' in study._repr_html_()


def test_invalid_arguments_raise(trace):
    with pytest.raises(cu.CourseError, match="a study or its summary, got Trace"):
        cu.plot_flips(trace)
    with pytest.raises(cu.CourseError, match="compared no methods"):
        cu.plot_cost({"trial": None})
