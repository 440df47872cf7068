import re

import pandas
import pytest
from conftest import ROOT
from scipy import stats

import course_utils as cu
from course_utils.analysis.study_tables import build_study_tables
from course_utils.analysis.summary_table import EstimateCell

ESTIMATE_COLUMNS = ["value", "low", "high", "n"]


@pytest.fixture(scope="module")
def studies():
    return {name: cu.recorded(name) for name in ("practice", "trial", "mgsm-en", "mgsm-de")}


@pytest.fixture(scope="module")
def comparison(studies):
    return cu.compare(studies)


@pytest.fixture(scope="module")
def definitions_and_frames(studies, comparison):
    sources = [(build_study_tables(s.summary), s.summary_tables) for s in studies.values()]
    sources.append((comparison.build_tables(), comparison.summary_tables))
    return [(tables[name], frames[name]) for tables, frames in sources for name in frames]


def test_a_flip_rate_and_its_interval_follow_from_the_records(studies):
    right_records = [record for record in studies["practice"].records if record["correct"]]
    flips = [record["methods"]["random"]["removal"]["flipped"] for record in right_records]
    interval = stats.binomtest(sum(flips), len(flips)).proportion_ci(method="wilson")
    row = studies["practice"].summary_tables["removal"].loc[("a random step", "Flip rate")]
    assert list(row) == pytest.approx([sum(flips) / len(flips), *interval, len(flips)])


def test_a_comparisons_estimates_follow_from_the_rows(studies, comparison):
    english, german = studies["mgsm-en"].table, studies["mgsm-de"].table
    tables = comparison.summary_tables
    difference = tables["paired_differences"].loc[("mgsm-de - mgsm-en", "Tokens"), "value"]
    paired = english[english.id.isin(german.id)]  # English has more problems
    assert difference == pytest.approx(german.n_tokens.mean() - paired.n_tokens.mean())
    assert tables["length"].loc[("mgsm-de", "Longest third"), "max_tokens"] == german.n_tokens.max()


def test_only_tables_that_have_values_are_present(studies, comparison):
    core = {"removal", "control_differences", "right_and_wrong"}
    trial = {"faithfulness", "remove_top", "keep_top", "truth", "agreement", "diagnostics"}
    assert set(studies["practice"].summary_tables) == core | {"accuracy"}
    assert set(studies["trial"].summary_tables) == core | trial | {
        "structure",
        "all_targets",
        "paper_ratios",
    }
    assert set(comparison.summary_tables) == set(comparison.build_tables())


def test_each_estimate_of_the_report_is_one_numeric_row(definitions_and_frames):
    for table, frame in definitions_and_frames:
        cells = [cell for row in table.rows for cell in row if isinstance(cell, EstimateCell)]
        expected = [[cell.estimate[key] for key in ESTIMATE_COLUMNS] for cell in cells]
        assert frame[ESTIMATE_COLUMNS].replace(float("nan"), None).to_numpy().tolist() == expected
        assert list(frame.dtypes[ESTIMATE_COLUMNS]) == [float, float, float, int]
        assert frame.index.is_unique


def test_each_table_exports_to_csv_and_latex(definitions_and_frames, tmp_path):
    for _, frame in definitions_and_frames:
        frame.to_csv(path := tmp_path / "table.csv")
        pandas.testing.assert_frame_equal(pandas.read_csv(path, index_col=frame.index.names), frame)
        latex = frame.to_latex(escape=True)
        assert "value & low & high & n" in latex
        assert not re.search(r"(?<!\\)[_%]|−", latex)


def test_the_documented_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/studies.md").read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert (tmp_path / "removal.csv").read_text().startswith("Removed,Measure,value,low,high,n")
