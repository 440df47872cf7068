import numpy as np
import pytest
from conftest import QUESTION, RESPONSE, SHORT_PROMPT, compute_reference_log_prob

import course_utils as cu


def compute_log_odds(lm, trace, deleted, blank=False):
    """log P(" 7" and the end of the turn) − log P(" 0" and the end of the turn)."""
    answer_ids, other_ids = (lm.tokenizer.encode(f" {value}<|im_end|>") for value in "70")
    tokens = cu.tokenize(lm, trace)
    ids, units = tokens.ids[: -len(answer_ids)], tokens.unit[: -len(answer_ids)]
    is_deleted = np.isin(units, deleted)
    context = np.where(is_deleted, lm.tokenizer.encode("_")[0], ids) if blank else ids[~is_deleted]
    log_probs = [compute_reference_log_prob(lm, context, each) for each in (answer_ids, other_ids)]
    return log_probs[0] - log_probs[1]


@pytest.mark.parametrize("blank", [False, True])
def test_attricot_gives_each_units_effect_on_the_log_odds(llama, trace, blank, tmp_path):
    result = cu.attribute(llama, trace, contrast=0, blank=blank)  # 0 is an answer, and not False
    full = compute_log_odds(llama, trace, [])
    expected = [full - compute_log_odds(llama, trace, [u], blank) for u in range(trace.n_units - 1)]
    np.testing.assert_allclose(result.matrix[:-1, 0], expected, atol=1e-3)
    assert result.targets == [3]

    loaded = cu.load_attribution(result.save(tmp_path / "result.json"))
    assert np.abs(cu.fit_quality(llama, loaded).actual).max() < 9  # ℓ_t would be about −11


def test_shapley_values_sum_to_the_change_in_the_log_odds(llama, trace):
    steps = list(range(trace.n_inputs, trace.n_units - 1))
    expected = compute_log_odds(llama, trace, []) - compute_log_odds(llama, trace, steps)
    result = cu.attribute(llama, trace, "shapley", contrast="0")
    assert result.step_scores.sum() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("method", ["attricot-2x", "context-cite"])
def test_exchanging_the_two_answers_negates_a_linear_fit(llama, trace, method):
    exchanged = cu.Trace.from_text(QUESTION, RESPONSE[:-1] + "0", **SHORT_PROMPT)
    actual = cu.attribute(llama, trace, method, contrast="0").matrix
    expected = -cu.attribute(llama, exchanged, method, contrast="7").matrix
    np.testing.assert_allclose(actual, expected, atol=1e-3)
    assert actual.any()


def test_the_guided_search_lowers_the_log_odds_at_least_as_much_as_leave_one_out(llama, trace):
    def sum_log_odds(method):
        order = cu.attribute(llama, trace, method, contrast="0").ranking(3)
        return sum(compute_log_odds(llama, trace, order[:k]) for k in (1, 2, 3))

    assert sum_log_odds("attricot-guided") <= sum_log_odds("attricot") + 1e-3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"contrast": "7.0"}, "own answer"),
        ({"contrast": " "}, "contrast is empty"),
        ({"contrast": "8", "targets": "all"}, "supports only"),
    ],
)
def test_an_invalid_contrast_is_rejected(llama, trace, options, message):
    with pytest.raises(cu.CourseError, match=message):
        cu.attribute(llama, trace, **options)
