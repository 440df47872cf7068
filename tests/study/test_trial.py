import json
from functools import partial

import numpy as np
import pytest
import torch
from conftest import read_jsonl
from hypothesis import given
from hypothesis import strategies as st

import course_utils as cu
from course_utils.analysis.records import MAX_TRIAL_TARGETS, select_trial_targets
from course_utils.scoring.units import build_deletion_masks, get_curve_length
from course_utils.study.methods import MethodSpec, resolve_methods
from course_utils.study.results import Study
from course_utils.study.trial import attribute_with_cold_cache

PROBLEMS = cu.load_problems(limit=2, level=1)


@pytest.fixture
def run_trial(llama, tmp_path, monkeypatch):
    monkeypatch.setattr(Study, "save", lambda self: None)  # the report's plots take seconds
    return partial(cu.run_study, llama, PROBLEMS, tmp_path, written=True)


def compute_reference_aupc(lm, result):
    trace, areas = result.trace, []
    for target in range(trace.n_outputs):
        order = result.ranking(target)
        deletions = [order[:k] for k in range(get_curve_length(len(order)) + 1)]
        log_probs = cu.score(lm, trace, build_deletion_masks(trace, deletions), target)[:, 0]
        areas.append(log_probs[0] - log_probs[1:].mean())
    return np.mean(areas)


def score_first_step_highest(lm, trace):
    return -np.arange(len(trace.steps))


def test_aupc_over_all_targets_equals_separate_scorer_calls(llama, run_trial):
    study = run_trial(["attricot-2x", score_first_step_highest])
    llama.forget()
    expected = {
        name: [compute_reference_aupc(llama, cu.attribute(llama, t, name)) for t in study.traces]
        for name in ("attricot", "attricot-2x", "recency")
    }
    methods = study.summary["trial"]["methods"]
    for name, areas in expected.items():
        assert list(study.table[f"{name}_aupc_all_targets"]) == pytest.approx(areas, abs=1e-4)
        actual = methods[name]["all_targets"]["aupc_ratio"]["value"]
        assert actual == pytest.approx(sum(areas) / sum(expected["attricot"]), abs=1e-3)
    assert methods["score_first_step_highest"]["all_targets"]["aupc"]["n"] == 0
    assert list(study.summary_tables["paper_ratios"].n) == [2]
    legend = cu.plot_cost(study, targets="all").get_legend().get_texts()
    assert len(legend) == 4

    tokens_before = llama.tokens_run
    run_trial(["attricot-2x", score_first_step_highest])
    assert llama.tokens_run == tokens_before


def test_a_study_with_only_the_answers_curves_opens_and_resumes(run_trial, tmp_path):
    expected = run_trial(["attricot-guided"]).summary["trial"]["methods"]
    records = read_jsonl(tmp_path / "records.jsonl")
    for record in records:
        for entry in record["methods"].values():
            del entry["trial"]["curves"]
        guided = record["methods"]["attricot-guided"]
        guided["targets"] = guided["targets"][-1:]
        guided["matrix"] = [row[-1:] for row in guided["matrix"]]
    (tmp_path / "records.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
    assert "all_targets" not in cu.load_study(tmp_path).summary_tables
    with pytest.raises(cu.CourseError, match="curves for the answer only"):
        cu.plot_curves(cu.load_study(tmp_path), targets="all")

    actual = run_trial(["attricot-guided"]).summary["trial"]["methods"]
    for name, method in expected.items():
        expected_aupc = pytest.approx(method["all_targets"]["aupc"], abs=1e-3)
        assert actual[name]["all_targets"]["aupc"] == expected_aupc
    assert actual["attricot"]["seconds"] == expected["attricot"]["seconds"]  # it did not run again


def test_a_method_is_charged_in_full_and_its_log_probabilities_are_kept(llama, trace):
    guided = attribute_with_cold_cache(llama, trace, MethodSpec("attricot-guided"))
    after_guided = attribute_with_cold_cache(llama, trace, MethodSpec("attricot"))
    tokens_before = llama.tokens_run
    cu.perturbation_curve(llama, trace, guided, "all")
    assert llama.tokens_run == tokens_before
    llama.forget()
    alone = attribute_with_cold_cache(llama, trace, MethodSpec("attricot"))
    assert after_guided.tokens_run == alone.tokens_run > 0


def test_log_probabilities_of_a_hooked_model_are_not_kept(llama, trace):
    def attribute_with_hook(lm, trace):
        with lm.model.model.norm.register_forward_hook(lambda _, __, out: torch.zeros_like(out)):
            return cu.attribute(lm, trace)

    expected = cu.attribute(llama, trace).matrix
    attribute_with_cold_cache(llama, trace, MethodSpec(attribute_with_hook))
    np.testing.assert_allclose(cu.attribute(llama, trace).matrix, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("method", "options", "name", "targets"),
    [
        ("occlusion", {}, "occlusion", "answer"),
        ("occlusion", {"targets": "all"}, "occlusion(targets='all')", "all"),
        ("saliency", {"targets": "all"}, "saliency", "all"),
        ("saliency", {"targets": "answer"}, "saliency(targets='answer')", "answer"),
        ("saliency", {"contrast": "8"}, "saliency(contrast='8')", "answer"),
    ],
)
def test_the_targets_option(method, options, name, targets):
    assert resolve_methods([(method, options)])[name].targets == targets


@pytest.mark.parametrize(("method", "targets"), [("total-effect", "all"), ("saliency", [0])])
def test_invalid_targets_are_rejected_before_the_run(method, targets):
    with pytest.raises(cu.CourseError, match=f"targets for {method} must be one of"):
        resolve_methods([(method, {"targets": targets})])


@given(st.integers(2, 200))
def test_trial_targets_are_distinct_and_end_with_the_answer(output_count):
    targets = select_trial_targets(output_count)
    assert len(set(targets)) == len(targets) == min(output_count, MAX_TRIAL_TARGETS)
    assert (targets[0], targets[-1]) == (0, output_count - 1)
