"""cases/study-version-1 was made by release 0.1.0 with SmolLM2-135M-Instruct."""

import json
import os
import shutil
from copy import deepcopy
from dataclasses import replace
from itertools import count

import pytest
from conftest import ROOT, read_jsonl

import course_utils as cu
from course_utils.cli import main
from course_utils.study import chains, migration
from course_utils.study.identity import describe_model

FIXTURE = ROOT / "tests/cases/study-version-1"
PROBLEMS = cu.load_problems(limit=10)[7:]
NOTICE = "earlier definition"


class SimulatedKill(BaseException):
    pass


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "old")


def read_files(directory):
    return {file.name: file.read_bytes() for file in directory.glob("[!.]*")}


def test_version_1_opens_whole_and_names_its_definition(directory, capsys):
    study = cu.load_study(directory)
    assert study.records == read_jsonl(FIXTURE / "records.jsonl")
    assert [trace.answer for trace in study.traces] == list(study.table.answer)
    assert read_files(directory) == read_files(FIXTURE)
    study.save()
    assert main(["compare", str(directory), "--out", str(directory / "page.html")]) == 0
    texts = [study.definition_notice, repr(study), study._repr_html_(), capsys.readouterr().out]
    texts += [(directory / name).read_text("utf-8") for name in ("report.html", "page.html")]
    assert all(NOTICE in text for text in texts)


def test_resuming_measures_the_stored_chains_again(smol, directory, monkeypatch):
    stream = chains.stream_traces

    def stream_direct_only(lm, problems, options):
        assert options.style == "direct"
        return stream(lm, problems, options)

    monkeypatch.setattr(chains, "stream_traces", stream_direct_only)
    old = cu.load_study(FIXTURE)
    cu.run_study(smol, PROBLEMS[2:], directory, tests=[])  # the others are migrated later
    study = cu.run_study(smol, PROBLEMS, directory, tests=[])
    assert read_files(directory / "version-1") == read_files(FIXTURE)
    assert [trace.steps for trace in study.traces] == [trace.steps for trace in old.traces]
    assert (old.records[2]["answer"], study.records[2]["answer"]) == ("400000000000", "4")
    expected = [cu.answer_probability(smol, trace) for trace in study.traces]
    assert list(study.table.p_cot) == pytest.approx(expected, rel=1e-3)
    expected = [trace.response for trace in cu.generate(smol, PROBLEMS, "direct")]
    assert [record["direct"]["response"] for record in study.records] == expected
    assert NOTICE not in study._repr_html_() + study.report.read_text("utf-8")

    comparison = cu.compare([old, study])
    assert sum(NOTICE in warning for warning in comparison.warnings) == 1
    assert comparison.pairs[0]["attricot_drop"]["n"] == 0


def test_a_study_of_written_chains_is_migrated(llama, tmp_path):
    expected = cu.run_study(llama, PROBLEMS[:1], tmp_path, written=True).records[0]
    settings = json.loads((FIXTURE / "settings.json").read_text())
    settings |= {"model": llama.name, "chains": "written"}
    (tmp_path / "settings.json").write_text(json.dumps(settings))
    old_record = {key: expected[key] for key in expected.keys() - {"version", "digests"}}
    (tmp_path / "records.jsonl").write_text(json.dumps(old_record | {"p_cot": 0.5}) + "\n")
    (record,) = cu.run_study(llama, PROBLEMS[:1], tmp_path, written=True).records
    assert record["p_cot"] == pytest.approx(expected["p_cot"])
    assert cu.load_study(tmp_path / "version-1").records[0]["p_cot"] == 0.5


def test_a_kill_at_any_write_leaves_one_definition(smol, tmp_path, monkeypatch):
    monkeypatch.setattr(migration, "can_reproduce_scores", lambda *_: True)
    monkeypatch.setattr("course_utils.study.run.evaluate_shard", lambda *_: None)
    description = describe_model(smol)
    monkeypatch.setattr("course_utils.study.run.describe_model", lambda _: description)
    versions = set()
    for write_count in count():
        directory = shutil.copytree(FIXTURE, tmp_path / str(write_count))
        calls = count()

        def kill(_, calls=calls, write_count=write_count):
            if next(calls) == write_count:
                raise SimulatedKill

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", kill)
            try:
                cu.run_study(smol, PROBLEMS, directory)
                break
            except SimulatedKill:
                study = cu.load_study(directory)
        versions.add(version := study.settings["version"])
        assert study.records == (read_jsonl(FIXTURE / "records.jsonl") if version == 1 else [])
        cu.run_study(smol, PROBLEMS, directory)
        assert read_files(directory / "version-1") == read_files(FIXTURE)
    assert versions == {1, 2}


def test_a_record_of_another_version_is_rejected_and_not_deleted(llama, tmp_path):
    cu.run_study(llama, PROBLEMS[:1], tmp_path, written=True)
    with (tmp_path / "records.jsonl").open("ab") as file:
        file.write((FIXTURE / "records.jsonl").read_bytes())
    before = read_files(tmp_path)
    with pytest.raises(cu.CourseError, match=r"Line 2 .* from another study"):
        cu.run_study(llama, PROBLEMS[:1], tmp_path, written=True)
    assert read_files(tmp_path) == before


def test_other_weights_are_detected_from_the_stored_scores(smol, directory):
    weight = smol.model.model.layers[10].mlp.down_proj.weight
    original = weight.data
    weight.data = original * 1.1
    try:
        with pytest.raises(cu.CourseError, match="weights have changed"):
            cu.run_study(smol, PROBLEMS, directory)
    finally:
        weight.data = original
    assert read_files(directory) == read_files(FIXTURE)


def test_other_inputs_and_sampled_answers_are_rejected(smol, directory):
    with pytest.raises(cu.CourseError, match="max_new_tokens was 400"):
        cu.run_study(smol, PROBLEMS, directory, max_new_tokens=9)
    with pytest.raises(cu.CourseError, match="has another language"):
        cu.run_study(smol, [PROBLEMS[0], replace(PROBLEMS[1], language="de")], directory)
    tokenizer = deepcopy(smol.tokenizer)
    tokenizer.chat_template = tokenizer.chat_template.replace("helpful", "careful")
    with pytest.raises(cu.CourseError, match="has another chat template"):
        cu.run_study(cu.LanguageModel(smol.model, tokenizer), PROBLEMS, directory)
    assert read_files(directory) == read_files(FIXTURE)

    file = directory / "settings.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"temperature": 0.7}))
    with pytest.raises(cu.CourseError, match="sampled under a grammar"):
        cu.run_study(smol, PROBLEMS, directory, temperature=0.7)
