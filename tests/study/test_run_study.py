import json
import math
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import read_jsonl

import course_utils as cu
from course_utils.analysis.store import StudyStore
from course_utils.study import chains

PROBLEMS = cu.load_problems(limit=6, level=1)


def read_visible_text(report):
    return re.sub(r"<style>.*?</style>|<[^>]*>", " ", report.read_text("utf-8"), flags=re.DOTALL)


@pytest.fixture(scope="module")
def finished_study(chain_lm, tmp_path_factory):
    directory = tmp_path_factory.mktemp("study")
    return cu.run_study(chain_lm, PROBLEMS, directory, tests=[], max_new_tokens=150)


@pytest.fixture
def study_copy(finished_study, tmp_path):
    return shutil.copytree(finished_study.store.path, tmp_path / "copy")


def test_the_records_equal_the_public_functions(smol, tmp_path):
    problems = PROBLEMS[:2]
    study = cu.run_study(smol, problems, tmp_path, tests=[], max_new_tokens=150)
    trace, record = next(p for p in zip(study.traces, study.records, strict=True) if p[0].answer)
    smol.forget()
    effect = cu.remove_steps(smol, trace, [cu.attribute(smol, trace).top_step])
    removal = record["methods"]["attricot"]["removal"]
    assert (removal["flipped"], removal["answer"]) == (effect.flipped, effect.answer)
    actual = (record["p_cot"], removal["p_after"], record["p_no_cot"])
    expected = (effect.p_before, effect.p_after, cu.direct_probability(smol, trace))
    assert actual == pytest.approx(expected, rel=1e-3)
    direct = cu.generate(smol, problems, "direct")
    assert [r["direct"]["response"] for r in study.records] == [t.response for t in direct]


def test_the_summary_follows_from_the_records(llama, tmp_path):
    cu.run_study(llama, PROBLEMS, tmp_path, ["attention"], written=True)
    records, summary = read_jsonl(tmp_path / "records.jsonl"), cu.load_study(tmp_path).summary
    assert summary == json.loads((tmp_path / "summary.json").read_text())
    right = [record["methods"] for record in records if record["correct"]]
    flips = [[m[name]["removal"]["flipped"] for m in right] for name in ("attricot", "random")]
    estimates = summary["right"]["removal"]["attricot"]
    assert (estimates["flip_rate"]["value"], estimates["flip_rate"]["n"]) == (np.mean(flips[0]), 3)
    assert estimates["flipped_over_random"]["value"] == pytest.approx(
        np.mean(flips[0]) - np.mean(flips[1])
    )
    areas = [
        np.mean(
            [cu.perturbation_curve(llama, t, cu.attribute(llama, t, name)).aupc for t in traces]
        )
        for traces in [cu.load_study(tmp_path).traces]
        for name in ("attention", "attricot")
    ]
    actual = summary["trial"]["methods"]["attention"]["aupc_ratio"]["value"]
    assert actual == pytest.approx(areas[0] / areas[1], rel=1e-3)
    text = read_visible_text(tmp_path / "report.html")
    assert "written by the course" in text and "Against known truth" in text
    assert not re.search(r"\b(nan|None)\b", text, re.IGNORECASE)


def test_every_method_runs_in_a_study_and_reports_its_diagnostics(llama, tmp_path):
    study = cu.run_study(llama, PROBLEMS[:1], tmp_path, list(cu.METHODS), written=True)
    estimates = study.summary["trial"]["methods"]
    assert {name: estimates[name]["answer_auroc"]["n"] for name in estimates} == dict.fromkeys(
        cu.METHODS, 1
    )
    assert len(study.summary["trial"]["agreement"]) == math.comb(len(cu.METHODS), 2)
    text = read_visible_text(study.report)
    assert all(check in text for check in ("1 − R²", "Convergence error", "came back"))


def test_a_killed_command_resumes_and_loses_nothing(
    finished_study, chain_model_directory, tmp_path
):
    command = [
        Path(sys.executable).with_name("cot-course"),
        "study",
        "--model",
        chain_model_directory,
        "--level",
        "1",
    ]
    command += ["--dtype", "float32", "--max-new-tokens", "150", "--limit", "6", "--out", tmp_path]
    file = tmp_path / "records.jsonl"
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (file.exists() and b"\n" in file.read_bytes()):
            time.sleep(0.05)
        process.kill()
    saved = read_jsonl(file)
    assert saved
    assert not (tmp_path / "summary.json").exists()  # it was killed before its end
    with file.open("a") as records_file:
        records_file.write('{"id": "practice-lev')

    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert f"Report: {tmp_path.as_uri()}" in output
    resumed = read_jsonl(file)
    by_id = {record["id"]: record for record in resumed}
    assert all(record.items() <= by_id[record["id"]].items() for record in saved)
    assert [r["trace"] for r in resumed] == [r["trace"] for r in finished_study.records]
    assert [r["p_cot"] for r in resumed] == pytest.approx(
        [r["p_cot"] for r in finished_study.records], abs=1e-4
    )


