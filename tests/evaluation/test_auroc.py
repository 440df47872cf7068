import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import course_utils as cu
from course_utils.evaluation.auroc import estimate_auroc_difference

SCORES = st.lists(st.integers(0, 5), min_size=1, max_size=12)


@given(SCORES, SCORES)
def test_auroc_equals_scikit_learn_and_lies_in_its_interval(positives, negatives):
    labels = [True] * len(positives) + [False] * len(negatives)
    estimate = cu.auroc(zip(positives + negatives, labels, strict=True))
    assert estimate["value"] == pytest.approx(roc_auc_score(labels, positives + negatives))
    assert 0 <= estimate["low"] <= estimate["value"] <= estimate["high"] <= 1
    assert estimate["high"] - estimate["low"] > 0.05


def test_intervals_cover_the_true_values():
    rng, labels = np.random.default_rng(0), np.arange(60) < 25
    true_auroc = 0.7602  # P(N(1, 1) > N(0, 1))
    covered = []
    for _ in range(200):
        signal, noise = rng.normal(size=(2, 60))
        single = cu.auroc(zip(signal + labels, labels, strict=True))
        paired = estimate_auroc_difference(zip(signal + labels, noise, labels, strict=True))
        covered.append(
            [
                single["low"] < true_auroc < single["high"],
                paired["low"] < true_auroc - 0.5 < paired["high"],
            ]
        )
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.04)


def test_one_kind_of_case_has_no_auroc():
    assert cu.auroc([(1, True), (2, True), (None, False)])["value"] is None
