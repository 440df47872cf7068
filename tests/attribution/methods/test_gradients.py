import numpy as np
import pytest
from attribution_helpers import compute_reference_gradient, split_at_target
from conftest import (
    QUESTION,
    RESPONSE,
    SHORT_PROMPT,
    compute_reference_log_prob,
    tiny_model,
)

import course_utils as cu
from course_utils.attribution.inseq_adapter import MAX_TOKENS_PER_BATCH


@pytest.mark.parametrize("fixture_name", ["llama", "qwen2", "smol"])
def test_gradients_match_autograd(request, fixture_name, trace):
    lm, targets = request.getfixturevalue(fixture_name), [1, 3]
    saliency, product = (
        cu.attribute(lm, trace, m, targets) for m in ("saliency", "input-x-gradient")
    )
    for column, target in enumerate(targets):
        context, target_ids, sources = split_at_target(lm, trace, target)
        inputs, gradient = compute_reference_gradient(
            lm, context, [(target_ids, 1 / len(target_ids))]
        )
        norms, dot_products = np.linalg.norm(gradient, axis=1), (inputs * gradient).sum(axis=1)
        for result, expected in ((saliency, norms), (product, dot_products)):
            actual = result.token_scores[:, column]
            np.testing.assert_allclose(actual[sources], expected[sources], rtol=2e-3, atol=1e-4)
            assert not np.delete(actual, sources).any()


@pytest.mark.parametrize(
    ("answer", "contrast", "other"), [("True", True, "False"), ("7", "-12", "-12")]
)
def test_contrastive_target_is_the_log_odds(tiny, answer, contrast, other):
    trace = cu.Trace.from_text(QUESTION, RESPONSE[:-1] + answer, **SHORT_PROMPT)
    answer_ids, foil_ids = (
        tiny.tokenizer.encode(f" {value}<|im_end|>") for value in (answer, other)
    )
    context, sources = (
        cu.tokenize(tiny, trace).ids[: -len(answer_ids)],
        split_at_target(tiny, trace, 3)[2],
    )
    _, gradient = compute_reference_gradient(tiny, context, [(answer_ids, 1), (foil_ids, -1)])
    actual = cu.attribute(tiny, trace, "saliency", contrast=contrast).token_scores[sources, 0]
    np.testing.assert_allclose(actual, np.linalg.norm(gradient, axis=1)[sources], rtol=2e-3)

    def compute_log_odds(ids):
        return compute_reference_log_prob(tiny, ids, answer_ids) - compute_reference_log_prob(
            tiny, ids, foil_ids
        )

    replaced = context.copy()
    replaced[sources[-1]] = tiny.tokenizer.convert_tokens_to_ids("_")
    occluded = cu.attribute(tiny, trace, "occlusion", contrast=contrast, baseline="_")
    expected = compute_log_odds(context) - compute_log_odds(replaced)
    assert occluded.token_scores[sources[-1], 0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("contrast", [None, "12"])
def test_integrated_gradients_satisfy_completeness(tiny, trace, contrast):
    result = cu.attribute(
        tiny, trace, "integrated-gradients", "answer", steps=96, baseline="_", contrast=contrast
    )
    context, target_ids, sources = split_at_target(tiny, trace, 3)
    baseline = context.copy()
    baseline[sources] = tiny.tokenizer.convert_tokens_to_ids("_")

    def compute_difference(ids):
        return compute_reference_log_prob(tiny, context, ids) - compute_reference_log_prob(
            tiny, baseline, ids
        )

    foil_ids = tiny.tokenizer.encode("12<|im_end|>")
    expected = (
        compute_difference(target_ids) - compute_difference(foil_ids)
        if contrast
        else compute_difference(target_ids) / 2
    )
    assert result.matrix.sum() == pytest.approx(expected, rel=0.02, abs=0.005)
    error = result.details["convergence_error"][0]
    assert error == pytest.approx(result.matrix.sum() - expected, abs=1e-3)


def test_the_default_converges_to_the_scores_of_a_fine_grid(llama, trace):
    adaptive, fine = (
        cu.attribute(llama, trace, "integrated-gradients", "answer", steps=steps)
        for steps in (None, 160)
    )
    (difference,) = fine.details["difference"]
    assert adaptive.details["difference"] == pytest.approx([difference], abs=1e-4)
    assert adaptive.matrix.sum() == pytest.approx(difference, rel=0.05)
    assert (
        abs(adaptive.token_scores - fine.token_scores).sum() < 0.05 * abs(fine.token_scores).sum()
    )
    assert adaptive.tokens_run < fine.tokens_run / 2


def test_integrated_gradients_batches_are_bounded(tokenizer, trace):
    lm, batch_token_counts = cu.LanguageModel(tiny_model("llama", tokenizer), tokenizer), []
    lm.model.model.norm.register_forward_hook(
        lambda _, x, __: batch_token_counts.append(x[0].shape[:2].numel())
    )
    cu.attribute(lm, trace, "integrated-gradients", "answer", steps=64)
    assert max(batch_token_counts) <= MAX_TOKENS_PER_BATCH < sum(batch_token_counts) / 4
