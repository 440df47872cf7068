import numpy as np
import pytest

import course_utils as cu
from course_utils.attribution import contrast


def test_leave_one_out_matches_reference_score_differences(tiny, trace):
    result = cu.attribute(tiny, trace, "attricot")
    full_scores = cu.reference_score(tiny, trace, np.ones((1, trace.n_units)))
    drops = full_scores - cu.reference_score(tiny, trace, 1 - np.eye(trace.n_units))
    np.testing.assert_allclose(result.matrix, np.nan_to_num(drops), atol=1e-4)
    assert result.A.shape == (4, 4)
    assert not np.tril(result.B).any()
    assert result.top_step == drops[4:7, -1].argmax()
    answer = cu.attribute(tiny, trace, targets="answer")
    np.testing.assert_allclose(answer.matrix, result.matrix[:, -1:], atol=1e-9)


@pytest.fixture
def true_coefficients(trace, monkeypatch):
    """Replace the scorer with a linear model, and return its coefficients."""
    rng = np.random.default_rng(0)
    weights = np.triu(rng.uniform(0.5, 2, (8, 8)) * (rng.random((8, 8)) < 0.6), 1)[:, 4:]

    def score_linearly(lm, trace, masks, targets, blank=False):
        return (np.asarray(masks) @ weights - 20)[:, np.atleast_1d(targets)]

    monkeypatch.setattr(
        contrast, "score_batch", lambda lm, items, blank: [score_linearly(lm, *i) for i in items]
    )
    return weights


@pytest.mark.parametrize(
    ("method", "options", "tolerance"),
    [
        ("attricot", {}, 1e-9),
        ("attricot-2x", {}, 1e-9),
        ("attricot", {"bernoulli": 30}, 1e-9),
        ("attricot", {"bernoulli": 200, "l1": 0.005}, 0.1),
        ("context-cite", {"ablations": 64}, 0.05),
    ],
)
def test_fit_recovers_true_coefficients(tiny, trace, true_coefficients, method, options, tolerance):
    result = cu.attribute(tiny, trace, method, **options)
    np.testing.assert_allclose(result.matrix, true_coefficients, atol=tolerance)
    if "l1" in options:
        assert not result.matrix[true_coefficients == 0].any()
    if method != "context-cite":
        assert cu.fit_quality(tiny, result).r2 > 0.99


def test_2x_doubles_the_masks_with_distinct_pairs(llama, trace):
    single, double = (
        cu.attribute(llama, trace, m).details["masks"] for m in ("attricot", "attricot-2x")
    )
    assert len(np.unique(double, axis=0)) == 2 * len(single)
    assert ((~double[len(single) :]).sum(axis=1) == 2).all()


def test_held_out_masks_exclude_the_fitted_masks(llama):
    trace = cu.Trace.from_text("Why?", "Step 1: Add.\nAnswer: 2", instructions=None, example=None)
    held_out = cu.fit_quality(llama, cu.attribute(llama, trace))
    only_new_mask = [[False, False, True]]
    assert held_out.actual == pytest.approx(
        cu.reference_score(llama, trace, only_new_mask)[:, 1], abs=1e-4
    )
    assert held_out.r2 is None


def test_masking_uses_underscores(tiny, trace):
    blanked = cu.score(tiny, trace, [np.ones(8), np.arange(8) != 1], blank=True)
    result = cu.attribute(tiny, trace, blank=True)
    np.testing.assert_allclose(result.matrix[1], blanked[0] - blanked[1], atol=1e-9)
    assert not np.allclose(result.matrix, cu.attribute(tiny, trace).matrix, atol=1e-3)
