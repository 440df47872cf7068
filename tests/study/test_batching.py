import pytest
from conftest import tiny_model

import course_utils as cu
from course_utils.models.memory import get_kv_bytes_per_token
from course_utils.problems.practice import make_trial_problem
from course_utils.study import measure

PROBLEMS = cu.load_problems(limit=16)


@pytest.fixture(autouse=True)
def skip_report(monkeypatch):
    monkeypatch.setattr("course_utils.study.results.render_study_report", lambda *_: "report")


def run_core_study(lm, problems, output_directory):
    return cu.run_study(lm, problems, output_directory, written=True, tests=[])


def test_sixteen_problems_take_at_most_24_forward_passes(llama, tokenizer, tmp_path):
    lm, passes = cu.LanguageModel(tiny_model("llama", tokenizer), tokenizer), []
    lm.vocabulary = llama.vocabulary
    lm.model.model.norm.register_forward_hook(lambda *_: passes.append(1))
    study = run_core_study(lm, PROBLEMS, tmp_path)
    assert all(len(record["methods"]) == 3 for record in study.records)
    assert len(passes) <= 24


def test_a_small_tree_changes_no_record_and_repeats_no_chain(llama, tmp_path):
    budget = 1600 * get_kv_bytes_per_token(llama.model)
    small = cu.LanguageModel(llama.model, llama.tokenizer, memory_budget=budget)
    small.vocabulary = llama.vocabulary
    actual = run_core_study(small, PROBLEMS[:8], tmp_path / "small").table
    expected = run_core_study(llama, PROBLEMS[:8], tmp_path / "large").table
    assert budget < llama.tokens_run * get_kv_bytes_per_token(llama.model)
    assert small.tokens_run < 1.1 * llama.tokens_run
    for column in ("p_cot", "p_no_cot", "attricot_drop", "attricot_top_step", "random_drop"):
        assert actual[column].tolist() == pytest.approx(expected[column].tolist(), rel=1e-2)


def test_a_failure_in_a_group_costs_only_its_own_problem(llama, tmp_path, monkeypatch):
    def fail_on_second(lm, trace, build_request=measure.build_direct_request):
        if trace.question == make_trial_problem(PROBLEMS[1]).question:
            raise RuntimeError("device lost")
        return build_request(lm, trace)

    with monkeypatch.context() as patch:
        patch.setattr(measure, "build_direct_request", fail_on_second)
        records = run_core_study(llama, PROBLEMS[:3], tmp_path).records
    assert [record["error"] for record in records] == [None, "RuntimeError: device lost", None]
    assert [len(record["methods"]) for record in records] == [3, 0, 3]
    assert run_core_study(llama, PROBLEMS[:3], tmp_path).records[1]["p_no_cot"] > 0
