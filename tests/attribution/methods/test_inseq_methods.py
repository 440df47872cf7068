import inseq
import numpy as np
import pytest
from attribution_helpers import compute_reference_gradient, split_at_target
from conftest import SHORT_PROMPT, to_device

import course_utils as cu
from course_utils.attribution.registry import INSEQ_METHODS, INSEQ_REFUSAL_REASONS
from course_utils.cli import main
from course_utils.models.hooks import get_model_state
from course_utils.study.results import Study


@pytest.fixture
def trace():
    return cu.Trace.from_text("Why?", "1. It is 7.\nAnswer: 7", **SHORT_PROMPT)


def test_every_inseq_method_is_supported_or_refused():
    expected = sorted(inseq.list_feature_attribution_methods())
    assert sorted([*INSEQ_METHODS, *INSEQ_REFUSAL_REASONS]) == expected


@pytest.mark.parametrize(
    ("name", "options", "other", "other_options", "tolerance"),
    [
        ("attention", {}, "attention", {}, 1e-6),
        ("saliency", {}, "saliency", {}, 1e-6),
        ("input_x_gradient", {}, "input-x-gradient", {}, 1e-6),
        ("occlusion", {}, "occlusion", {"engine": "inseq"}, 1e-6),
        ("integrated_gradients", {}, "integrated-gradients", {}, 0.05),
        ("layer_gradient_x_activation", {}, "input-x-gradient", {}, 1e-3),
        ("layer_integrated_gradients", {"steps": 4}, "integrated-gradients", {"steps": 4}, 1e-3),
        ("layer_deeplift", {"contrast": "12"}, "inseq:deeplift", {"contrast": "12"}, 1e-3),
        ("sequential_integrated_gradients", {}, "occlusion", {}, 0.05),
        ("gradient_shap", {"samples": 256}, "integrated-gradients", {}, 0.3),
    ],
)
def test_scores_equal_an_equivalent_methods(
    llama, trace, name, options, other, other_options, tolerance
):
    expected = cu.attribute(llama, trace, other, "answer", **other_options).token_scores
    state = get_model_state(llama.model)
    result = cu.attribute(llama, trace, f"inseq:{name}", "answer", **options)
    assert abs(result.token_scores - expected).sum() <= tolerance * abs(expected).sum()
    assert result.method == f"inseq:{name}" and result.token_scores.any()
    assert get_model_state(llama.model) == state
    assert all(parameter.grad is None for parameter in llama.model.parameters())


def test_deeplift_is_the_gradient_times_the_difference_from_the_baseline(tiny, trace):
    context, target_ids, sources = split_at_target(tiny, trace, 1)
    inputs, gradient = compute_reference_gradient(
        tiny, context, [(target_ids, 1 / len(target_ids))]
    )
    baseline = tiny.model.get_input_embeddings()(to_device(tiny.tokenizer.encode("_")))
    expected = ((inputs - baseline.numpy(force=True)) * gradient).sum(axis=1)
    actual = cu.attribute(tiny, trace, "inseq:deeplift", "answer").token_scores[sources, 0]
    np.testing.assert_allclose(actual, expected[sources], rtol=2e-3, atol=1e-4)


def test_gradient_shap_is_seeded_and_restores_the_global_generator(llama, trace):
    state = np.random.get_state()
    first, repeated, other = (
        cu.attribute(llama, trace, "inseq:gradient_shap", "answer", samples=2, seed=seed).matrix
        for seed in (0, 0, 1)
    )
    assert np.allclose(first, repeated) and not np.allclose(first, other)
    np.testing.assert_equal(np.random.get_state(), state)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        *((name, "is not supported: it") for name in INSEQ_REFUSAL_REASONS),
        ("gradient-shap", "choose from .*gradient_shap"),
    ],
)
def test_other_names_are_refused_with_the_reason(llama, trace, name, message):
    with pytest.raises(cu.CourseError, match=message):
        cu.attribute(llama, trace, f"inseq:{name}")


def test_the_study_command_runs_an_inseq_method(llama, tmp_path, monkeypatch):
    monkeypatch.setattr("course_utils.cli.study.load_given_model", lambda _: llama)
    monkeypatch.setattr(Study, "save", lambda self: None)  # the report's plots take seconds
    options = ["--written", "--level", "1", "--limit", "1", "--targets", "answer"]
    main(["study", *options, "--methods", "inseq:deeplift", "--out", str(tmp_path)])
    study = cu.load_study(tmp_path)
    expected = cu.attribute(llama, study.traces[0], "inseq:deeplift", "answer").matrix
    actual = study.records[0]["methods"]["inseq:deeplift(targets='answer')"]["matrix"]
    np.testing.assert_allclose(actual, expected, atol=1e-4)