def test_a_larger_limit_adds_problems_and_a_smaller_one_loses_none(llama, tmp_path):
    first = cu.run_study(llama, PROBLEMS[:2], tmp_path, written=True).records
    more = cu.run_study(llama, PROBLEMS[:4], tmp_path, written=True).records
    assert (more[:2], len(more)) == (first, 4)
    assert cu.run_study(llama, PROBLEMS[:1], tmp_path, written=True).records == more[:1]
    assert read_jsonl(tmp_path / "records.jsonl") == more


def test_a_method_added_later_reuses_the_chains(chain_lm, finished_study, study_copy, monkeypatch):
    def first_step(lm, trace):
        return -np.arange(len(trace.steps))

    monkeypatch.setattr(
        "course_utils.generation.generate.build_request", lambda *_: pytest.fail("generated again")
    )
    study = cu.run_study(
        chain_lm, PROBLEMS[:1], study_copy, [first_step], tests=[], max_new_tokens=150
    )
    assert study.traces == finished_study.traces[:1]
    assert study.records[0]["methods"]["first_step"]["top_step"] == 0
    assert study.summary["trial"]["methods"]["first_step"]["answer_auroc"]["n"] == 1
    assert len(read_jsonl(study_copy / "records.jsonl")) == 6

    def first_step(lm, trace):
        return np.arange(len(trace.steps))

    with pytest.raises(cu.CourseError, match="the code of first_step has changed"):
        cu.run_study(chain_lm, PROBLEMS[:1], study_copy, [first_step], tests=[], max_new_tokens=150)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"max_new_tokens": 99}, "max_new_tokens was 150, and is now 99"),
        ({"example": None}, "example was"),
        ({"problems": [cu.Problem(PROBLEMS[0].id, "Why?", "1")]}, "other data"),
    ],
)
def test_other_settings_are_rejected_and_nothing_changes(chain_lm, study_copy, changes, message):
    before = {file.name: file.read_bytes() for file in study_copy.glob("[!.]*")}
    with pytest.raises(cu.CourseError, match=message):
        cu.run_study(
            chain_lm, **{"problems": PROBLEMS, "out": study_copy, "max_new_tokens": 150} | changes
        )
    assert {file.name: file.read_bytes() for file in study_copy.glob("[!.]*")} == before


def test_another_model_a_second_run_and_a_non_study_directory_are_rejected(
    llama, study_copy, tmp_path
):
    with pytest.raises(cu.CourseError, match="model was"):
        cu.run_study(llama, PROBLEMS, study_copy)
    with StudyStore(tmp_path).lock_worker(0), pytest.raises(cu.CourseError, match="running"):
        cu.run_study(llama, PROBLEMS, tmp_path)
    (study_copy / "settings.json").write_text('{"editor.fontSize": 12}')
    with pytest.raises(cu.CourseError, match="not a study"):
        cu.run_study(llama, PROBLEMS, study_copy)


@pytest.mark.parametrize("methods", [None, ["attention"]])
def test_with_no_right_answers_the_report_says_so(llama, tmp_path, methods):
    study = cu.run_study(llama, PROBLEMS[:2], tmp_path, methods, max_new_tokens=8)
    assert study.summary["counts"]["cut_off"] == study.summary["counts"]["no_answer"] == 2
    text = read_visible_text(study.report)
    assert "no right answers" in text
    assert (
        "length limit" in study.table.no_answer_reason[0]
        and study.traces[0].no_answer_reason in text
    )
    assert not re.search(r"\bnan\b", text + study.store.summary_file.read_text(), re.IGNORECASE)


def test_the_report_is_one_page_and_escapes_text(llama, tmp_path, monkeypatch):
    markup = "<script>alert(1)</script> $x$ {{ 1 + 1 }}"
    trace = cu.Trace.from_text(markup, f"Step 1: {markup}\nStep 2: $\\nope$ $\nAnswer: 1", "1")
    monkeypatch.setattr(chains, "stream_traces", lambda *_: (pair for pair in [(0, trace)]))
    page = cu.run_study(llama, [cu.Problem(markup, markup, "1")], tmp_path).report.read_text(
        "utf-8"
    )
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)&lt;/script&gt; $x$ {{ 1 + 1 }}" in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}

    ax = cu.plot_matrix(cu.attribute(llama, trace))
    ax.figure.canvas.draw()  # as a formula, \nope would raise
    assert "Step 2: $\\nope$ $" in [label.get_text() for label in ax.get_yticklabels()]
